//! `hookspan serve`: the whole service in one process, on SQLite.

mod connections;
mod dev;
mod flags;
mod logs;
mod metrics;
mod patience;
mod server;
mod workers;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Context;
pub use dev::PAYMENT_TYPES;
use hookspan_embedded::Data;
use secrecy::ExposeSecret;
pub use server::Server;

use crate::exit::Exit;
use crate::interrupt;
use crate::output::{bold, dim, say};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8787";

const EXAMPLES: &str = "\
Examples:
  hookspan serve --dev
  hookspan serve --listen 0.0.0.0:8787 --data /var/lib/hookspan --retention 7d";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, env = "HOOKSPAN_LISTEN", value_name = "ADDRESS", default_value = DEFAULT_ADDRESS, value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    folder: DataFolder,
    /// Allow loopback endpoints, seed a project and the payment types, and print commands to try
    #[arg(long)]
    dev: bool,
    #[command(flatten)]
    settings: flags::SettingFlags,
}

#[derive(clap::Args)]
pub struct DataFolder {
    /// The folder that holds the database and the key file
    #[arg(long, env = "HOOKSPAN_DATA", value_name = "DIR", default_value = "hookspan-data")]
    pub data: PathBuf,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim().to_lowercase().replace("localhost:", "127.0.0.1:");
    text.parse().map_err(|_| "give an IP address and a port, like 127.0.0.1:8787, 0.0.0.0:8787 or [::1]:8787")
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut settings = args.settings.read().map_err(|error| Exit::Usage.because(error.to_string()))?;
    logs::install();
    let stop = interrupt::requested()?;
    let data = Data::open(&args.folder.data)?;
    let dev = if args.dev { Some(dev::Session::prepare(&mut settings, &data).await?) } else { None };
    let server = Server::start_on(args.listen, data, settings).await?;

    // Whoever waits for the first line can use the service at once, so all set-up comes before it.
    let first_key =
        server.engine.keys.create_first_admin().await.context("cannot make the first admin key")?;
    if let Some(dev) = &dev {
        dev.seed(&server.engine).await?;
    }
    say!("hookspan is listening on ", bold(format!("http://{}", server.address)));
    if let Some(key) = first_key {
        say!("");
        say!("This is the admin key. ", dim("Only its hash is stored, so it is shown this once:"));
        say!("  export HOOKSPAN_API_KEY=", key.expose_secret());
    }
    if let Some(dev) = dev {
        dev.suggest(reachable(server.address));
    }
    tracing::info!(address = %server.address, version = env!("CARGO_PKG_VERSION"), "started");

    stop.await;
    tracing::info!("stopping once what is in flight is finished; a second signal stops at once");
    interrupt::or(server.stop()).await
}

/// An address that a client on this machine can connect to.
fn reachable(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_type_it() {
        assert_eq!(address(" LocalHost:80 "), address("127.0.0.1:80"));
        assert_eq!(reachable(address("0.0.0.0:80").unwrap()).to_string(), "127.0.0.1:80");
        assert_eq!(reachable(address("[::]:80").unwrap()).to_string(), "[::1]:80");
        assert!(address("8787").unwrap_err().contains("like 127.0.0.1:8787"));
    }
}
