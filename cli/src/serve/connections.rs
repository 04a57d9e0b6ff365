//! Accepts clients' connections, up to a bound, and serves HTTP on each.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::patience::Patience;
use super::server::Tasks;

/// Bounds a request's head, and what each connection keeps as a buffer.
const BUFFER_BYTES: usize = 64 * 1024;
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);

/// Clients past the `most` wait in the listener's backlog.
pub async fn accept(listener: TcpListener, router: Router, most: usize, tasks: Tasks) {
    let places = Arc::new(Semaphore::new(most));
    let accepting = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => {
                    let serving = serve(stream, router.clone(), tasks.stopping.child_token());
                    tasks.running.spawn(async move {
                        serving.await;
                        drop(place);
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(AFTER_ACCEPT_ERROR).await;
                }
            }
        }
    };
    tasks.stopping.run_until_cancelled(accepting).await;
}

/// A connection's own errors are its client's business, and are not logged.
async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, stopping: CancellationToken) {
    let (patience, router) = (&Patience::new(), TowerToHyperService::new(router));
    let service = service_fn(|request| {
        patience.request_arrived();
        let response = router.call(request);
        async move {
            let response: Result<_, Infallible> = response.await;
            patience.response_is_ready();
            response
        }
    });
    let io = TokioIo::new(patience.watch(stream));
    let mut connection = pin!(http1::Builder::new().max_buf_size(BUFFER_BYTES).serve_connection(io, service));
    let mut exhausted = pin!(patience.exhausted());
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = &mut exhausted => return,
        () = stopping.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    patience.shorten();
    tokio::select! {
        _ = connection => {}
        () = exhausted => {}
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Sends each part after its wait. Gives the number of replies, and the second at which the server closed.
    async fn converse(parts: &'static [(u64, &'static str)], stop_at: u64) -> (usize, u64) {
        let (client, server) = tokio::io::duplex(4096);
        let slow = get(|| sleep(Duration::from_secs(100)));
        let (router, stopping) = (Router::new().route("/slow", slow), CancellationToken::new());
        tokio::spawn(serve(server, router, stopping.clone()));
        tokio::spawn(async move {
            sleep(Duration::from_secs(stop_at)).await;
            stopping.cancel();
        });
        let (start, (mut reading, mut writing)) = (Instant::now(), tokio::io::split(client));
        tokio::spawn(async move {
            for (wait, part) in parts {
                sleep(Duration::from_secs(*wait)).await;
                writing.write_all(part.as_bytes()).await.unwrap();
            }
        });
        let mut replies = String::new();
        reading.read_to_string(&mut replies).await.unwrap();
        (replies.matches("HTTP/1.1 ").count(), start.elapsed().as_secs())
    }

    const QUICK: &str = "GET / HTTP/1.1\r\n\r\n";
    const SLOW: &str = "GET /slow HTTP/1.1\r\n\r\n";

    #[tokio::test(start_paused = true)]
    async fn a_head_has_ten_seconds_however_it_drips() {
        assert_eq!(converse(&[], 999).await, (0, 10));
        assert_eq!(converse(&[(0, "GET / H"), (4, "T"), (4, "T")], 999).await, (0, 10));
        assert_eq!(converse(&[(0, QUICK), (30, "GET / H"), (4, "T"), (4, "T")], 999).await, (1, 40));
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_is_closed_and_a_busy_one_is_not() {
        assert_eq!(converse(&[(0, QUICK), (70, QUICK)], 999).await, (2, 145));
        assert_eq!(converse(&[(0, SLOW)], 999).await, (1, 175));
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_closes_idle_connections_and_finishes_requests() {
        assert_eq!(converse(&[(0, QUICK)], 3).await, (1, 3));
        assert_eq!(converse(&[(0, SLOW)], 3).await, (1, 100));
    }
}
