//! One connection to the API under test.

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::wire;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Hookspan,
    Svix,
}

#[derive(Clone)]
pub struct Api {
    pub address: SocketAddr,
    pub key: String,
    pub dialect: Dialect,
}

pub struct Client {
    pub dialect: Dialect,
    stream: TcpStream,
    headers: String,
    buffer: Vec<u8>,
}

impl Api {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let Self { address, key, dialect } = self;
        let stream = TcpStream::connect(address).await.with_context(|| format!("cannot reach {address}"))?;
        stream.set_nodelay(true)?;
        let headers =
            format!("host: {address}\r\nauthorization: Bearer {key}\r\ncontent-type: application/json\r\n");
        Ok(Client { dialect: *dialect, stream, headers, buffer: Vec::new() })
    }
}

impl Client {
    /// Fails unless the answer is a 2xx, whose body goes to `take`. `extra` is whole header lines.
    pub async fn send<T>(
        &mut self,
        (method, path): (&str, &str),
        extra: &str,
        body: &[u8],
        take: impl FnOnce(&[u8]) -> T,
    ) -> anyhow::Result<T> {
        self.buffer.clear();
        write!(
            self.buffer,
            "{method} {path} HTTP/1.1\r\n{}{extra}content-length: {}\r\n\r\n",
            self.headers,
            body.len()
        )?;
        self.buffer.extend_from_slice(body);
        self.stream.write_all(&self.buffer).await?;
        let response = wire::read(&mut self.stream, &mut self.buffer, |response| {
            let status = response.second_word();
            ensure!(
                status.starts_with('2'),
                "{method} {path} gave {status}: {}",
                String::from_utf8_lossy(response.body)
            );
            Ok(take(response.body))
        });
        let response = timeout(PATIENCE, response).await.with_context(|| format!("{method} {path} hangs"))?;
        response?.context("the server closed the connection")?
    }

    /// A null `body` is no body.
    pub async fn call(&mut self, method: &str, path: &str, body: Value) -> anyhow::Result<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send((method, path), "", body.as_bytes(), |reply| {
            serde_json::from_slice(reply).unwrap_or_default()
        })
        .await
    }
}
