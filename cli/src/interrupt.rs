//! Being asked to stop.

use tokio::signal::unix::{SignalKind, signal};

use crate::exit::{Exit, Failure};

/// Ends at Ctrl-C or SIGTERM. Signals count from this call on, not from the first poll, so a caller can
/// make something that it must clean up before it starts to wait.
pub fn requested() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// As `requested`, and also when the terminal is closed: for a command that lives in one and must clean up.
pub fn requested_or_hung_up() -> std::io::Result<impl Future<Output = ()>> {
    let (requested, mut hang_up) = (requested()?, signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            () = requested => {}
            _ = hang_up.recv() => {}
        }
    })
}

/// Ends at the second signal, from one who will not wait for an orderly stop.
pub fn requested_twice() -> std::io::Result<impl Future<Output = ()>> {
    let first = requested()?;
    Ok(async {
        first.await;
        if let Ok(second) = requested() {
            second.await;
        }
    })
}

pub fn failure() -> Failure {
    Exit::Interrupted.because("interrupted")
}

/// Runs `work` unless a signal comes first, and returns either way, so that the caller can clean up.
pub async fn or<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let requested = requested()?;
    tokio::select! {
        result = work => result,
        () = requested => Err(failure().into()),
    }
}
