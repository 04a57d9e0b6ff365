//! The flags that describe an endpoint.

use std::collections::BTreeMap;

use hookspan_api::{
    BodyForm, EndpointFields, EndpointState, Filter, Headers, NewEndpoint, OnClientError, Scheme,
};

use crate::exit::Exit;
use crate::input;
use crate::manage::{clear_field, require_change};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Clearable {
    Description,
    EventTypes,
    SignatureHeader,
    Headers,
    Filter,
    RateLimit,
}

#[derive(clap::Args)]
pub struct Options {
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Names or patterns such as 'payment.*', parted by commas. A new endpoint with none gets every type
    #[arg(short = 't', long, alias = "event-type", value_name = "TYPES", value_delimiter = ',')]
    #[arg(value_parser = input::word)]
    event_types: Vec<String>,
    /// How deliveries are signed
    #[arg(long, ignore_case = true, value_parser = input::scheme())]
    scheme: Option<Scheme>,
    /// Another name for X-Signature, under the two timestamp schemes
    #[arg(long, value_name = "NAME", value_parser = input::word)]
    signature_header: Option<String>,
    /// Send the payload in an envelope with the event's id, type and time, or alone
    #[arg(long, ignore_case = true, value_parser = input::one_of(BodyForm::ALL, BodyForm::name))]
    body: Option<BodyForm>,
    /// A header to send; repeat for more. Values may hold {event_type}, {event_id} and {attempt}
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Send only payloads that match, such as '{"/currency":["EUR","GBP"]}', or @FILE
    #[arg(long, value_name = "JSON")]
    filter: Option<String>,
    /// At most this many requests a second
    #[arg(long, value_name = "N", value_parser = rate)]
    rate_limit: Option<f64>,
    /// What follows a 4xx answer other than 408, 410 and 429
    #[arg(long, value_name = "ACTION", ignore_case = true)]
    #[arg(value_parser = input::one_of(OnClientError::ALL, OnClientError::name))]
    on_client_error: Option<OnClientError>,
    /// Deliver, hold deliveries, or make none
    #[arg(long, ignore_case = true, value_parser = input::one_of(EndpointState::ALL, EndpointState::name))]
    state: Option<EndpointState>,
}

/// Read as JSON, which has no infinity and no NaN. Those would be sent as null, and clear the limit.
fn rate(text: &str) -> Result<f64, &'static str> {
    serde_json::from_str(input::trim(text)).map_err(|_| "write a number like 10 or 0.5")
}

fn filter(argument: &str) -> anyhow::Result<Option<Filter>> {
    serde_json::from_str(input::json("filter", argument)?.get()).map_err(|_| {
        Exit::Usage
            .because("the filter is not a JSON object")
            .hint("write it like '{\"/currency\":\"EUR\"}'")
            .into()
    })
}

impl Options {
    /// The request that changes an endpoint to these options.
    pub fn changes(self, url: Option<String>, clear: Vec<Clearable>) -> anyhow::Result<EndpointFields> {
        let mut fields = EndpointFields { url, ..self.new_endpoint()?.into() };
        for flag in clear {
            match flag {
                Clearable::Description => clear_field(&mut fields.description, flag)?,
                Clearable::EventTypes => clear_field(&mut fields.event_types, flag)?,
                Clearable::SignatureHeader => clear_field(&mut fields.signature_header, flag)?,
                Clearable::Headers => clear_field(&mut fields.headers, flag)?,
                Clearable::Filter => clear_field(&mut fields.filter, flag)?,
                Clearable::RateLimit => clear_field(&mut fields.rate_limit, flag)?,
            }
        }
        require_change(&fields)?;
        Ok(fields)
    }

    /// An endpoint with these options, and with no URL yet.
    pub fn new_endpoint(self) -> anyhow::Result<NewEndpoint> {
        let mut headers = BTreeMap::new();
        for header in &self.headers {
            let (name, value) = input::header(header)?;
            let earlier =
                headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned());
            if earlier.is_some() {
                return Err(Exit::Usage.because(format!("the header {name} is given twice")).into());
            }
        }
        Ok(NewEndpoint {
            description: self.description.map(Some),
            event_types: input::if_any(self.event_types).map(Some),
            scheme: self.scheme,
            signature_header: self.signature_header.map(Some),
            body: self.body,
            headers: (!headers.is_empty()).then_some(Some(Headers(headers))),
            filter: self.filter.as_deref().map(filter).transpose()?,
            rate_limit: self.rate_limit.map(Some),
            on_client_error: self.on_client_error,
            state: self.state,
            ..Default::default()
        })
    }
}
