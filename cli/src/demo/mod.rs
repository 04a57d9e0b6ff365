//! `hookspan demo`: the real engine and verifying receivers on loopback, with a timeline of what happens.

mod customer;
mod stories;
mod timeline;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use hookspan_api::Client;
use hookspan_core::settings::Settings;

use crate::output::{bold, dim, good, say, span_of_time};
use crate::serve::Server;
use crate::{connection, interrupt};
use timeline::Timeline;

/// The default schedule takes three days.
const RETRY_SCHEDULE: [Duration; 3] =
    [Duration::from_millis(300), Duration::from_millis(600), Duration::from_millis(900)];
/// Far more than it takes; this only keeps a broken build from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn run() -> anyhow::Result<()> {
    let data =
        tempfile::Builder::new().prefix("hookspan-demo-").tempdir().context("cannot make a data folder")?;
    let key = format!("{:032x}", rand::random::<u128>());
    let settings = Settings {
        api_key: Some(key.as_str().into()),
        retry_schedule: RETRY_SCHEDULE.into(),
        allow_networks: vec![std::net::IpAddr::from(Ipv4Addr::LOCALHOST).into()],
        ..Settings::default()
    };
    let timeline = Timeline::start();
    let server = Server::start(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), data.path(), settings).await?;
    let address = format!("http://{}", server.address);
    say!(bold("Hookspan"), format!(" is running at {address}, on SQLite in a temporary folder."));
    say!(dim(format!(
        "Each line is printed as it happens. Retries wait {} here, not days.",
        RETRY_SCHEDULE.map(span_of_time).join(", ")
    )));

    let played = interrupt::or(async {
        let client = Client::with_http(connection::http_client(&address.parse()?)?, &address, &key)?;
        tokio::time::timeout(PATIENCE, stories::play(&client, timeline)).await.context("the demo is stuck")?
    });
    let played = played.await;
    let stopped = server.stop().await;
    let requests = played?;
    stopped?;

    say!();
    let took = span_of_time(timeline.elapsed());
    say!(
        good("All of it happened"),
        format!(", in {took}. The receivers verified every one of {requests} requests.")
    );
    say!("Now run your own: ", bold("hookspan serve --dev"));
    Ok(())
}
