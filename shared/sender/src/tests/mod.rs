//! The sender against real sockets. Every URL and every DNS answer here is loopback, and every lookup goes
//! to a name server of the test's own, so nothing can leave the machine even if the guard is broken.

mod connections;
mod hostile;
mod name_server;
mod names;
mod process;
mod receiver;
mod tls;

use std::time::Duration;

use hookspan_core::ports::{Destination, Reply, Request, Sender};
use hookspan_core::settings::Settings;

use self::name_server::NameServer;
use crate::HttpSender;

/// For what should succeed, however busy the machine is.
const AMPLE: Duration = Duration::from_secs(20);
/// For what will never finish.
const BRIEF: Duration = Duration::from_millis(500);

struct Rig {
    sender: HttpSender,
    names: NameServer,
}

impl Rig {
    /// Allows 127.0.0.1 alone, so that 127.0.0.2 can stand for a forbidden address.
    async fn new() -> Self {
        Self::with(|_| {}).await
    }

    async fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let allow_networks = vec!["127.0.0.1/32".parse().unwrap()];
        let mut settings = Settings { allow_networks, delivery_timeout: AMPLE, ..Settings::default() };
        change(&mut settings);
        let names = NameServer::start().await;
        Self { sender: HttpSender::with_dns(&settings, names.config()).unwrap(), names }
    }

    async fn send(&self, url: &str) -> Reply {
        self.sender.send(request(url)).await
    }

    async fn vet(&self, url: &str) -> Result<(), String> {
        self.sender.vet(&Destination::Url(url.parse().unwrap())).await
    }
}

fn request(url: &str) -> Request {
    Request {
        destination: Destination::Url(url.parse().unwrap()),
        headers: Default::default(),
        body: "{}".into(),
        timeout: AMPLE,
    }
}

fn answered(status: u16, body: &str) -> Reply {
    Reply::Answered { status, retry_after: None, body: body.to_owned() }
}

#[track_caller]
fn assert_failed(reply: Reply, words: &str) {
    let Reply::Failed(reason) = &reply else { panic!("expected a failure with {words:?}, got {reply:?}") };
    assert!(reason.contains(words), "{reason:?} lacks {words:?}");
    for part_of_url in ["127.0.0", ".test", "token"] {
        assert!(!reason.contains(part_of_url), "{reason:?} quotes the URL");
    }
}

async fn eventually(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(AMPLE, waiting).await.expect("the condition never held");
}
