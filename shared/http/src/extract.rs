//! A handler's arguments. Its permission is the type of the first, which is checked before the body is read.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use hookspan_core::Engine;
use hookspan_core::service::{Access, Permit, Right};
use hookspan_model::{Error, ErrorKind, Result, json};
use serde::de::DeserializeOwned;

use crate::reply::Refusal;

/// A key that has a right across the deployment.
pub struct Permitted<R>(pub Permit<R>);

/// A key that has a right in the path's project.
pub struct InProject<R>(pub Access<R>);

/// The path's last parameter.
pub struct Id(pub String);

pub struct Query<T>(pub T);

pub struct IdempotencyKey(pub Option<String>);

pub fn bearer(headers: &HeaderMap) -> Result<&str> {
    let header = headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let key = header
        .and_then(|header| header.trim().split_once(' '))
        .filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"));
    key.map(|(_, key)| key)
        .ok_or_else(|| Error::new(ErrorKind::Unauthorized, "send your key as Authorization: Bearer KEY"))
}

pub fn path_param<'a>(path: &'a RawPathParams, name: &str) -> Option<&'a str> {
    path.iter().find_map(|(own, value)| (own == name).then_some(value))
}

async fn path(parts: &mut Parts) -> Result<RawPathParams> {
    let not_text = |_| Error::new(ErrorKind::NotFound, "the path is not UTF-8; check its ids");
    RawPathParams::from_request_parts(parts, &()).await.map_err(not_text)
}

impl<R: Right> FromRequestParts<Engine> for Permitted<R> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Refusal> {
        Ok(Self(engine.auth.authenticate(bearer(&parts.headers)?).await?.permit()?))
    }
}

impl<R: Right> FromRequestParts<Engine> for InProject<R> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Refusal> {
        let caller = engine.auth.authenticate(bearer(&parts.headers)?).await?;
        let path = path(parts).await?;
        Ok(Self(engine.auth.enter(caller, path_param(&path, "project").unwrap_or_default()).await?))
    }
}

impl FromRequestParts<Engine> for Id {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Engine) -> Result<Self, Refusal> {
        Ok(Self(path(parts).await?.iter().last().map_or("", |(_, id)| id).to_owned()))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Engine> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Engine) -> Result<Self, Refusal> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        Ok(Self(query.map_err(|error| json::refusal(&error.path().to_string(), &error.inner().to_string()))?))
    }
}

impl FromRequestParts<Engine> for IdempotencyKey {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Engine) -> Result<Self, Refusal> {
        let mut headers = parts.headers.get_all("idempotency-key").iter();
        let key = headers.next().map(|key| std::str::from_utf8(key.as_bytes())).transpose();
        match (key, headers.next()) {
            (Ok(key), None) => Ok(Self(key.map(str::to_owned))),
            _ => Err(Error::invalid("Idempotency-Key", "send one such header, in UTF-8").into()),
        }
    }
}
