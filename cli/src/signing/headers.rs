//! A request's headers as people capture them: from `sign`, a log, `curl -v` or a raw request.

use std::collections::BTreeMap;

use hookspan_signature::{ID_HEADER, Scheme, TIMESTAMP_HEADER};
use reqwest::header::HeaderMap;

use crate::exit::{Exit, Failure};
use crate::input;

pub fn parse(text: &str) -> Result<HeaderMap, Failure> {
    let text = input::trim(text);
    let lines: Vec<String> = if text.starts_with('{') {
        let object: BTreeMap<String, serde_json::Value> = serde_json::from_str(text)
            .map_err(|error| Exit::Usage.because(format!("the headers are not a JSON object: {error}")))?;
        let line = |(name, value): (String, serde_json::Value)| {
            // Some frameworks give every header as a list.
            let value = value.get(0).unwrap_or(&value);
            format!("{name}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        object.into_iter().map(line).collect()
    } else {
        text.split(['\r', '\n'])
            .map(|line| input::trim(line).trim_start_matches(['>', '<']).to_owned())
            .collect()
    };

    let mut headers = HeaderMap::new();
    // A capture has other lines too, such as the request's first. A header that is lost is reported as missing.
    for (name, value) in lines.iter().filter_map(|line| input::header(line).ok()) {
        let is_signed = [ID_HEADER, TIMESTAMP_HEADER].contains(&name.as_str())
            || Scheme::ALL.iter().any(|scheme| name == scheme.header());
        let earlier =
            headers.try_insert(&name, value.clone()).map_err(|_| Exit::Usage.because("too many headers"))?;
        if is_signed && earlier.is_some_and(|earlier| earlier != value) {
            return Err(
                Exit::Usage.because(format!("{name} has two values; give the headers of one request"))
            );
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_capture_gives_the_same_headers() {
        for text in [
            "webhook-id: a\nwebhook-timestamp: 12\n",
            "\u{feff}POST /hooks HTTP/1.1\r\nWebhook-Id:a \r\n\r\nWEBHOOK-TIMESTAMP :\t12",
            "> webhook-id: a\r> webhook-timestamp: 12\r>",
            r#"{"Webhook-Id": ["a"], "webhook-timestamp": 12}"#,
        ] {
            let headers = parse(text).unwrap();
            assert_eq!(headers.len(), 2, "{text:?}");
            assert_eq!([&headers[ID_HEADER], &headers[TIMESTAMP_HEADER]], ["a", "12"], "{text:?}");
        }
    }

    #[test]
    fn two_requests_are_not_mixed() {
        assert!(parse("webhook-id: a\nwebhook-id: b").is_err());
    }
}
