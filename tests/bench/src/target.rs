//! The servers under test, and setting up projects on them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use futures::future::try_join_all;
use serde_json::json;
use tempfile::TempDir;

use crate::Options;
use crate::client::{Api, Client, Dialect};
use crate::receiver::{CERTIFICATE, Receiver, SECRET};

pub const EVENT_TYPE: &str = "payment.settled";
const KEY: &str = "the-benchmark's-own-admin-key";
const SETUP_CONNECTIONS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Server {
    Hookspan,
    Relay,
    Svix,
}

impl Server {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hookspan => "Hookspan",
            Self::Relay => "Bare relay",
            Self::Svix => "Svix",
        }
    }
}

pub struct Target {
    pub api: Api,
    pub pids: Vec<u32>,
    _started: Option<Started>,
}

struct Started {
    child: Child,
    _data: TempDir,
}

impl Drop for Started {
    fn drop(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            eprintln!("cannot stop process {}: {error}", self.child.id());
        }
    }
}

impl Target {
    /// `None` if the options leave that server out. Hookspan and the relay start afresh.
    pub async fn of(server: Server, options: &Options) -> anyhow::Result<Option<Self>> {
        Ok(match server {
            _ if options.without.contains(&server) => None,
            Server::Hookspan => Some(Self::hookspan(options, &[]).await?),
            Server::Relay => {
                Some(Self::start(Command::new(std::env::current_exe()?).arg("--be-the-relay"), options)?)
            }
            Server::Svix => options.svix.zip(options.svix_token.clone()).map(|(address, key)| Self {
                api: Api { address, key, dialect: Dialect::Svix },
                pids: options.svix_pids.clone(),
                _started: None,
            }),
        })
    }

    pub async fn hookspan(options: &Options, flags: &[&str]) -> anyhow::Result<Self> {
        let beside = std::env::current_exe()?.with_file_name("hookspan");
        let mut command = Command::new(options.hookspan.as_ref().unwrap_or(&beside));
        let target = Self::start(command.args(["serve", "--listen", "127.0.0.1:0"]).args(flags), options)?;
        target.api.connect().await?.call("PUT", &format!("/v1/event-types/{EVENT_TYPE}"), json!({})).await?;
        Ok(target)
    }

    fn start(command: &mut Command, options: &Options) -> anyhow::Result<Self> {
        let data =
            TempDir::with_prefix_in("hookspan-bench-", &options.folder).context("cannot use --folder")?;
        let child = command
            .env_clear()
            .env("HOOKSPAN_DATA", data.path())
            .env("HOOKSPAN_API_KEY", KEY)
            .env("HOOKSPAN_ALLOW_NETWORKS", "127.0.0.1/32")
            .env("HOOKSPAN_EXTRA_ROOTS", CERTIFICATE.cert.pem())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(data.path().join("log"))?)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let log = data.path().join("log");
        let (mut started, mut line) = (Started { child, _data: data }, String::new());
        BufReader::new(started.child.stdout.take().context("no output")?).read_line(&mut line)?;
        let address =
            line.split_once("listening on http://").and_then(|(_, address)| address.trim().parse().ok());
        let address = address.with_context(|| {
            format!("the server did not start: {}", std::fs::read_to_string(log).unwrap_or_default())
        })?;
        let api = Api { address, key: KEY.into(), dialect: Dialect::Hookspan };
        Ok(Self { api, pids: vec![started.child.id()], _started: Some(started) })
    }
}

impl Api {
    /// Makes projects whose endpoints, named by their numbers, all lead to the receiver. Gives their ids.
    pub async fn add_projects(
        &self,
        count: usize,
        endpoints: usize,
        receiver: &Receiver,
    ) -> anyhow::Result<Vec<String>> {
        let run: u32 = rand::random();
        let ids: Vec<_> = (0..count).map(|number| format!("bench-{run:x}-{number}")).collect();
        let add = async |ids: &[String]| {
            let mut client = self.connect().await?;
            for id in ids {
                client.add_project(id, endpoints, &receiver.url).await?;
            }
            anyhow::Ok(())
        };
        try_join_all(ids.chunks(count.div_ceil(SETUP_CONNECTIONS)).map(add)).await?;
        Ok(ids)
    }
}

impl Client {
    async fn add_project(&mut self, id: &str, endpoints: usize, url: &str) -> anyhow::Result<()> {
        let (projects, id_field, list) = match self.dialect {
            Dialect::Hookspan => ("/v1/projects", "id", "endpoints"),
            Dialect::Svix => ("/api/v1/app", "uid", "endpoint"),
        };
        self.call("POST", projects, json!({ id_field: id, "name": id })).await?;
        for number in 0..endpoints {
            let endpoint =
                json!({ id_field: number.to_string(), "url": format!("{url}/{number}"), "secret": SECRET });
            self.call("POST", &format!("{projects}/{id}/{list}"), endpoint).await?;
        }
        Ok(())
    }
}
