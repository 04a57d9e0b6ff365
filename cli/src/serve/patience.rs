//! How long a connection may keep the server waiting. The router bounds the wait for a request's body.
//!
//! hyper has one timeout for both a slow head and an idle connection. The first should be short, and the
//! second must outlast a load balancer's, or the balancer sends requests into connections that are closing.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep_until};

const HEAD: Duration = Duration::from_secs(10);
const IDLE: Duration = Duration::from_secs(75);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiting {
    ForHead,
    ForHandler,
    /// For the client to take its response and begin another request.
    Idle,
}

struct State {
    waiting: Waiting,
    since: Instant,
    idle_for: Duration,
}

pub struct Patience(Mutex<State>);

impl Patience {
    pub fn new() -> Self {
        Self(Mutex::new(State { waiting: Waiting::ForHead, since: Instant::now(), idle_for: IDLE }))
    }

    pub fn watch<S>(&self, stream: S) -> Watched<'_, S> {
        Watched { stream, patience: self }
    }

    pub fn request_arrived(&self) {
        self.0.lock().waiting = Waiting::ForHandler;
    }

    pub fn response_is_ready(&self) {
        let mut state = self.0.lock();
        (state.waiting, state.since) = (Waiting::Idle, Instant::now());
    }

    /// Keeps a client that does not take its response from holding up a stop.
    pub fn shorten(&self) {
        self.0.lock().idle_for = HEAD;
    }

    fn bytes_arrived(&self) {
        let mut state = self.0.lock();
        if state.waiting == Waiting::Idle {
            (state.waiting, state.since) = (Waiting::ForHead, Instant::now());
        }
    }

    /// Looks again at least as often as the shortest limit, so that no request has to move a timer.
    pub async fn exhausted(&self) {
        loop {
            let now = Instant::now();
            let deadline = match *self.0.lock() {
                State { waiting: Waiting::ForHead, since, .. } => since + HEAD,
                State { waiting: Waiting::ForHandler, .. } => now + HEAD,
                State { waiting: Waiting::Idle, since, idle_for } => since + idle_for,
            };
            if deadline <= now {
                return;
            }
            sleep_until(deadline.min(now + HEAD)).await;
        }
    }
}

/// A stream that tells its `Patience` when a request begins.
pub struct Watched<'a, S> {
    stream: S,
    patience: &'a Patience,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            self.patience.bytes_arrived();
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
