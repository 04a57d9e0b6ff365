//! The address guard: the one place that decides where a request may go.
//!
//! A literal address is judged before each request. A name is judged inside the HTTP client's resolver,
//! which hands on only admitted addresses, so no second lookup can swap the address after the check.

mod ranges;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper_util::client::legacy::connect::dns::Name;
use ipnet::IpNet;
use tower::Service;
use url::{Host, Url};

use crate::dns::Dns;
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Https,
    Http,
}

/// Never tells what a name resolved to, which would let a customer map the operator's network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the URL must start with https://")]
    Scheme,
    #[error("the URL holds a user name or password; send credentials in the endpoint's `headers` instead")]
    Credentials,
    #[error("the URL's host name or port is not valid")]
    Host,
    #[error("plain http is allowed only to addresses in HOOKSPAN_ALLOW_NETWORKS; use https")]
    PlainHttp,
    #[error(
        "the host's address is not public; use a public one, or have the operator add its network \
         to HOOKSPAN_ALLOW_NETWORKS"
    )]
    NotPublic,
}

pub(crate) struct Guard {
    allowed: Vec<IpNet>,
    dns: Dns,
}

impl Guard {
    pub(crate) fn new(allowed: Vec<IpNet>, dns: Dns) -> Self {
        Self { allowed, dns }
    }

    /// All that can be judged without a lookup.
    pub(crate) fn check(&self, url: &Url) -> Result<Transport, Refusal> {
        check(&self.allowed, url)
    }

    /// The addresses that a request to `url` could be sent to now.
    pub(crate) async fn addresses(&self, url: &Url) -> Result<Vec<IpAddr>, Failure> {
        let transport = self.check(url).map_err(Failure::Refused)?;
        match literal(url) {
            Some(address) => Ok(vec![address]),
            None => self.resolve(url.host_str().unwrap_or_default(), transport).await,
        }
    }

    pub(crate) fn resolver(self: &Arc<Self>, transport: Transport) -> GuardedResolver {
        GuardedResolver { guard: self.clone(), transport }
    }

    async fn resolve(&self, name: &str, transport: Transport) -> Result<Vec<IpAddr>, Failure> {
        admit(&self.allowed, transport, self.dns.lookup(name).await?).map_err(Failure::Refused)
    }
}

#[derive(Clone)]
pub(crate) struct GuardedResolver {
    guard: Arc<Guard>,
    transport: Transport,
}

impl Service<Name> for GuardedResolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Failure;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Failure>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let Self { guard, transport } = self.clone();
        Box::pin(async move {
            let addresses = guard.resolve(name.as_str(), transport).await?;
            // The client puts in the URL's port.
            Ok(Vec::from_iter(addresses.into_iter().map(|address| SocketAddr::new(address, 0))).into_iter())
        })
    }
}

fn check(allowed: &[IpNet], url: &Url) -> Result<Transport, Refusal> {
    let transport = match url.scheme() {
        "https" => Transport::Https,
        "http" => Transport::Http,
        _ => return Err(Refusal::Scheme),
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Refusal::Credentials);
    }
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
    if url.port() == Some(0) || url.domain().is_some_and(|name| !name.bytes().all(in_name)) {
        return Err(Refusal::Host);
    }
    match literal(url) {
        Some(address) => judge(allowed, transport, address)?,
        None if transport == Transport::Http && allowed.is_empty() => return Err(Refusal::PlainHttp),
        None => {}
    }
    Ok(transport)
}

/// `Url` has already turned every spelling (octal, hex, one number, full-width digits) into an address.
fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// The addresses of a DNS answer that may be called. The rest are dropped, and so are never connected to.
fn admit(allowed: &[IpNet], transport: Transport, mut answer: Vec<IpAddr>) -> Result<Vec<IpAddr>, Refusal> {
    let mut refusal = Refusal::NotPublic;
    answer.retain(|&address| judge(allowed, transport, address).map_err(|why| refusal = why).is_ok());
    if answer.is_empty() { Err(refusal) } else { Ok(answer) }
}

fn judge(allowed: &[IpNet], transport: Transport, address: IpAddr) -> Result<(), Refusal> {
    // A socket treats an IPv4-mapped address as the IPv4 address itself.
    let address = address.to_canonical();
    if allowed.iter().any(|network| network.contains(&address)) {
        Ok(())
    } else if !ranges::is_public(address) {
        Err(Refusal::NotPublic)
    } else if transport == Transport::Http {
        Err(Refusal::PlainHttp)
    } else {
        Ok(())
    }
}
