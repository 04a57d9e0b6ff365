//! Hookspan's outbound HTTP client and address guard.

mod connect;
mod dns;
mod failure;
mod guard;
mod idle;
mod pool;
mod response;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hookspan_core::ports::{Destination, Reply, Request, Sender};
use hookspan_core::settings::Settings;
use tokio::time::{Instant, timeout, timeout_at};

use crate::connect::Connector;
use crate::dns::Dns;
use crate::failure::Failure;
use crate::guard::{Guard, Refusal, Transport};
use crate::idle::Idle;
use crate::pool::Pool;
pub use crate::tls::tls_config;

/// How long a caller of the API waits on a host name.
const VET_DNS: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("HOOKSPAN_EXTRA_ROOTS: {0}")]
    ExtraRoots(String),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot set up DNS: {0}")]
    Dns(#[from] hickory_resolver::net::NetError),
}

/// Sends deliveries, to the addresses that the guard admits and no others.
pub struct HttpSender {
    guard: Arc<Guard>,
    // Apart, since a resolver is not told the scheme, and plain http may reach fewer addresses.
    https: Pool,
    http: Pool,
    idle: Idle,
}

impl HttpSender {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        Self::with_dns(settings, dns::system_config())
    }

    fn with_dns(settings: &Settings, dns: dns::Config) -> Result<Self, SetupError> {
        // DNS gives up before the connect does, so that the error can name the stage.
        let dns = Dns::new(dns, settings.delivery_timeout * 8 / 10)?;
        let guard = Arc::new(Guard::new(settings.allow_networks.clone(), dns));
        let tls = Arc::new(tls_config(settings.extra_roots.as_deref())?);
        let pool = |transport| {
            Pool::new(&Connector::new(guard.resolver(transport), tls.clone(), settings.delivery_timeout))
        };
        Ok(Self { https: pool(Transport::Https), http: pool(Transport::Http), guard, idle: Idle::default() })
    }

    async fn post(&self, request: &Request) -> Result<Reply, Failure> {
        let (Destination::Url(url), deadline) = (&request.destination, Instant::now() + request.timeout);
        let pool = match self.guard.check(url).map_err(Failure::Refused)? {
            Transport::Https => &self.https,
            Transport::Http => &self.http,
        };
        let place = self.idle.place_for(url, std::time::Instant::now());
        let response = timeout_at(deadline, pool.post(request, place.is_some()))
            .await
            .map_err(|_| Failure::NoAnswer(request.timeout))??;
        let reply = response::read(response, deadline).await;
        if let Some(place) = place {
            self.idle.park(place, std::time::Instant::now());
        }
        Ok(reply)
    }

    /// A machine without IPv6 reports an IPv6 receiver just as it reports having no ports left. Waiting
    /// would never mend that, so it must count as an attempt.
    async fn is_ipv6_only(&self, Destination::Url(url): &Destination) -> bool {
        let addresses = timeout(VET_DNS, self.guard.addresses(url)).await;
        matches!(addresses, Ok(Ok(addresses)) if addresses.iter().all(|address| address.is_ipv6()))
    }
}

#[async_trait]
impl Sender for HttpSender {
    async fn vet(&self, Destination::Url(url): &Destination) -> Result<(), String> {
        let transport = self.guard.check(url).map_err(|refusal| refusal.to_string())?;
        let refusal = match timeout(VET_DNS, self.guard.addresses(url)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(Failure::Refused(refusal))) => refusal,
            _ if transport == Transport::Https => return Ok(()),
            _ => Refusal::PlainHttp,
        };
        Err(refusal.to_string())
    }

    async fn send(&self, request: Request) -> Reply {
        match self.post(&request).await {
            Ok(reply) => reply,
            // Boxed, so that a rare lookup does not add to the size of every request in flight.
            Err(Failure::NoPorts) if Box::pin(self.is_ipv6_only(&request.destination)).await => {
                Failure::Unreachable.into()
            }
            Err(failure) => failure.into(),
        }
    }
}
