//! What a caller may set on an endpoint, and the checks on it.

use serde::Deserialize;
use url::Url;
use utoipa::ToSchema;

use super::credentials::refuse_masks;
use super::{BodyForm, Endpoint, EndpointState, Filter, Headers, OnClientError, headers};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::json::present;
use crate::project::Snapshot;
use crate::{Scheme, limits, text};

/// Declares the fields that creating and changing share.
macro_rules! with_shared_fields {
    ($(#[$meta:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Default, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($own)*
            #[serde(default, deserialize_with = "present")]
            pub description: Option<Option<String>>,
            /// Names, or patterns such as `payment.*`. Null means all.
            #[serde(default, deserialize_with = "present")]
            pub event_types: Option<Option<Vec<String>>>,
            pub scheme: Option<Scheme>,
            /// Renames `X-Signature`, under the two `timestamp` schemes.
            #[serde(default, deserialize_with = "present")]
            pub signature_header: Option<Option<String>>,
            pub body: Option<BodyForm>,
            #[serde(default, deserialize_with = "present")]
            pub headers: Option<Option<Headers>>,
            #[serde(default, deserialize_with = "present")]
            pub filter: Option<Option<Filter>>,
            /// Requests a second.
            #[serde(default, deserialize_with = "present")]
            #[schema(minimum = 0.001, maximum = 100_000)]
            pub rate_limit: Option<Option<f64>>,
            pub on_client_error: Option<OnClientError>,
            pub state: Option<EndpointState>,
            /// With `state: disabled`.
            pub disabled_reason: Option<String>,
        }
    };
}

with_shared_fields! {
    pub struct NewEndpoint {
        pub url: String,
        #[schema(pattern = "^[A-Za-z0-9_.-]{1,128}$")]
        pub id: Option<String>,
        /// To import one. It is used verbatim under the two `timestamp` schemes.
        pub secret: Option<String>,
    }
}

with_shared_fields! {
    /// A field that is absent is kept; null clears it.
    pub struct EndpointFields {
        pub url: Option<String>,
    }
}

impl From<NewEndpoint> for EndpointFields {
    fn from(new: NewEndpoint) -> Self {
        Self {
            url: Some(new.url),
            description: new.description,
            event_types: new.event_types,
            scheme: new.scheme,
            signature_header: new.signature_header,
            body: new.body,
            headers: new.headers,
            filter: new.filter,
            rate_limit: new.rate_limit,
            on_client_error: new.on_client_error,
            state: new.state,
            disabled_reason: new.disabled_reason,
        }
    }
}

/// Fields that have passed the checks which need the network or the table.
pub(super) struct Vetted {
    pub url: Option<Url>,
    pub headers: Option<Headers>,
    pub fields: EndpointFields,
}

impl Engine {
    pub(super) async fn vet(&self, project: &Snapshot, mut fields: EndpointFields) -> Result<Vetted> {
        let url = fields.url.as_deref().map(parse_url).transpose()?;
        let headers = fields.headers.take().map(|given| given.unwrap_or_default().checked()).transpose()?;
        refuse_masks(url.as_ref(), headers.as_ref())?;
        if let Some(url) = &url {
            let refusal = |why| Error::new(Code::UrlNotAllowed, format!("url: {why}"));
            self.ports.sender.vet(url).await.map_err(refusal)?;
        }
        if let Some(Some(patterns)) = &mut fields.event_types {
            *patterns = self.subscriptions(project, patterns).await?;
        }
        Ok(Vetted { url, headers, fields })
    }
}

fn parse_url(text: &str) -> Result<Url> {
    let too_long = || Error::invalid("url", format!("use at most {} bytes", limits::URL_BYTES));
    let text = Some(text.trim()).filter(|text| text.len() <= limits::URL_BYTES).ok_or_else(too_long)?;
    let mut url = Url::parse(text).map_err(|error| {
        Error::new(Code::UrlNotAllowed, format!("url: {error}; write it like https://example.com/webhooks"))
    })?;
    url.set_fragment(None);
    Some(url).filter(|url| url.as_str().len() <= limits::URL_BYTES).ok_or_else(too_long)
}

impl Vetted {
    /// Sets all but the URL and the headers. Those hold credentials, so the caller sets them first.
    pub fn apply(&self, endpoint: &mut Endpoint) -> Result<()> {
        let fields = &self.fields;
        if let Some(description) = &fields.description {
            endpoint.description = text::note("description", description.as_deref())?;
        }
        if let Some(event_types) = &fields.event_types {
            endpoint.event_types = event_types.clone();
        }
        if let Some(name) = &fields.signature_header {
            let name = name.as_deref().map(|name| headers::check_name("signature_header", name));
            endpoint.signature_header = name.transpose()?.map(str::to_owned);
        }
        if let Some(filter) = &fields.filter {
            endpoint.filter = filter.as_ref().map(Filter::checked).transpose()?.unwrap_or_default();
        }
        if let Some(rate) = fields.rate_limit {
            if rate.is_some_and(|rate| !(0.001..=limits::RATE_LIMIT).contains(&rate)) {
                let mend =
                    format!("use 0.001 to {} requests a second, or null for no limit", limits::RATE_LIMIT);
                return Err(Error::invalid("rate_limit", mend));
            }
            endpoint.rate_limit = rate;
        }
        endpoint.scheme = fields.scheme.unwrap_or(endpoint.scheme);
        endpoint.body = fields.body.unwrap_or(endpoint.body);
        endpoint.on_client_error = fields.on_client_error.unwrap_or(endpoint.on_client_error);
        self.apply_state(endpoint)?;
        check_signature_header(endpoint)
    }

    fn apply_state(&self, endpoint: &mut Endpoint) -> Result<()> {
        endpoint.state = self.fields.state.unwrap_or(endpoint.state);
        let reason = text::note("disabled_reason", self.fields.disabled_reason.as_deref())?;
        endpoint.disabled_reason = match (endpoint.state, reason) {
            (EndpointState::Disabled, reason) => {
                reason.or(endpoint.disabled_reason.take()).or_else(|| Some("disabled on request".into()))
            }
            (_, None) => None,
            (_, Some(_)) => {
                return Err(Error::invalid("disabled_reason", "remove it, or set state to disabled"));
            }
        };
        Ok(())
    }
}

fn check_signature_header(endpoint: &Endpoint) -> Result<()> {
    if endpoint.scheme.is_standard() && endpoint.signature_header.is_some() {
        let mend = format!("the scheme {} always uses webhook-signature; set it to null", endpoint.scheme);
        return Err(Error::invalid("signature_header", mend));
    }
    let name = endpoint.signature_header.as_deref().unwrap_or(endpoint.scheme.header());
    if endpoint.headers.has(name) {
        return Err(Error::invalid("headers", format!("{name} carries the signature; use another header")));
    }
    Ok(())
}
