//! The cookie that holds a session's token.

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST};
use axum::http::request::Parts;
use cookie::{CookieBuilder, SameSite};
use hookspan_core::Engine;
use hookspan_core::settings::Settings;
use url::{Host, Url};

use super::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cookie {
    /// Its `__Host-` prefix keeps a sibling domain from planting one.
    Secure,
    /// For plain HTTP on loopback, where some browsers drop a `Secure` cookie.
    Loopback,
}

impl Cookie {
    pub fn of(headers: &HeaderMap, settings: &Settings) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let asked = header(HOST.as_str()).and_then(|host| Url::parse(&format!("http://{host}")).ok());
        let loopback = match asked.as_ref().and_then(Url::host) {
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        // A proxy that ends TLS may name its upstream, on loopback, as the host.
        let behind_tls = header("x-forwarded-proto").is_some_and(|proto| !proto.eq_ignore_ascii_case("http"))
            || settings.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
        if loopback && !behind_tls { Self::Loopback } else { Self::Secure }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Secure => "__Host-hookspan",
            Self::Loopback => "hookspan",
        }
    }

    /// It is `Lax` because a `Strict` cookie is not sent on the redirect of a link from another site.
    fn build(self, token: &str) -> CookieBuilder<'_> {
        let is_secure = self == Self::Secure;
        CookieBuilder::new(self.name(), token)
            .path(if is_secure { "/" } else { "/portal" })
            .secure(is_secure)
            .http_only(true)
            .same_site(SameSite::Lax)
    }

    /// The `Set-Cookie` value that gives a browser this session token.
    pub fn holding(self, token: &str) -> String {
        self.build(token).to_string()
    }

    /// The `Set-Cookie` value that takes it away.
    pub fn removal(self) -> String {
        self.build("").removal().to_string()
    }

    pub fn token_in(self, headers: &HeaderMap) -> Option<String> {
        // Another application's cookie on this host need not be ASCII, and must not hide ours.
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let own =
            lines.flat_map(cookie::Cookie::split_parse).flatten().find(|sent| sent.name() == self.name())?;
        Some(own.value().to_owned()).filter(|token| !token.is_empty())
    }
}

impl FromRequestParts<Engine> for Cookie {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Failure> {
        Ok(Self::of(&parts.headers, &engine.settings))
    }
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderName, HeaderValue};

    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        let pair = |(name, value): &(&'static str, &str)| {
            (HeaderName::from_static(name), HeaderValue::from_bytes(value.as_bytes()).unwrap())
        };
        pairs.iter().map(pair).collect()
    }

    #[test]
    fn only_plain_http_on_loopback_goes_without_secure() {
        let of = |pairs: &[_]| Cookie::of(&headers(pairs), &Settings::default());
        for host in ["127.0.0.1:8787", "LOCALHOST", "[::1]:80", "hooks.localhost:1"] {
            assert_eq!(of(&[("host", host)]), Cookie::Loopback, "{host}");
            assert_eq!(of(&[("host", host), ("x-forwarded-proto", "https")]), Cookie::Secure, "{host}");
        }
        for host in ["hooks.example.com", "localhost.example.com", "127.0.0.1.example.com", "10.0.0.1", ""] {
            assert_eq!(of(&[("host", host), ("x-forwarded-proto", "http")]), Cookie::Secure, "{host}");
        }
        let proxied =
            Settings { public_url: "https://hooks.example.com".parse().ok(), ..Settings::default() };
        assert_eq!(Cookie::of(&headers(&[("host", "127.0.0.1")]), &proxied), Cookie::Secure);
    }

    #[test]
    fn the_token_comes_back_from_among_other_cookies() {
        let set = Cookie::Secure.holding("hss_1");
        let sent = format!("__Host-hookspanner=é; bare; hookspan=YQ;{}; z=1", set.split(';').next().unwrap());
        assert_eq!(Cookie::Secure.token_in(&headers(&[("cookie", &sent)])).as_deref(), Some("hss_1"));
        assert_eq!(Cookie::Secure.token_in(&headers(&[("cookie", "hookspan=YQ")])), None);
    }
}
