//! Ordinary receivers, and the connections to them.

use hookspan_core::ports::{Reply, Sender};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;

use super::receiver::{OK, Receiver, answer, read_request};
use super::{Rig, answered, assert_failed, eventually, request};
use crate::idle;

#[tokio::test]
async fn the_request_arrives_as_it_was_given() {
    let echo = Receiver::start(|mut stream| async move {
        let request = read_request(&mut stream).await?;
        stream.write_all(format!("HTTP/1.1 400 Bad Request\r\n\r\n{request}").as_bytes()).await
    })
    .await;
    let mut request = request(&echo.url());
    request.headers.insert("webhook-id", "dlv_1".parse().unwrap());
    request.body = "{ \"z\": 1.10,\r\n\"é\": 1E+2 }".into();

    let Reply::Answered { body, .. } = Rig::new().await.sender.send(request).await else { panic!() };
    assert!(body.starts_with("POST /hook?token=1 HTTP/1.1\r\n"), "{body}");
    for part in ["webhook-id: dlv_1\r\n", "user-agent: Hookspan/", "content-length: 26\r\n"] {
        assert!(body.contains(part), "{body}");
    }
    assert!(body.ends_with("\r\n\r\n{ \"z\": 1.10,\r\n\"é\": 1E+2 }"), "{body}");
}

#[tokio::test]
async fn a_failure_brings_its_retry_after_and_body() {
    let response = "HTTP/1.1 429 No\r\nRetry-After: 120\r\nsloppy header\r\ncontent-length: 4\r\n\r\nslow";
    let reply = Rig::new().await.send(&Receiver::answering(response).await.url()).await;
    assert_eq!(reply, Reply::Answered { status: 429, retry_after: Some("120".into()), body: "slow".into() });
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (rig, target) = (Rig::new().await, Receiver::answering(OK).await);
    for status in [301, 302, 303, 307, 308] {
        let response =
            format!("HTTP/1.1 {status} Go\r\nlocation: {}\r\ncontent-length: 0\r\n\r\n", target.url());
        assert_eq!(rig.send(&Receiver::answering(response).await.url()).await, answered(status, ""));
    }
    assert_eq!(target.opened(), 0);
}

#[tokio::test]
async fn a_closed_port_is_named() {
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", not_listening.local_addr().unwrap());
    assert_failed(Rig::new().await.send(&url).await, "connection was refused");
}

#[tokio::test]
async fn a_connection_is_used_again() {
    let (rig, receiver) = (Rig::new().await, Receiver::answering(OK).await);
    for _ in 0..20 {
        assert_eq!(rig.send(&receiver.url()).await, answered(200, ""));
    }
    assert_eq!(receiver.opened(), 1);
}

#[tokio::test]
async fn a_dead_pooled_connection_costs_no_attempt() {
    for reset in [false, true] {
        // Like a NAT that has forgotten the connection, it says so only when the connection is used.
        let receiver = Receiver::start(move |mut stream| async move {
            read_request(&mut stream).await?;
            stream.write_all(OK.as_bytes()).await?;
            read_request(&mut stream).await?;
            if reset { stream.set_zero_linger() } else { Ok(()) }
        })
        .await;
        let (rig, url) = (Rig::new().await, receiver.url());

        // Two are left in the pool, so that sending again through the pool would not be enough.
        assert_eq!(tokio::join!(rig.send(&url), rig.send(&url)), (answered(200, ""), answered(200, "")));
        assert_eq!(rig.send(&url).await, answered(200, ""));
        assert_eq!(receiver.opened(), 3);
    }
}

#[tokio::test]
async fn past_the_bound_a_connection_is_closed_after_use() {
    let (rig, receiver) = (Rig::new().await, Receiver::start(|stream| answer(stream, OK)).await);
    let (elsewhere, now) = ("https://other.test/".parse().unwrap(), std::time::Instant::now());
    let places: Vec<_> = (0..idle::MOST).filter_map(|_| rig.sender.idle.place_for(&elsewhere, now)).collect();
    places.into_iter().for_each(|place| rig.sender.idle.park(place, now));

    for _ in 0..2 {
        assert_eq!(rig.send(&receiver.url()).await, answered(200, ""));
    }
    assert_eq!(receiver.opened(), 2);
    eventually(|| receiver.ended() == 2).await;
}
