//! A delivery on the wire.

use std::time::Duration;

use bytes::Bytes;
use hookspan_model::delivery::Delivery;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::words::BodyForm;
use hookspan_model::{Error, Result};
use hookspan_signature::{ID_HEADER, TIMESTAMP_HEADER};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::secrets::Secrets;
use crate::ports::{Content, Destination, Request};
use crate::process::Process;

const TEST_HEADER: HeaderName = HeaderName::from_static("webhook-test");

fn body(form: BodyForm, delivery: &Delivery, content: &Content, process: &Process) -> Bytes {
    let payload = content.payload.get();
    if form == BodyForm::Raw {
        return Bytes::copy_from_slice(payload.as_bytes());
    }
    // No id, type name or time holds a character that JSON would escape.
    let (id, name, timestamp) = (delivery.event, &content.event_type, process.show(delivery.event.time()));
    let test = if content.test { r#""test":true,"# } else { "" };
    let head = format!(r#"{{"id":"{id}","type":"{name}","timestamp":"{timestamp}",{test}"data":"#);
    [&head, payload, "}"].concat().into()
}

pub(super) fn build(
    endpoint: &Endpoint,
    Secrets { signing, credentials }: &Secrets,
    delivery: &Delivery,
    content: &Content,
    process: &Process,
    timeout: Duration,
) -> Result<Request> {
    let unusable = || Error::internal(format!("a header of {} cannot be sent", endpoint.id()));
    let (id, body, now) =
        (delivery.id().to_string(), body(endpoint.body, delivery, content, process), process.wall_time());
    let signature = signing.signers.sign(&id, now, &body);
    let signature_name = match &endpoint.signature_header {
        Some(name) => HeaderName::try_from(name).map_err(|_| unusable())?,
        None => HeaderName::from_static(endpoint.scheme.header()),
    };

    let mut headers = HeaderMap::with_capacity(8 + credentials.headers.0.len());
    credentials.headers.add_to(
        &mut headers,
        &delivery.event_type,
        delivery.event,
        delivery.attempt_count + 1,
    );
    // An endpoint that was stored before the name was reserved may have a custom header of that name.
    headers.remove(TEST_HEADER);
    if content.test {
        headers.insert(TEST_HEADER, HeaderValue::from_static("true"));
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ID_HEADER, id.try_into().map_err(|_| unusable())?);
    headers.insert(TIMESTAMP_HEADER, now.seconds().into());
    headers.insert(signature_name, signature.try_into().map_err(|_| unusable())?);
    Ok(Request { destination: Destination::Url(credentials.url(&endpoint.url)), headers, body, timeout })
}
