//! The checks on what a caller may set on an endpoint.

use hookspan_api::EndpointFields;
use hookspan_model::endpoint::{Endpoint, Filter, Headers, check_header_name, refuse_masks};
use hookspan_model::project::Project;
use hookspan_model::words::EndpointState;
use hookspan_model::{Error, ErrorKind, Mend, Result, limits, text};
use url::Url;

use super::EndpointService;
use crate::ports::Destination;

/// Fields that have passed the checks which need the network or the table.
pub(super) struct Vetted {
    pub url: Option<Url>,
    pub headers: Option<Headers>,
    pub fields: EndpointFields,
}

impl EndpointService {
    pub(super) async fn vet(&self, project: &Project, mut fields: EndpointFields) -> Result<Vetted> {
        let url = fields.url.as_deref().map(parse_url).transpose()?;
        let headers = fields.headers.take().map(|given| given.unwrap_or_default().checked()).transpose()?;
        refuse_masks(url.as_ref(), headers.as_ref())?;
        if let Some(url) = url.clone() {
            self.sender.vet(&Destination::Url(url)).await.map_err(url_not_allowed)?;
        }
        if let Some(Some(patterns)) = &mut fields.event_types {
            *patterns = self.event_types.check_subscriptions(project, patterns).await?;
        }
        Ok(Vetted { url, headers, fields })
    }
}

fn url_not_allowed(cause: String) -> Error {
    Error::new(ErrorKind::UrlNotAllowed, cause).at("url")
}

fn parse_url(text: &str) -> Result<Url> {
    let too_long = || Error::invalid("url", format!("use at most {} bytes", limits::URL_BYTES));
    let text = Some(text.trim()).filter(|text| text.len() <= limits::URL_BYTES).ok_or_else(too_long)?;
    let malformed = |error| url_not_allowed(format!("{error}; write it like https://example.com/webhooks"));
    let mut url = Url::parse(text).map_err(malformed)?;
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
            let name = name.as_deref().map(|name| check_header_name("signature_header", name));
            endpoint.signature_header = name.transpose()?.map(str::to_owned);
        }
        if let Some(filter) = &fields.filter {
            endpoint.filter = filter.as_ref().map(Filter::checked).transpose()?.unwrap_or_default();
        }
        if let Some(rate) = fields.rate_limit {
            if rate.is_some_and(|rate| !limits::RATE_LIMIT.contains(&rate)) {
                return Err(Error::invalid("rate_limit", "out of range").with(Mend::ChooseRateLimit));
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
        let cause = format!("the scheme {} always uses webhook-signature; set it to null", endpoint.scheme);
        return Err(Error::invalid("signature_header", cause));
    }
    let name = endpoint.signature_header.as_deref().unwrap_or(endpoint.scheme.header());
    if endpoint.headers.has(name) {
        return Err(Error::invalid("headers", format!("{name} carries the signature; use another header")));
    }
    Ok(())
}
