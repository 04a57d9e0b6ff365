//! Opening a connection, and the bounds on how long a receiver can make it last.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};
use tower::{Service, ServiceExt};

use crate::failure::Failure;
use crate::guard::GuardedResolver;

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type AnyError = Box<dyn Error + Send + Sync>;
pub(crate) type Opened = Result<Socket, AnyError>;

#[derive(Clone)]
pub(crate) struct Connector {
    https: HttpsConnector<HttpConnector<GuardedResolver>>,
    attempt: Duration,
}

/// Sooner than the attempt, so that the error can name the stage. This also ends a connect that goes on in
/// the background after its request took another connection.
fn connect_timeout(attempt: Duration) -> Duration {
    attempt * 9 / 10
}

impl Connector {
    pub(crate) fn new(resolver: GuardedResolver, tls: Arc<rustls::ClientConfig>, attempt: Duration) -> Self {
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It is shared out among a name's addresses, so one that is dead leaves time for the next.
        tcp.set_connect_timeout(Some(connect_timeout(attempt)));
        // Or the kernel would keep what a closed socket has not sent, for a receiver that never reads.
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(attempt));
        Self { https: (tcp, tls).into(), attempt }
    }
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = AnyError;
    type Future = Pin<Box<dyn Future<Output = Opened> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        let Self { https, attempt } = self.clone();
        Box::pin(async move {
            let stream = timeout(connect_timeout(attempt), https.oneshot(origin)).await;
            Ok(Socket { stream: stream.map_err(|_| Failure::ConnectTimeout)??, attempt, cut_off: None })
        })
    }
}

/// The HTTP client sends a request to its end even once it has been given up, so a receiver that reads
/// slowly could keep the socket and the payload for good. Here a request gets one attempt's time to leave.
pub(crate) struct Socket {
    stream: Stream,
    attempt: Duration,
    /// Runs from the first write that has to wait until the flush that ends the request.
    cut_off: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    fn in_time<T>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let written = write(Pin::new(&mut self.stream), context);
        if written.is_ready() {
            return written;
        }
        let cut_off = self.cut_off.get_or_insert_with(|| Box::pin(sleep(self.attempt)));
        cut_off.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl Write for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.in_time(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.in_time(context, |stream, context| stream.poll_write_vectored(context, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.in_time(context, Write::poll_flush).map_ok(|()| self.cut_off = None)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.in_time(context, Write::poll_shutdown)
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        self.stream.connected()
    }
}
