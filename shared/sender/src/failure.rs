//! What went wrong with a request, in plain words.
//!
//! The libraries' own messages are never passed on: they quote the URL, whose query may hold a token.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use hookspan_core::ports::Reply;
use hyper_util::client::legacy;
use rustls::CertificateError;
use rustls::pki_types::InvalidDnsNameError;

use crate::guard::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("not allowed: {0}")]
    Refused(Refusal),
    #[error("the host name does not resolve: DNS has no address for it")]
    NoSuchName,
    #[error("the host name is not a valid DNS name; check its length, dots and hyphens")]
    InvalidName,
    #[error("the DNS lookup of the host name timed out")]
    DnsTimeout,
    #[error("the DNS lookup of the host name failed")]
    DnsFailed,
    #[error("the connection was refused: nothing listens on that port")]
    ConnectionRefused,
    #[error("the host is unreachable: there is no route to its address")]
    Unreachable,
    #[error("timed out while connecting, or in the TLS handshake")]
    ConnectTimeout,
    #[error("could not connect to the receiver")]
    Connect,
    #[error("the receiver's TLS certificate {0}")]
    Certificate(&'static str),
    #[error("the TLS handshake failed; check that this port serves HTTPS, with TLS 1.2 or 1.3")]
    Tls,
    #[error("the receiver reset the connection before it answered")]
    Reset,
    #[error("the receiver closed the connection before it answered")]
    Closed,
    #[error("timed out: the receiver did not answer within {:?}", Duration::from_millis(.0.as_millis() as u64))]
    NoAnswer(Duration),
    #[error("the response is not valid HTTP, or its headers are too large")]
    NotHttp,
    #[error("the connection failed before the receiver answered")]
    Other,
    #[error("this machine has run out of file descriptors or socket memory")]
    NoDescriptors,
    #[error("this machine has run out of local ports")]
    NoPorts,
}

impl Failure {
    /// What a pooled connection gives if it died while it was idle.
    pub(crate) fn is_lost_connection(self) -> bool {
        matches!(self, Self::Reset | Self::Closed)
    }

    /// A want of this machine's, met while opening a socket.
    pub(crate) fn shortage(error: &io::Error) -> Option<Self> {
        match error.raw_os_error()? {
            libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM => Some(Self::NoDescriptors),
            libc::EADDRNOTAVAIL | libc::EADDRINUSE => Some(Self::NoPorts),
            _ => None,
        }
    }

    fn of_cause(cause: &(dyn Error + 'static), connecting: bool) -> Option<Self> {
        if let Some(error) = cause.downcast_ref::<io::Error>() {
            Self::of_io(error, connecting)
        } else if let Some(error) = cause.downcast_ref::<hyper::Error>() {
            Self::of_http(error)
        } else if let Some(error) = cause.downcast_ref::<rustls::Error>() {
            connecting.then(|| Self::of_tls(error))
        } else if cause.is::<InvalidDnsNameError>() {
            Some(Self::InvalidName)
        } else {
            cause.downcast_ref().copied()
        }
    }

    fn of_io(error: &io::Error, connecting: bool) -> Option<Self> {
        match error.kind() {
            ErrorKind::ConnectionRefused => Some(Self::ConnectionRefused),
            ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => Some(Self::Unreachable),
            ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted => Some(Self::Reset),
            ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof | ErrorKind::NotConnected => Some(Self::Closed),
            ErrorKind::TimedOut if connecting => Some(Self::ConnectTimeout),
            // Once connected, part of the request may have left, and that is an attempt.
            _ => Self::shortage(error).filter(|_| connecting),
        }
    }

    fn of_http(error: &hyper::Error) -> Option<Self> {
        if error.is_parse() {
            Some(Self::NotHttp)
        } else {
            (error.is_incomplete_message() || error.is_canceled() || error.is_closed())
                .then_some(Self::Closed)
        }
    }

    fn of_tls(error: &rustls::Error) -> Self {
        use CertificateError::*;
        let rustls::Error::InvalidCertificate(error) = error else { return Self::Tls };
        Self::Certificate(match error {
            Expired | ExpiredContext { .. } => "has expired",
            NotValidYet | NotValidYetContext { .. } => "is not valid yet",
            NotValidForName | NotValidForNameContext { .. } => "is for another host name",
            UnknownIssuer => "is not trusted: it is self-signed, from a private CA, or lacks an intermediate",
            _ => "is not trusted: it is self-signed, damaged, or not meant for a server",
        })
    }
}

impl From<legacy::Error> for Failure {
    fn from(error: legacy::Error) -> Self {
        let connecting = error.is_connect();
        let known = causes(&error).filter_map(|cause| Self::of_cause(cause, connecting)).last();
        known.unwrap_or(if connecting { Self::Connect } else { Self::Other })
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NoDescriptors | Failure::NoPorts => Self::NotSent(failure.to_string()),
            _ => Self::Failed(failure.to_string()),
        }
    }
}

/// From the outermost error inwards. `io::Error::source` skips the error that it wraps.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    })
}
