//! A receiver that a test scripts byte by byte.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub(super) const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

pub(super) struct Receiver {
    pub(super) address: SocketAddr,
    opened: Arc<AtomicUsize>,
    ended: Arc<AtomicUsize>,
}

impl Receiver {
    /// Runs `script` on each connection.
    pub(super) async fn start<F>(script: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        Self::at("127.0.0.1:0", script).await
    }

    pub(super) async fn at<F>(address: &str, script: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind(address).await.unwrap();
        let receiver =
            Self { address: listener.local_addr().unwrap(), opened: Arc::default(), ended: Arc::default() };
        let (opened, ended) = (receiver.opened.clone(), receiver.ended.clone());
        tokio::spawn(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else { continue };
                opened.fetch_add(1, SeqCst);
                let (running, ended) = (script(stream), ended.clone());
                tokio::spawn(async move {
                    // A script usually ends with the sender hanging up on it.
                    let _ = running.await;
                    ended.fetch_add(1, SeqCst);
                });
            }
        });
        receiver
    }

    /// Gives every request the same response.
    pub(super) async fn answering(response: impl Into<Vec<u8>>) -> Self {
        let response = response.into();
        Self::start(move |stream| answer(stream, response.clone())).await
    }

    pub(super) fn url(&self) -> String {
        self.url_as("http", &self.address.ip().to_string())
    }

    pub(super) fn url_as(&self, scheme: &str, host: &str) -> String {
        format!("{scheme}://{host}:{}/hook?token=1", self.address.port())
    }

    pub(super) fn opened(&self) -> usize {
        self.opened.load(SeqCst)
    }

    pub(super) fn ended(&self) -> usize {
        self.ended.load(SeqCst)
    }
}

pub(super) async fn answer(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    response: impl AsRef<[u8]>,
) -> io::Result<()> {
    loop {
        read_request(&mut stream).await?;
        stream.write_all(response.as_ref()).await?;
        stream.flush().await?;
    }
}

/// Every test's request body ends with its only `}`.
pub(super) async fn read_request(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let mut request = Vec::new();
    while request.last() != Some(&b'}') {
        if stream.read_buf(&mut request).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(String::from_utf8_lossy(&request).into_owned())
}

/// Says nothing until the sender hangs up.
pub(super) async fn stay_silent(mut stream: TcpStream) -> io::Result<()> {
    io::copy(&mut stream, &mut io::sink()).await.map(drop)
}
