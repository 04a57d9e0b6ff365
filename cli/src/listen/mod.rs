//! `hookspan listen`: a receiver that verifies and prints what arrives.

mod receiver;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hookspan_api::{EndpointView, NewEndpoint, ProjectClient};
use tokio::net::TcpListener;
use url::Url;

use crate::connection::{self, InProject};
use crate::exit::{Exit, Failure};
use crate::output::{bold, dim, note};
use crate::signing::{Check, Secrets};
use crate::{input, interrupt};
use receiver::Receiver;

const EXAMPLES: &str = "\
With a project, listen adds an endpoint for itself and removes it when it stops. With --endpoint it
stands in for one that is there. With only a secret it needs no API.

Examples:
  hookspan listen -p demo
  hookspan listen -p demo --forward http://localhost:3000/hooks
  hookspan listen -p demo --fail-first 2 --status 503 --retry-after 10s
  hookspan listen -p demo --endpoint billing
  hookspan listen --port 9000 --secret whsec_…";

/// For when an endpoint that is already there must find this receiver.
const KNOWN_PORT: u16 = 8788;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The port [default: any free one for an endpoint of its own; that of --endpoint's URL; else 8788]
    #[arg(long)]
    port: Option<u16>,
    /// The address to bind
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    /// Verify with this endpoint's secrets and scheme, and add none
    #[arg(long, value_name = "ID", conflicts_with_all = ["public_url", "event_types", "scheme", "signature_header"])]
    endpoint: Option<String>,
    /// Where the deployment reaches this receiver, such as a tunnel's address
    #[arg(long, value_name = "URL", value_parser = input::http_url)]
    public_url: Option<Url>,
    /// Subscribe to these names or patterns alone, parted by commas
    #[arg(short = 't', long, alias = "event-type", value_name = "TYPES", value_delimiter = ',')]
    #[arg(value_parser = input::word)]
    event_types: Vec<String>,
    #[command(flatten)]
    secrets: Secrets,
    #[command(flatten)]
    conduct: receiver::Conduct,
    #[command(flatten)]
    scope: InProject,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let interrupted = interrupt::requested_or_hung_up()?;
    let secrets = args.secrets.given()?;
    let asks_for_api = args.scope.project.is_some() || args.endpoint.is_some() || args.public_url.is_some();
    if !secrets.is_empty() && !asks_for_api && args.event_types.is_empty() {
        let check = args.secrets.check()?;
        return args.receive(args.bind(KNOWN_PORT).await?, check, interrupted).await;
    }
    let client = args.scope.connection.client()?;
    let project = client.project(&args.scope.id(&client).await?);
    if let Some(id) = &args.endpoint {
        return stand_in(&args, &project, id, interrupted).await;
    }
    if args.public_url.is_none() && args.bind.is_loopback() && !connection::is_loopback(client.base()) {
        let failure = Exit::Usage.because("that deployment cannot reach this machine's loopback");
        return Err(failure.hint("open a tunnel to port 8788, and give its address as --public-url").into());
    }
    with_own_endpoint(&args, &project, secrets.first(), interrupted).await
}

async fn stand_in(
    args: &Args,
    project: &ProjectClient,
    id: &str,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (endpoint, live) = (project.get_endpoint(id).await?, project.get_secret(id).await?);
    let secrets = live.older.into_iter().map(|older| older.secret).chain([live.secret]).collect();
    let url: Url = endpoint.url.parse()?;
    let listener =
        args.bind(url.port().filter(|_| connection::is_loopback(&url)).unwrap_or(KNOWN_PORT)).await?;
    note!("Standing in for the endpoint ", bold(&endpoint.id), " at ", url);
    args.receive(listener, check_for(&endpoint, secrets)?, stop).await
}

async fn with_own_endpoint(
    args: &Args,
    project: &ProjectClient,
    secret: Option<&String>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let listener = args.bind(if args.public_url.is_some() { KNOWN_PORT } else { 0 }).await?;
    let own_url = format!("http://{}/", listener.local_addr()?);
    let id = crate::random_name("listen");
    let new = NewEndpoint {
        id: Some(id.clone()),
        url: args.public_url.as_ref().map_or(own_url, Url::to_string),
        description: Some(Some("Added by `hookspan listen`, which removes it when it stops".into())),
        event_types: input::if_any(args.event_types.clone()).map(Some),
        scheme: args.secrets.scheme,
        signature_header: args.secrets.signature_header.as_ref().map(|name| Some(name.to_string())),
        secret: secret.cloned(),
        ..Default::default()
    };
    let endpoint = project.create_endpoint(&new).await?;

    let received = async {
        let signing_secret = endpoint.secret.clone().context("the new endpoint came with no secret")?;
        note!("Added the endpoint ", bold(&id), " to ", bold(&endpoint.project), dim(" until this stops"));
        if secret.is_none() && args.conduct.forward.is_some() {
            note!("Your app can verify with ", bold(&signing_secret), dim("  (--secret keeps one for good)"));
        }
        args.receive(listener, check_for(&endpoint, vec![signing_secret])?, stop).await
    };
    let received = received.await;
    interrupt::or(async { Ok(project.delete_endpoint(&id).await?) }).await.map_err(|error| {
        let remove = format!("remove it with `hookspan endpoint delete -p {} {id}`", endpoint.project);
        crate::exit::code(&error).because(format!("the endpoint {id} is still there: {error:#}")).hint(remove)
    })?;
    note!(dim(format!("Removed the endpoint {id}")));
    received
}

fn check_for(endpoint: &EndpointView, secrets: Vec<String>) -> anyhow::Result<Check> {
    let header = endpoint.signature_header.as_deref().filter(|_| !endpoint.scheme.is_standard());
    Ok(Check::new(endpoint.scheme, secrets, header)?)
}

impl Args {
    async fn bind(&self, default_port: u16) -> Result<TcpListener, Failure> {
        let address = SocketAddr::new(self.bind, self.port.unwrap_or(default_port));
        TcpListener::bind(address).await.map_err(|error| {
            Exit::Failed
                .because(format!("cannot listen on {address}: {error}"))
                .hint("choose another with --port")
        })
    }

    async fn receive(
        &self,
        listener: TcpListener,
        check: Check,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let receiver = Arc::new(Receiver::new(check, self.conduct.clone(), self.scope.connection.json)?);
        note!("Listening on ", bold(format!("http://{}/", listener.local_addr()?)), dim("  Ctrl-C stops."));
        let done = Arc::clone(&receiver);
        let serving = axum::serve(listener, receiver.router()).with_graceful_shutdown(async move {
            done.finished().await;
            // Time for the sender to record the last answer, before the endpoint goes and cancels it.
            tokio::time::sleep(Duration::from_millis(200)).await;
        });
        tokio::select! {
            result = serving => Ok(result?),
            () = stop => Ok(()),
        }
    }
}
