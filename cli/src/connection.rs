//! The flags that say where the API is, and which project is meant, and the client that they make.

use std::time::Duration;

use hookspan_api::{Client, Error, ProjectClient};
use url::{Host, Url};

use crate::exit::Exit;
use crate::input;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Connection {
    /// The deployment's address, which may have a path
    #[arg(long, global = true, env = "HOOKSPAN_URL", hide_env_values = true, value_name = "URL")]
    #[arg(default_value = format!("http://{}", crate::serve::DEFAULT_ADDRESS))]
    api_url: String,
    /// The API key. Prefer the variable: other users can see a command's flags
    #[arg(long, global = true, env = "HOOKSPAN_API_KEY", hide_env_values = true, value_name = "KEY")]
    api_key: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        let url = input::http_url(&self.api_url)
            .and_then(|url| match (url.username(), url.password(), url.query(), url.fragment()) {
                ("", None, None, None) => Ok(url),
                _ => Err("leave out the user name, query and fragment".to_owned()),
            })
            .map_err(|problem| Exit::Usage.because(format!("HOOKSPAN_URL: {problem}")))?;
        let key =
            self.api_key.as_deref().map(input::trim).filter(|key| !key.is_empty()).ok_or_else(|| {
                Exit::Denied.because("no API key is set").hint(
                    "set HOOKSPAN_API_KEY. `hookspan serve` shows the admin key at its first start; \
                 on AWS it is in the secret that the stack's output AdminKeySecretName names",
                )
            })?;
        match Client::with_http(http_client(&url)?, url.as_str(), key) {
            Err(Error::MalformedKey) => {
                Err(Exit::Denied.because("HOOKSPAN_API_KEY holds a line break or a control character").into())
            }
            client => Ok(client?.fail_fast_until_answered()),
        }
    }
}

/// For commands that work within one project.
#[derive(clap::Args)]
pub struct InProject {
    /// The project; a project key implies its own [env: HOOKSPAN_PROJECT]
    #[arg(short, long, global = true, value_name = "ID", help_heading = "Connection and output")]
    pub project: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

impl InProject {
    /// The project that the flag or the variable names.
    pub fn named(&self) -> Option<String> {
        let name = self.project.clone().or_else(|| std::env::var("HOOKSPAN_PROJECT").ok())?;
        Some(input::trim(&name).to_owned()).filter(|name| !name.is_empty())
    }

    /// The project that is named, or else the key's own.
    pub async fn implied(&self, client: &Client) -> anyhow::Result<Option<String>> {
        match self.named() {
            Some(id) => Ok(Some(id)),
            None => Ok(client.whoami().await?.project),
        }
    }

    pub async fn id(&self, client: &Client) -> anyhow::Result<String> {
        Ok(self.implied(client).await?.ok_or_else(|| {
            Exit::Usage
                .because("no project is named")
                .hint("add --project ID or set HOOKSPAN_PROJECT; `hookspan project list` shows the ids")
        })?)
    }

    pub async fn open(&self) -> anyhow::Result<ProjectClient> {
        let client = self.connection.client()?;
        Ok(client.project(&self.id(&client).await?))
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// An HTTP client for talking to `url`.
pub fn http_client(url: &Url) -> anyhow::Result<reqwest::Client> {
    let extra_roots = std::env::var("HOOKSPAN_EXTRA_ROOTS").ok().filter(|pem| !pem.trim().is_empty());
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(hookspan_sender::tls_config(extra_roots.as_deref())?)
        .user_agent(concat!("hookspan-cli/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(60));
    // A proxy would reach its own loopback, not this machine's.
    Ok(if is_loopback(url) { builder.no_proxy() } else { builder }.build()?)
}
