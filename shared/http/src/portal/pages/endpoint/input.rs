//! An endpoint as a form's text, and back. The engine judges the values.

use std::collections::BTreeSet;

use hookspan_api::{EndpointFields, EndpointView, EventType, Filter, Headers, NewEndpoint};
use hookspan_model::{Error, Result, Scheme, json};

use crate::portal::form::Form;

/// The name of the boxes to tick. What has no box is typed into `event_types`.
pub const TICKED: &str = "ticked";

/// The pattern that stands for a type and its siblings, such as `payment.*`.
pub fn family(name: &str) -> Option<String> {
    name.split_once('.').map(|(first, _)| format!("{first}.*"))
}

pub fn filter_text(filter: &Filter) -> String {
    let lines = filter.0.iter().map(|(pointer, wanted)| format!("  {}: {wanted}", json::to_string(pointer)));
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() { String::new() } else { format!("{{\n{}\n}}", lines.join(",\n")) }
}

pub fn of(endpoint: &EndpointView, catalogue: &[EventType]) -> Form {
    let boxes: BTreeSet<_> = catalogue
        .iter()
        .flat_map(|known| [Some(known.name.clone()), family(&known.name)])
        .flatten()
        .collect();
    let (ticked, typed): (Vec<_>, Vec<_>) =
        endpoint.event_types.iter().flatten().cloned().partition(|pattern| boxes.contains(pattern));
    let headers: Vec<_> = endpoint.headers.0.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    ticked
        .iter()
        .fold(Form::default(), |form, pattern| form.and(TICKED, pattern))
        .with("url", &endpoint.url)
        .with("description", endpoint.description.as_deref().unwrap_or_default())
        .with("event_types", typed.join(", "))
        .with("scheme", endpoint.scheme.name())
        .with("signature_header", endpoint.signature_header.as_deref().unwrap_or_default())
        .with("body", endpoint.body.name())
        .with("headers", headers.join("\n"))
        .with("filter", filter_text(&endpoint.filter))
        .with("rate_limit", endpoint.rate_limit.map(|rate| rate.to_string()).unwrap_or_default())
        .with("on_client_error", endpoint.on_client_error.name())
}

pub fn new_endpoint(form: &Form) -> Result<NewEndpoint> {
    let fields = fields(form)?;
    Ok(NewEndpoint {
        url: form.get("url").to_owned(),
        id: form.given("id"),
        secret: form.given("secret"),
        description: fields.description,
        event_types: fields.event_types,
        scheme: fields.scheme,
        signature_header: fields.signature_header,
        body: fields.body,
        headers: fields.headers,
        filter: fields.filter,
        rate_limit: fields.rate_limit,
        on_client_error: fields.on_client_error,
        ..Default::default()
    })
}

/// The URL and the subscriptions are left out if they are as they were. The engine would check them again,
/// and a name that stopped resolving, or a type that was withdrawn, would then block every other change.
pub fn changes(form: &Form, endpoint: &EndpointView) -> Result<EndpointFields> {
    let mut fields = fields(form)?;
    fields.url.take_if(|url| *url == endpoint.url);
    let set = |patterns: &Option<Vec<String>>| patterns.iter().flatten().cloned().collect::<BTreeSet<_>>();
    fields.event_types.take_if(|patterns| set(patterns) == set(&endpoint.event_types));
    Ok(fields)
}

fn fields(form: &Form) -> Result<EndpointFields> {
    let scheme: Option<Scheme> = form.word("scheme")?;
    let typed = form.get("event_types").split(|letter: char| letter == ',' || letter.is_whitespace());
    let patterns: Vec<_> =
        form.all(TICKED).chain(typed).filter(|one| !one.is_empty()).map(str::to_owned).collect();
    let rate = form.given("rate_limit").map(|rate| rate.parse()).transpose();
    Ok(EndpointFields {
        url: Some(form.get("url").to_owned()),
        description: Some(form.given("description")),
        event_types: Some(Some(patterns).filter(|patterns| !patterns.is_empty())),
        scheme,
        // The page hides this field under the schemes that do not have it, but it is still sent.
        signature_header: Some(
            form.given("signature_header").filter(|_| !scheme.is_some_and(Scheme::is_standard)),
        ),
        body: form.word("body")?,
        headers: Some(Some(headers(form.get("headers"))?)),
        filter: Some(form.given("filter").as_deref().map(filter).transpose()?),
        rate_limit: Some(
            rate.map_err(|_| Error::invalid("rate_limit", "write a number, such as 10 or 0.5"))?,
        ),
        on_client_error: form.word("on_client_error")?,
        ..Default::default()
    })
}

fn headers(text: &str) -> Result<Headers> {
    let mut headers = Headers::default();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let refusal = |mend| Error::invalid("headers", format!("line {number} {mend}"));
        let (name, value) =
            line.split_once(':').ok_or_else(|| refusal("has no colon; write it as Name: value"))?;
        if headers.0.insert(name.trim().to_owned(), value.to_owned()).is_some() {
            return Err(refusal("repeats a header; keep one"));
        }
    }
    Ok(headers)
}

fn filter(text: &str) -> Result<Filter> {
    serde_json::from_str(text).map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column().max(1));
        Error::invalid(
            "filter",
            format!(r#"this is not a JSON object (see {place}); write it like {{"/currency": "EUR"}}"#),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_split_at_its_first_colon() {
        let read = headers("A: http://x\n\n b :2").unwrap().0;
        assert_eq!(Vec::from_iter(read), [("A".into(), " http://x".into()), ("b".into(), "2".into())]);
    }

    #[test]
    fn a_bad_header_line_is_named_by_its_number_alone() {
        for (text, reason) in
            [("A: 1\n\nBearer hush", "line 3 has no colon"), ("A: 1\nA : hush", "line 2 repeats")]
        {
            let detail = headers(text).err().unwrap().to_string();
            assert!(detail.contains(reason) && !detail.contains("hush"), "{detail}");
        }
    }

    #[test]
    fn a_filter_comes_back_with_its_numbers_as_they_were() {
        let text = "{\n  \"/a\\\"b\": [1.10, \"x\"],\n  \"/n\": 12345678901234567890123\n}";
        assert_eq!(filter_text(&filter(text).unwrap()), text);
    }
}
