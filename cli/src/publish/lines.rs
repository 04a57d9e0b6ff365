//! Turns JSON Lines into elements of a batch, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use hookspan_api::{BatchEvent, Code, Refusal, limits};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::input;

/// The largest payload, and room for the other fields.
const LINE_BYTES: usize = limits::PAYLOAD_BYTES + 64 * 1024;
const BUFFER_BYTES: usize = 128 * 1024;

/// What the flags give to a line that does not say.
#[derive(Default)]
pub struct Defaults {
    pub project: Option<String>,
    pub event_type: Option<String>,
    pub tags: Vec<String>,
    pub deliver_at: Option<Timestamp>,
    /// Every event gets an idempotency key, because any request may be sent twice.
    pub key_prefix: String,
}

#[derive(Debug)]
pub struct Line {
    /// From 1, as an editor counts.
    pub number: u64,
    /// How many bytes of the input end with this line.
    pub end: u64,
    /// The batch element's JSON, or why the line is none.
    pub event: Result<Box<RawValue>, Refusal>,
}

/// A `BatchEvent` whose project and type may be left to the flags.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Event {
    #[serde(default, deserialize_with = "not_null")]
    project: Option<String>,
    #[serde(rename = "type", default, deserialize_with = "not_null")]
    event_type: Option<String>,
    payload: Box<RawValue>,
    idempotency_key: Option<String>,
    tags: Option<Vec<String>>,
    deliver_at: Option<Timestamp>,
}

/// A null is what `jq` writes for a field that its input lacked. Filling in the default would send the event
/// to another customer.
fn not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    String::deserialize(deserializer).map(Some)
}

pub struct Lines<R> {
    reader: BufReader<R>,
    defaults: Defaults,
    text: Vec<u8>,
    number: u64,
    /// Counts only lines that hold something, so that blank ones do not change the keys made from it.
    ordinal: u64,
    end: u64,
}

impl<R: Read> Lines<R> {
    pub fn new(reader: R, defaults: Defaults) -> Self {
        let reader = BufReader::with_capacity(BUFFER_BYTES, reader);
        Self { reader, defaults, text: Vec::new(), number: 0, ordinal: 0, end: 0 }
    }

    /// The lines that can be had after waiting for input at most once, or `None` at the end. So a file is read
    /// in large steps, and a slow producer's line is not kept waiting for the next.
    pub fn ready(&mut self) -> io::Result<Option<Vec<Line>>> {
        let mut lines = Vec::new();
        loop {
            self.text.clear();
            let length = self.reader.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut self.text)?;
            if length == 0 {
                return Ok(None);
            }
            let is_cut = length == LINE_BYTES && !self.text.ends_with(b"\n");
            self.end += (length + if is_cut { self.reader.skip_until(b'\n')? } else { 0 }) as u64;
            self.number += 1;
            lines.extend(self.event(is_cut).map(|event| Line { number: self.number, end: self.end, event }));
            if !self.reader.buffer().contains(&b'\n') {
                return Ok(Some(lines));
            }
        }
    }

    /// `None` for a blank line.
    fn event(&mut self, is_cut: bool) -> Option<Result<Box<RawValue>, Refusal>> {
        let text = str::from_utf8(&self.text).map(input::trim);
        if text == Ok("") && !is_cut {
            return None;
        }
        self.ordinal += 1;
        Some(match text {
            _ if is_cut => Err(Refusal::new(Code::TooLarge, "too long: a payload is at most 1 MiB")),
            Ok(text) => self.defaults.complete(text, self.ordinal),
            Err(_) => Err(Refusal::new(Code::MalformedJson, "not UTF-8; save the file in that encoding")),
        })
    }
}

impl Defaults {
    fn complete(&self, text: &str, ordinal: u64) -> Result<Box<RawValue>, Refusal> {
        if !text.starts_with('{') {
            return Err(Refusal::new(Code::MalformedJson, format!("not a JSON object; {ONE_A_LINE}")));
        }
        let event: Event = serde_json::from_str(text).map_err(|error| unparsed(text, &error))?;
        let missing = |detail| Refusal::new(Code::InvalidRequest, detail);
        let project = event.project.or_else(|| self.project.clone());
        let event_type = event.event_type.or_else(|| self.event_type.clone());
        Ok(hookspan_model::json::to_raw(&BatchEvent {
            project: project.ok_or_else(|| missing("no `project`; add one, or give --project"))?,
            event_type: event_type.ok_or_else(|| missing("no `type`; add one, or give a TYPE"))?,
            payload: event.payload,
            idempotency_key: event.idempotency_key.or_else(|| Some(format!("{}:{ordinal}", self.key_prefix))),
            tags: event.tags.or_else(|| input::if_any(self.tags.clone())),
            deliver_at: event.deliver_at.or(self.deliver_at),
        }))
    }
}

const ONE_A_LINE: &str = "write each event whole on a line of its own, as `jq -c` does";

fn unparsed(text: &str, error: &serde_json::Error) -> Refusal {
    // The parser saw this line alone, so its own line number is always 1.
    let message = error.to_string().replace(" at line 1 column ", " at column ");
    if error.is_data() {
        // Tracking the path costs time, so only a line that has failed is read that way.
        let traced =
            serde_path_to_error::deserialize::<_, Event>(&mut serde_json::Deserializer::from_str(text));
        let field = traced
            .err()
            .filter(|error| error.path().iter().len() > 0 && !message.starts_with("unknown field"))
            .map(|error| format!("`{}`: ", error.path()));
        Refusal::new(Code::InvalidRequest, field.unwrap_or_default() + &message)
    } else if error.is_eof() || message.starts_with("trailing characters") {
        Refusal::new(Code::MalformedJson, format!("{message}; {ONE_A_LINE}, and end lines with LF or CRLF"))
    } else {
        Refusal::new(Code::MalformedJson, format!("not JSON: {message}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Vec<(u64, Result<String, String>)> {
        let defaults = Defaults {
            project: Some("acme".into()),
            event_type: Some("paid".into()),
            key_prefix: "run".into(),
            ..Defaults::default()
        };
        let mut lines = Lines::new(input::decoded(bytes), defaults);
        let all = std::iter::from_fn(|| lines.ready().unwrap()).flatten();
        all.map(|line| (line.number, line.event.map(|json| json.get().to_owned()).map_err(|bad| bad.detail)))
            .collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "{\"payload\":{\"z\": 1.10,\"é\":1e999}}\n{\"type\":\"sent\",\"payload\":null,\"idempotency_key\":\"k\"}\n";
        let expected = [
            r#"{"project":"acme","type":"paid","payload":{"z": 1.10,"é":1e999},"idempotency_key":"run:1"}"#,
            r#"{"project":"acme","type":"sent","payload":null,"idempotency_key":"k"}"#,
        ];
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved: [Vec<u8>; 7] = [
            clean.into(),
            clean.trim_end().into(),
            clean.replace('\n', "\r\n").into(),
            format!("\u{feff}{clean}").into(),
            clean.replace("\n{", "\n\u{feff}{").into(),
            format!("\n \t\r\n{}", clean.replace('\n', "  \n\n")).into(),
            utf16,
        ];
        for bytes in saved {
            let events: Vec<_> = read(&bytes).into_iter().map(|(_, event)| event.unwrap()).collect();
            assert_eq!(events, expected, "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn a_bad_line_is_named_and_costs_no_other() {
        let long = format!("{{\"payload\":\"{}\"}}", "x".repeat(3 * LINE_BYTES));
        let bad: [(&[u8], &str); 10] = [
            (b"{\"payload\":\"\xe9\"}", "not UTF-8"),
            (b"[\"acme\",\"paid\",1]", "not a JSON object"),
            (b"{\"payload\":", "on a line of its own"),
            (b"{\"payload\":1}\r{\"payload\":2}", "LF or CRLF"),
            (b"{\"payload\":1,\"tag\":\"a\"}", "unknown field `tag`"),
            (b"{\"type\":\"paid\"}", "missing field `payload`"),
            (b"{\"payload\":1,\"project\":null}", "`project`: invalid type: null"),
            (b"{\"payload\":1,\"idempotency_key\":7}", "`idempotency_key`: invalid type: integer"),
            (b"{\"payload\":1,\"deliver_at\":\"soon\"}", "`deliver_at`: "),
            (long.as_bytes(), "at most 1 MiB"),
        ];
        for (line, cause) in bad {
            let lines = read(&[b"\n", line, b"\n{\"payload\":1}"].concat());
            let [(2, Err(detail)), (3, Ok(next))] = lines.as_slice() else { panic!("{cause}: {lines:?}") };
            assert!(detail.contains(cause), "{detail}");
            assert!(next.contains("run:2"), "{next}");
        }
    }
}
