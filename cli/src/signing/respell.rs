//! Guesses at the bytes that were signed, from a body that was changed on its way.

use std::io;

use crate::input;
use crate::json::{Fields, Record};

/// One way in which a body may have changed, and what it was before if so.
pub struct Guess {
    pub cause: &'static str,
    pub detail: &'static str,
    pub body: Vec<u8>,
}

pub const RESERIALISED: &str = "reserialised";
const ENVELOPE: [&str; 4] = ["id", "type", "timestamp", "data"];

/// The smallest changes come first.
pub fn guesses(body: &[u8]) -> Vec<Guess> {
    let mut guesses = Vec::new();
    let mut guess = |cause, detail, before: &[u8]| {
        if before != body && guesses.iter().all(|guess: &Guess| guess.body != before) {
            guesses.push(Guess { cause, detail, body: before.to_vec() });
        }
    };
    let gained = "the body has gained a newline or spaces at its end, as `echo` and most editors add";
    let one_less = body.strip_suffix(b"\r\n").or(body.strip_suffix(b"\n")).unwrap_or(body);
    guess("trailing_newline", gained, one_less);
    guess("trailing_newline", gained, body.trim_ascii_end());
    let lost = "the body has lost the newline at its end, which `$(…)` and `curl -d` drop";
    guess("trailing_newline", lost, &[body, b"\n"].concat());

    let Ok(text) = io::read_to_string(input::decoded(body)) else { return guesses };
    if text.len() != body.len() {
        let saved = "the body was saved with a byte order mark, or as UTF-16";
        guess("encoding", saved, text.as_bytes());
        guess("encoding", saved, text.trim_end().as_bytes());
    }
    let line_ends = "the body's line ends were changed between LF and CRLF";
    let with_lf = text.replace("\r\n", "\n");
    guess("line_ends", line_ends, with_lf.as_bytes());
    guess("line_ends", line_ends, with_lf.trim_end().as_bytes());
    guess("line_ends", line_ends, with_lf.replace('\n', "\r\n").as_bytes());

    let rewritten = "the body was re-serialised: it is the same JSON, with other spacing, escapes or order";
    let envelope = envelope(&text);
    for style in Style::ALL {
        guess(RESERIALISED, rewritten, style.write(&text).as_bytes());
        if let Some(before) = envelope.as_ref().and_then(|envelope| wrap(envelope, Some(style))) {
            guess(RESERIALISED, rewritten, before.as_bytes());
        }
    }
    guesses
}

/// Whether the body has an envelope's fields, but not as Hookspan writes them.
pub fn is_rewritten_envelope(body: &[u8]) -> bool {
    let text = input::trim(str::from_utf8(body).unwrap_or_default());
    envelope(text).and_then(|envelope| wrap(&envelope, None)).is_some_and(|as_sent| as_sent != text)
}

fn envelope(text: &str) -> Option<Record> {
    let record: Record = serde_json::from_str(text).ok()?;
    let is_envelope =
        record.names().count() == ENVELOPE.len() && record.names().all(|name| ENVELOPE.contains(&name));
    is_envelope.then_some(record)
}

/// The envelope as Hookspan writes it, around a payload in its publisher's `style`.
fn wrap(envelope: &Record, style: Option<Style>) -> Option<String> {
    let fields = ENVELOPE.iter().fold(Fields::new(), |fields, name| fields.set(name, envelope.raw(name)));
    let Some(style) = style else { return Some(fields.json()) };
    let payload = serde_json::value::RawValue::from_string(style.write(envelope.raw("data").get())).ok()?;
    Some(fields.set("data", payload).json())
}

/// How a JSON library writes. Numbers and the order of keys are left as they are.
#[derive(Clone, Copy)]
struct Style {
    /// After each comma and colon, as Python puts it.
    space: &'static str,
    escapes: Escapes,
}

#[derive(Clone, Copy)]
enum Escapes {
    Kept,
    Fewest,
    AllButAscii,
}

impl Style {
    const ALL: [Self; 6] = [
        Self { space: "", escapes: Escapes::Kept },
        Self { space: "", escapes: Escapes::Fewest },
        Self { space: "", escapes: Escapes::AllButAscii },
        Self { space: " ", escapes: Escapes::Kept },
        Self { space: " ", escapes: Escapes::Fewest },
        Self { space: " ", escapes: Escapes::AllButAscii },
    ];

    fn write(self, json: &str) -> String {
        let (mut written, mut rest) = (String::new(), json);
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            match first {
                ' ' | '\t' | '\r' | '\n' => {}
                ',' | ':' => written.extend([&rest[..length], self.space]),
                '"' => {
                    let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                    let Some(Ok(value)) = strings.next() else { return json.to_owned() };
                    length = strings.byte_offset();
                    written += &self.escapes.write(&rest[..length], &value);
                }
                _ => written.push(first),
            }
            rest = &rest[length..];
        }
        written
    }
}

impl Escapes {
    fn write(self, literal: &str, value: &str) -> String {
        let ascii = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        match self {
            Self::Kept => literal.to_owned(),
            Self::Fewest => hookspan_model::json::to_string(&value),
            Self::AllButAscii => hookspan_model::json::to_string(&value).encode_utf16().map(ascii).collect(),
        }
    }
}
