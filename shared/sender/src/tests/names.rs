//! Host names, and the guard on the address that is really connected to.

use futures::future::join_all;

use super::receiver::{OK, Receiver, answer};
use super::{BRIEF, Rig, answered, assert_failed, eventually};

const OK_AND_CLOSE: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Two receivers on one port: at the allowed 127.0.0.1, and at the forbidden 127.0.0.2.
async fn allowed_and_forbidden() -> (Receiver, Receiver) {
    let allowed = Receiver::answering(OK_AND_CLOSE).await;
    let address = format!("127.0.0.2:{}", allowed.address.port());
    (allowed, Receiver::at(&address, |stream| answer(stream, OK)).await)
}

#[tokio::test]
async fn with_the_default_settings_loopback_is_never_called() {
    let (rig, receiver) =
        (Rig::with(|settings| settings.allow_networks.clear()).await, Receiver::answering(OK).await);
    rig.names.point("inside.test", &[1]);
    for host in
        ["127.0.0.1", "0x7f.1", "[::ffff:127.0.0.1]", "localhost", "LOCALHOST.", "a.localhost", "inside.test"]
    {
        let url = receiver.url_as("https", host);
        assert!(rig.vet(&url).await.unwrap_err().contains("not public"), "{host}");
        assert_failed(rig.send(&url).await, "not public");
        assert_failed(rig.send(&receiver.url_as("http", host)).await, "not allowed");
    }
    assert_eq!(receiver.opened(), 0);
}

#[tokio::test]
async fn of_a_mixed_answer_only_the_allowed_address_is_called() {
    let (rig, (allowed, forbidden)) = (Rig::new().await, allowed_and_forbidden().await);
    rig.names.point("mixed.test", &[2, 1]);
    assert_eq!(rig.send(&allowed.url_as("http", "mixed.test")).await, answered(200, ""));
    assert_eq!((allowed.opened(), forbidden.opened()), (1, 0));
}

#[tokio::test]
async fn an_answer_that_changes_later_is_judged_again() {
    let (rig, (allowed, forbidden)) = (Rig::new().await, allowed_and_forbidden().await);
    let url = allowed.url_as("http", "rebind.test");
    rig.names.point("rebind.test", &[1]);
    assert_eq!(rig.vet(&url).await, Ok(()));
    assert_eq!(rig.send(&url).await, answered(200, ""));

    rig.names.point("rebind.test", &[2]);
    assert_failed(rig.send(&url).await, "not public");
    assert_eq!(forbidden.opened(), 0);
}

#[tokio::test]
async fn a_name_that_does_not_resolve_yet_passes_only_with_https() {
    let rig = Rig::new().await;
    let vetting = ["missing.test", "broken.test", "hang.test"].map(async |host| {
        let (https, http) = (format!("https://{host}/"), format!("http://{host}/"));
        let (https, http) = tokio::join!(rig.vet(&https), rig.vet(&http));
        assert_eq!(https, Ok(()));
        assert!(http.unwrap_err().contains("use https"));
    });
    join_all(vetting).await;
}

#[tokio::test]
async fn each_kind_of_dns_failure_is_named_and_none_sticks() {
    let (rig, receiver) = (Rig::new().await, Receiver::answering(OK).await);
    let url = |host| receiver.url_as("http", host);
    assert_failed(rig.send(&url("broken.test")).await, "DNS lookup of the host name failed");
    assert_failed(rig.send(&url("late.test")).await, "does not resolve");
    rig.names.point("late.test", &[1]);
    assert_eq!(rig.send(&url("late.test")).await, answered(200, ""));

    let rig = Rig::with(|settings| settings.delivery_timeout = BRIEF).await;
    assert_failed(rig.send(&url("hang.test")).await, "DNS lookup of the host name timed out");
}

#[tokio::test]
async fn a_name_that_dns_cannot_hold_is_named() {
    let rig = Rig::new().await;
    for host in [&"x".repeat(64), "a..b", "-a"] {
        assert_failed(rig.send(&format!("https://{host}.test/")).await, "not a valid DNS name");
    }
}

#[tokio::test]
async fn hanging_lookups_hold_up_no_other() {
    let (rig, receiver) = (Rig::new().await, Receiver::answering(OK).await);
    rig.names.point("healthy.test", &[1]);
    let urls: Vec<_> =
        (0..100).map(|number| receiver.url_as("http", &format!("hang{number}.test"))).collect();
    let healthy = async {
        eventually(|| rig.names.hanging_names() == urls.len()).await;
        rig.send(&receiver.url_as("http", "healthy.test")).await
    };
    tokio::select! {
        reply = healthy => assert_eq!(reply, answered(200, "")),
        (reply, ..) = futures::future::select_all(urls.iter().map(|url| Box::pin(rig.send(url)))) => {
            panic!("the healthy name waited for a hanging one: {reply:?}")
        }
    }
}
