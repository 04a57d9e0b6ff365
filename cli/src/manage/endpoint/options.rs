//! The flags that describe an endpoint.

use std::collections::BTreeMap;

use hookspan_signature::Scheme;

use crate::api::Fields;
use crate::input;

pub const CLEARABLE: &[&str] =
    &["description", "event-types", "signature-header", "headers", "filter", "rate-limit"];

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
    #[arg(long, ignore_case = true, value_parser = input::one_of(&["envelope", "raw"]))]
    body: Option<String>,
    /// A header to send; repeat for more. Values may hold {event_type}, {event_id} and {attempt}
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Send only payloads that match, such as '{"/currency":["EUR","GBP"]}', or @FILE
    #[arg(long, value_name = "JSON")]
    filter: Option<String>,
    /// At most this many requests a second
    #[arg(long, value_name = "N", value_parser = rate)]
    rate_limit: Option<serde_json::Number>,
    /// What follows a 4xx answer other than 408, 410 and 429
    #[arg(long, value_name = "ACTION", ignore_case = true)]
    #[arg(value_parser = input::one_of(&["retry", "dead_letter"]))]
    on_client_error: Option<String>,
    /// Deliver, hold deliveries, or make none
    #[arg(long, ignore_case = true, value_parser = input::one_of(&["active", "paused", "disabled"]))]
    state: Option<String>,
}

fn rate(text: &str) -> Result<serde_json::Number, &'static str> {
    input::trim(text).parse().map_err(|_| "write a number like 10 or 0.5")
}

impl Options {
    pub fn fields(self) -> anyhow::Result<Fields> {
        let mut headers = BTreeMap::new();
        for header in &self.headers {
            let (name, value) = input::header(header)?;
            let earlier =
                headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned());
            if earlier.is_some() {
                return Err(crate::exit::Exit::Usage
                    .because(format!("the header {name} is given twice"))
                    .into());
            }
        }
        Ok(Fields::new()
            .maybe("description", self.description)
            .list("event_types", &self.event_types)
            .maybe("scheme", self.scheme.map(Scheme::name))
            .maybe("signature_header", self.signature_header)
            .maybe("body", self.body)
            .maybe("headers", (!headers.is_empty()).then_some(headers))
            .maybe("filter", self.filter.map(|filter| input::json("filter", &filter)).transpose()?)
            .maybe("rate_limit", self.rate_limit)
            .maybe("on_client_error", self.on_client_error)
            .maybe("state", self.state))
    }
}
