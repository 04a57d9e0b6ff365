//! Who is signed in. The cookie holds the key itself, so no instance keeps a session, and revoking the key
//! or the link ends it.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{COOKIE, HOST};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hookspan_core::settings::Settings;
use hookspan_core::{Caller, Code, Engine};
use maud::{Markup, html};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use url::{Host, Url};

use super::failure::Failure;
use super::form::Form;
use crate::body;

const CSRF_FIELD: &str = "csrf";
const FORM_BYTES: usize = 128 * 1024;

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
    pub fn holding(self, key: &str) -> String {
        let reach = if self == Self::Secure { "Path=/; Secure" } else { "Path=/portal" };
        format!("{}={}; {reach}; HttpOnly; SameSite=Lax", self.name(), BASE64_URL_SAFE_NO_PAD.encode(key))
    }

    pub fn removal(self) -> String {
        format!("{}; Max-Age=0", self.holding(""))
    }

    pub fn key_in(self, headers: &HeaderMap) -> Option<String> {
        // Read as bytes: another application's cookie on this host need not be ASCII.
        let mut pairs =
            headers.get_all(COOKIE).iter().flat_map(|all| all.as_bytes().split(|byte| *byte == b';'));
        let value = pairs
            .find_map(|pair| pair.trim_ascii().strip_prefix(self.name().as_bytes())?.strip_prefix(b"="))?;
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(value).ok()?).ok().filter(|key| !key.is_empty())
    }
}

impl FromRequestParts<Engine> for Cookie {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Failure> {
        Ok(Self::of(&parts.headers, engine.settings()))
    }
}

/// Labelled, so that it differs from the hash under which the key is stored.
fn csrf_token(key: &str) -> String {
    BASE64_URL_SAFE_NO_PAD
        .encode(Sha256::new().chain_update("hookspan portal form\0").chain_update(key).finalize())
}

pub struct Session {
    pub caller: Caller,
    csrf_token: String,
}

impl Session {
    /// The only way that pages make a form which changes something.
    pub fn form(&self, action: &str, content: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                input type="hidden" name=(CSRF_FIELD) value=(self.csrf_token);
                (content)
            }
        }
    }
}

impl FromRequestParts<Engine> for Session {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Failure> {
        let signed_out = |ended| {
            let page = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
            Failure::SignedOut { ended, next: page.map(ToString::to_string) }
        };
        let key = Cookie::of(&parts.headers, engine.settings()).key_in(&parts.headers);
        let key = key.ok_or_else(|| signed_out(false))?;
        match engine.authenticate(&key).await {
            Ok(caller) => Ok(Self { caller, csrf_token: csrf_token(&key) }),
            Err(error) if error.code == Code::Unauthorized => Err(signed_out(true)),
            Err(error) => Err(error.into()),
        }
    }
}

/// A form that the browser says was sent from this origin. That is all there is to check before a sign-in.
pub struct SameOrigin(pub Form);

impl FromRequest<Engine> for SameOrigin {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &Engine) -> Result<Self, Failure> {
        if request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
        {
            return Err(Failure::ForeignForm);
        }
        Ok(Self(Form::parse(&body::read(request.into_body(), FORM_BYTES).await?.bytes)))
    }
}

/// A form that also carries the token of the cookie that came with it.
pub struct Posted(pub Form);

impl FromRequest<Engine> for Posted {
    type Rejection = Failure;

    async fn from_request(request: Request, engine: &Engine) -> Result<Self, Failure> {
        let key = Cookie::of(request.headers(), engine.settings()).key_in(request.headers());
        let expected = csrf_token(&key.ok_or(Failure::SignedOut { ended: false, next: None })?);
        let SameOrigin(form) = SameOrigin::from_request(request, engine).await?;
        let matches = form.get(CSRF_FIELD).as_bytes().ct_eq(expected.as_bytes());
        if matches.into() { Ok(Self(form)) } else { Err(Failure::ForeignForm) }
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
    fn any_key_comes_back_from_among_other_cookies() {
        let key = "a key; with=\"all\", sorts é";
        let set = Cookie::Secure.holding(key);
        let sent = format!("__Host-hookspanner=é; hookspan=YQ;{}; z=1", set.split(';').next().unwrap());
        assert_eq!(Cookie::Secure.key_in(&headers(&[("cookie", &sent)])).as_deref(), Some(key));
        assert_eq!(Cookie::Secure.key_in(&headers(&[("cookie", "hookspan=YQ")])), None);
    }
}
