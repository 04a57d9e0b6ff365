//! Host name lookups.
//!
//! These do not use `getaddrinfo`, which holds a thread for as long as a name server hangs and cannot be
//! cancelled: a few customers' dead name servers would stall everyone's deliveries.

use std::net::IpAddr;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{LookupIpStrategy, ResolverConfig, ResolverOpts};
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::system_conf::read_system_conf;

use crate::failure::Failure;

pub(crate) type Config = (ResolverConfig, ResolverOpts);

/// An offline machine lists no name server, and must still deliver to addresses and to its hosts file.
pub(crate) fn system_config() -> Config {
    read_system_conf()
        .unwrap_or_else(|_| (ResolverConfig::from_name_servers(vec![]), ResolverOpts::default()))
}

pub(crate) struct Dns {
    resolver: TokioResolver,
    timeout: Duration,
}

impl Dns {
    pub(crate) fn new((config, mut options): Config, timeout: Duration) -> Result<Self, NetError> {
        // Lambda usually has no IPv6 route, and that error would hide the true one from IPv4.
        options.ip_strategy = LookupIpStrategy::Ipv4thenIpv6;
        // A receiver that mends its DNS is found by the next retry.
        options.negative_max_ttl = Some(Duration::from_secs(1));
        options.positive_max_ttl = Some(Duration::from_secs(60));
        let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        Ok(Self { resolver: builder.with_options(options).build()?, timeout })
    }

    pub(crate) async fn lookup(&self, name: &str) -> Result<Vec<IpAddr>, Failure> {
        match tokio::time::timeout(self.timeout, self.resolver.lookup_ip(name)).await {
            Ok(Ok(answer)) => Ok(answer.iter().collect()),
            Ok(Err(error)) if error.is_no_records_found() => Err(Failure::NoSuchName),
            Ok(Err(NetError::Io(error))) => Err(Failure::shortage(&error).unwrap_or(Failure::DnsFailed)),
            Ok(Err(NetError::Timeout)) | Err(_) => Err(Failure::DnsTimeout),
            Ok(Err(_)) => Err(Failure::DnsFailed),
        }
    }
}
