//! A delivery on the wire.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hookspan_signature::{ID_HEADER, TIMESTAMP_HEADER};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::Delivery;
use crate::clock::Timebase;
use crate::endpoint::{BodyForm, Credentials, Endpoint};
use crate::error::{Code, Error, Result};
use crate::message::Content;
use crate::ports::Request;
use crate::secret::Signers;
use crate::time::Time;

const TEST_HEADER: HeaderName = HeaderName::from_static("webhook-test");

/// What a request needs from the vault.
pub(super) struct Secrets {
    pub signers: Arc<Signers>,
    pub credentials: Arc<Credentials>,
}

fn body(form: BodyForm, row: &Delivery, content: &Content, clock: &Timebase) -> Bytes {
    let payload = content.payload.get();
    if form == BodyForm::Raw {
        return Bytes::copy_from_slice(payload.as_bytes());
    }
    // No id, type name or time holds a character that JSON would escape.
    let (id, name, timestamp) = (row.event, &content.event_type, clock.show(row.event.time()));
    let test = if content.test { r#""test":true,"# } else { "" };
    let head = format!(r#"{{"id":"{id}","type":"{name}","timestamp":"{timestamp}",{test}"data":"#);
    [&head, payload, "}"].concat().into()
}

pub(super) fn build(
    endpoint: &Endpoint,
    Secrets { signers, credentials }: &Secrets,
    row: &Delivery,
    content: &Content,
    now: Time,
    clock: &Timebase,
    timeout: Duration,
) -> Result<Request> {
    let unusable = || Error::new(Code::Internal, format!("a header of {} cannot be sent", endpoint.id()));
    let (id, body) = (row.id().to_string(), body(endpoint.body, row, content, clock));
    let timestamp = clock.to_wall(now).seconds();
    let signature = signers.sign(&id, now, timestamp, &body);
    let signature_name = match &endpoint.signature_header {
        Some(name) => HeaderName::try_from(name).map_err(|_| unusable())?,
        None => HeaderName::from_static(endpoint.scheme.header()),
    };
    let mut headers = HeaderMap::with_capacity(8 + credentials.headers.0.len());
    credentials.headers.add_to(&mut headers, &row.event_type, row.event, row.attempt_count + 1);
    // An endpoint that was stored before the name was reserved may have a custom header of that name.
    headers.remove(TEST_HEADER);
    if content.test {
        headers.insert(TEST_HEADER, HeaderValue::from_static("true"));
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ID_HEADER, id.try_into().map_err(|_| unusable())?);
    headers.insert(TIMESTAMP_HEADER, timestamp.into());
    headers.insert(signature_name, signature.try_into().map_err(|_| unusable())?);
    Ok(Request { url: credentials.url(&endpoint.url), headers, body, timeout })
}
