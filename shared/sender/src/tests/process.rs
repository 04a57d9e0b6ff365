//! What depends on the whole process: its environment and its limits.

use std::fs::File;
use std::process::Command;

use hookspan_core::ports::Reply;

use super::receiver::{OK, Receiver};
use super::{Rig, answered};

const IN_CHILD: &str = "HOOKSPAN_TEST_CHILD";

/// Runs the calling test again, alone, in a shell that `set_up` has changed. True in that second run.
fn in_child(set_up: &str) -> bool {
    if std::env::var_os(IN_CHILD).is_some() {
        return true;
    }
    let output = Command::new("sh")
        .args(["-c", &format!("{set_up} && exec \"$0\" --exact \"$1\"")])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    false
}

#[tokio::test]
async fn proxy_variables_are_ignored() {
    // It never accepts, so a request that went through it would time out.
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    if in_child(&format!("unset NO_PROXY no_proxy && export HTTP_PROXY={url} ALL_PROXY={url}")) {
        assert_eq!(Rig::new().await.send(&Receiver::answering(OK).await.url()).await, answered(200, ""));
    }
}

#[tokio::test]
async fn running_out_of_file_descriptors_spends_no_attempt() {
    if !in_child("ulimit -n 64") {
        return;
    }
    let (rig, receiver) = (Rig::new().await, Receiver::answering(OK).await);
    rig.names.point("hooks.test", &[1]);
    let urls = [receiver.url(), receiver.url_as("http", "hooks.test")];

    let all_that_are_left: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    for url in &urls {
        let reply = rig.send(url).await;
        assert!(matches!(&reply, Reply::NotSent(reason) if reason.contains("file descriptors")), "{reply:?}");
    }
    drop(all_that_are_left);
    for url in &urls {
        assert_eq!(rig.send(url).await, answered(200, ""));
    }
}
