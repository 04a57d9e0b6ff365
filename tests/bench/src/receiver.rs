//! A receiver on loopback that verifies every signature.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use hookspan_signature::{Headers, Scheme, Verifier};
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::ledger::Ledger;
use crate::load::number_in;
use crate::wire::{self, Message};

pub const SECRET: &str = "whsec_dGhlIGJlbmNobWFyaydzIG93biBzZWNyZXQ=";

pub static CERTIFICATE: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("the name is valid"));

const ACCEPTED: &[u8] = b"HTTP/1.1 204 No Content\r\n\r\n";
const REFUSED: &[u8] = b"HTTP/1.1 500 Internal Server Error\r\ncontent-length: 0\r\n\r\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Behaviour {
    Quick,
    Https,
    Slow(Duration),
    /// Refuses one first attempt in ten.
    Flaky,
    Hanging,
}

/// Stops when it is dropped.
pub struct Receiver {
    pub url: String,
    pub ledger: Arc<Ledger>,
    _accepting: JoinSet<()>,
}

struct Handler {
    behaviour: Behaviour,
    ledger: Arc<Ledger>,
    verifier: Verifier,
    tls: Option<TlsAcceptor>,
}

impl Receiver {
    pub fn start(behaviour: Behaviour, ledger: Ledger) -> anyhow::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind("127.0.0.1:0".parse()?)?;
        let listener = socket.listen(4096)?;
        let tls = (behaviour == Behaviour::Https).then(acceptor).transpose()?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let (ledger, verifier) = (Arc::new(ledger), Verifier::new(Scheme::Standard, [SECRET])?);
        let handler = Arc::new(Handler { behaviour, ledger: ledger.clone(), verifier, tls });
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handler = handler.clone();
                // A connection that breaks shows in the ledger, as a delivery that is missing.
                tokio::spawn(async move {
                    match &handler.tls {
                        Some(tls) => handler.serve(tls.accept(stream).await?).await,
                        None => handler.serve(stream).await,
                    }
                });
            }
        });
        Ok(Self { url, ledger, _accepting: accepting })
    }
}

fn acceptor() -> anyhow::Result<TlsAcceptor> {
    let key = PrivateKeyDer::Pkcs8(CERTIFICATE.signing_key.serialize_der().into());
    let config =
        ServerConfig::builder_with_provider(hookspan_sender::tls_config(None)?.crypto_provider().clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![CERTIFICATE.cert.der().clone()], key)?;
    Ok(Arc::new(config).into())
}

impl Handler {
    async fn serve(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> anyhow::Result<()> {
        let mut buffer = Vec::new();
        while let Some(judged) = wire::read(&mut stream, &mut buffer, |request| self.judge(&request)).await? {
            let accepted = judged.unwrap_or_else(|error| {
                self.ledger.book.lock().invalid.get_or_insert(error.to_string());
                false
            });
            match self.behaviour {
                Behaviour::Slow(delay) => tokio::time::sleep(delay).await,
                Behaviour::Hanging => return self.hang(stream).await,
                _ => {}
            }
            stream.write_all(if accepted { ACCEPTED } else { REFUSED }).await?;
            stream.flush().await?;
        }
        Ok(())
    }

    /// Counts the request as open until the sender gives up.
    async fn hang(&self, mut stream: impl AsyncRead + Unpin) -> anyhow::Result<()> {
        {
            let mut book = self.ledger.book.lock();
            book.open += 1;
            book.most_open = book.most_open.max(book.open);
        }
        let closed = stream.read_u8().await;
        self.ledger.book.lock().open -= 1;
        Ok(closed.map(drop)?)
    }

    fn judge(&self, request: &Message) -> anyhow::Result<bool> {
        let header = |standard, svix| request.header(standard).or_else(|| request.header(svix));
        let headers = Headers {
            id: header("webhook-id", "svix-id"),
            timestamp: header("webhook-timestamp", "svix-timestamp"),
            signature: header("webhook-signature", "svix-signature"),
        };
        self.verifier.verify_at(
            headers,
            request.body,
            SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs(),
        )?;
        let number = number_in(request.body).context("its payload has no number")?;
        let endpoint = request.second_word().trim_start_matches('/').parse()?;
        let unlucky = self.behaviour == Behaviour::Flaky && rand::random_ratio(1, 10);
        self.ledger.arrive(number, endpoint, unlucky).context("it was never published")
    }
}
