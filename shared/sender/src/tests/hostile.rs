//! Receivers that misbehave. Each must cost one connection, which is then closed.

use std::time::Duration;

use hookspan_core::ports::{Reply, Request, Sender};
use hookspan_model::limits::RESPONSE_KEPT;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::receiver::{OK, Receiver, read_request, stay_silent};
use super::{AMPLE, BRIEF, Rig, answered, assert_failed, eventually, request};
use crate::idle;

const DRIP: Duration = Duration::from_millis(20);
const NEVER: Duration = Duration::MAX;
const FLOOD: Duration = Duration::ZERO;

async fn reply_of(receiver: Receiver, timeout: Duration) -> Reply {
    let rig = Rig::new().await;
    let reply = rig.sender.send(Request { timeout, ..request(&receiver.url()) }).await;
    eventually(|| receiver.ended() == 1).await;
    assert_eq!(receiver.opened(), 1);
    reply
}

/// Answers with `start`, and then with `more` for as long as anyone listens.
async fn endless(start: &'static str, more: impl Into<Vec<u8>>, pause: Duration) -> Receiver {
    let more = more.into();
    Receiver::start(move |mut stream| {
        let more = more.clone();
        async move {
            read_request(&mut stream).await?;
            stream.write_all(start.as_bytes()).await?;
            loop {
                stream.write_all(&more).await?;
                tokio::time::sleep(pause).await;
            }
        }
    })
    .await
}

async fn cut_short(response: &'static str, reset: bool) -> Receiver {
    Receiver::start(move |mut stream| async move {
        read_request(&mut stream).await?;
        stream.write_all(response.as_bytes()).await?;
        if reset { stream.set_zero_linger() } else { Ok(()) }
    })
    .await
}

#[tokio::test]
async fn one_that_never_finishes_its_head_costs_the_timeout() {
    for receiver in [
        Receiver::start(stay_silent).await,
        endless("HTTP/1.1 200 OK\r\nx: ", "y", DRIP).await,
        endless("", "HTTP/1.1 100 Continue\r\n\r\n".repeat(100), FLOOD).await,
    ] {
        assert_failed(reply_of(receiver, BRIEF).await, "did not answer within 500ms");
    }
}

#[tokio::test]
async fn endless_headers_and_other_protocols_are_cut_off() {
    for receiver in [
        endless("HTTP/1.1 200 OK\r\nx: ", [b'y'; 65_536], FLOOD).await,
        endless("HTTP/1.1 200 OK\r\n", "x: y\r\n".repeat(50), FLOOD).await,
        endless("SSH-2.0-OpenSSH\r\n", "\0", DRIP).await,
    ] {
        assert_failed(reply_of(receiver, AMPLE).await, "not valid HTTP, or its headers are too large");
    }
}

#[tokio::test]
async fn a_new_connection_that_is_dropped_is_an_attempt_and_is_not_sent_again() {
    assert_failed(reply_of(cut_short("", true).await, AMPLE).await, "reset the connection");
    assert_failed(reply_of(cut_short("", false).await, AMPLE).await, "closed the connection");
    assert_failed(reply_of(cut_short("HTTP/1.1 2", false).await, AMPLE).await, "closed the connection");
}

#[tokio::test]
async fn a_2xx_succeeds_whatever_its_body_does() {
    for receiver in [
        endless("HTTP/1.1 200 OK\r\n\r\n", [b'y'; 65_536], FLOOD).await,
        endless("HTTP/1.1 200 OK\r\n\r\n", "y", DRIP).await,
        endless("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n", "not a chunk", DRIP).await,
        cut_short("HTTP/1.1 200 OK\r\ncontent-length: 50000000\r\n\r\ny", false).await,
        cut_short("HTTP/1.1 200 OK\r\ncontent-length: 50000000\r\n\r\ny", true).await,
    ] {
        // With an hour allowed, this ends only if the body is not waited for.
        let reply = tokio::time::timeout(AMPLE, reply_of(receiver, Duration::from_secs(3600))).await;
        assert_eq!(reply, Ok(answered(200, "")));
    }
}

#[tokio::test]
async fn only_the_start_of_a_failure_is_kept() {
    const HEAD: &str = "HTTP/1.1 500 Oops\r\n\r\n";
    let text = endless(HEAD, [b'y'; 65_536], FLOOD).await;
    assert_eq!(reply_of(text, AMPLE).await, answered(500, &"y".repeat(RESPONSE_KEPT)));
    let binary = endless(HEAD, [0xff; 65_536], FLOOD).await;
    assert_eq!(reply_of(binary, AMPLE).await, answered(500, &"\u{fffd}".repeat(RESPONSE_KEPT / 3)));

    let reply = reply_of(endless(HEAD, "y", DRIP).await, AMPLE).await;
    assert!(
        matches!(&reply, Reply::Answered { status: 500, body, .. } if body.starts_with('y')),
        "{reply:?}"
    );
}

#[tokio::test]
async fn one_that_reads_slowly_or_never_does_not_keep_the_payload() {
    for (response, pause) in [("", DRIP), (OK, DRIP), ("", NEVER), (OK, NEVER)] {
        let receiver = Receiver::start(move |mut stream| async move {
            stream.readable().await?;
            stream.write_all(response.as_bytes()).await?;
            loop {
                tokio::time::sleep(pause).await;
                stream.read_exact(&mut [0; 32 << 10]).await?;
            }
        })
        .await;
        let rig = Rig::with(|settings| settings.delivery_timeout = 2 * BRIEF).await;
        // More than the kernel's buffers hold on loopback, and than is read while this test waits.
        let request =
            Request { body: vec![b' '; 64 << 20].into(), timeout: 2 * BRIEF, ..request(&receiver.url()) };
        let payload = request.body.clone();

        match rig.sender.send(request).await {
            reply if response == OK => assert_eq!(reply, answered(200, "")),
            reply => assert_failed(reply, "timed out"),
        }
        eventually(|| payload.is_unique()).await;
    }
}

#[tokio::test]
async fn the_time_for_a_request_to_leave_starts_anew_with_each() {
    let receiver = Receiver::start(|mut stream| async move {
        loop {
            stream.readable().await?;
            // Long enough for the sender to find its buffers full.
            tokio::time::sleep(DRIP).await;
            read_request(&mut stream).await?;
            stream.write_all(OK.as_bytes()).await?;
        }
    })
    .await;
    let limit = idle::TIMEOUT / 2;
    let rig = Rig::with(|settings| settings.delivery_timeout = limit).await;
    let large =
        || Request { body: [&vec![b' '; 16 << 20][..], b"}"].concat().into(), ..request(&receiver.url()) };

    assert_eq!(rig.sender.send(large()).await, answered(200, ""));
    tokio::time::sleep(limit).await;
    assert_eq!(rig.sender.send(large()).await, answered(200, ""));
    assert_eq!(receiver.opened(), 1);
}
