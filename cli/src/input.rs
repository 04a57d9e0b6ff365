//! Values as people type them, and files as they save them.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hookspan_signature::Scheme;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::value::RawValue;
use url::Url;

use crate::exit::{Exit, Failure};
use crate::output::{dim, note};

/// Without the spaces and byte order marks that editors and terminals put around a value.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}')
}

pub fn word(text: &str) -> Result<String, String> {
    Some(trim(text).to_owned()).filter(|word| !word.is_empty()).ok_or_else(|| "it is empty".to_owned())
}

/// One of the API's words. With `ignore_case` on the flag, in any letter case.
pub fn one_of<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + FromStr<Err: std::error::Error + Send + Sync> + Send + Sync,
{
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(|word| word.parse::<T>())
}

pub fn scheme() -> impl TypedValueParser<Value = Scheme> {
    one_of(&Scheme::ALL, Scheme::name)
}

/// `None` for a repeatable flag that was not given, so that the request leaves its field out.
pub fn if_any<T>(values: Vec<T>) -> Option<Vec<T>> {
    (!values.is_empty()).then_some(values)
}

/// A duration that is too long to count becomes the longest, which the API refuses while naming its limit.
pub fn seconds(duration: Duration) -> u32 {
    duration.as_secs().try_into().unwrap_or(u32::MAX)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&trim(text).to_lowercase())
        .map_err(|_| "write a duration with its unit, like 500ms, 30s, 15m, 2h or 7d".to_owned())
}

/// A time, or how long ago it was.
pub fn past(text: &str) -> Result<Timestamp, String> {
    time(trim(text).trim_end_matches(" ago"), |span| Timestamp::now().checked_sub(span))
}

/// A time, or how long from now it is.
pub fn future(text: &str) -> Result<Timestamp, String> {
    time(trim(text), |span| Timestamp::now().checked_add(span))
}

fn time(
    text: &str,
    from_now: impl Fn(Duration) -> Result<Timestamp, jiff::Error>,
) -> Result<Timestamp, String> {
    // A date's parser also takes a time of day with no offset, and would drop it.
    let date = text.parse::<Date>().ok().filter(|_| text.len() == "2027-01-02".len());
    let midnight = date.and_then(|date| TimeZone::UTC.to_timestamp(date.into()).ok());
    midnight.or_else(|| text.parse().ok()).or_else(|| from_now(duration(text).ok()?).ok()).ok_or_else(|| {
        "write a duration like 2h, a date in UTC like 2027-01-02, \
         or a time with its offset like 2027-01-02T15:04:05Z"
            .to_owned()
    })
}

pub fn unix_seconds(text: &str) -> Result<u64, String> {
    let seconds = trim(text).parse().ok().or_else(|| Some(trim(text).parse::<Timestamp>().ok()?.as_second()));
    let seconds = seconds.filter(|&seconds| Timestamp::from_second(seconds).is_ok());
    seconds.and_then(|seconds| seconds.try_into().ok()).ok_or_else(|| {
        "write Unix seconds (not milliseconds) like 1798848000, or a time like 2027-01-02T00:00:00Z"
            .to_owned()
    })
}

pub fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(trim(text)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "write an address that starts with http:// or https://".to_owned())
}

/// `Name: value`. The error never quotes the text, which may hold a credential.
pub fn header(text: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    let header = text
        .split_once(':')
        .and_then(|(name, value)| Some((trim(name).parse().ok()?, HeaderValue::try_from(trim(value)).ok()?)));
    header.ok_or_else(|| Exit::Usage.because("write a header as 'Name: value'"))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn unreadable(path: &Path, error: io::Error) -> Failure {
    let name = if is_stdin(path) { "standard input".into() } else { path.to_string_lossy() };
    Exit::Usage.because(format!("cannot read {name}: {error}"))
}

/// A file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>, Failure> {
    if !is_stdin(path) {
        return Ok(Box::new(File::open(path).map_err(|error| unreadable(path, error))?));
    }
    if io::stdin().is_terminal() {
        note!(dim("Reading standard input; end it with Ctrl-D."));
    }
    Ok(Box::new(io::stdin()))
}

/// As UTF-8 with no byte order mark. Bytes that are not UTF-8 pass through, to be refused and not replaced.
pub fn decoded(reader: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    io::read_to_string(decoded(open(path)?)).map_err(|error| unreadable(path, error))
}

/// JSON given in place, as `@FILE`, or as `-` for standard input.
pub fn json(what: &str, argument: &str) -> Result<Box<RawValue>, Failure> {
    let path = argument.strip_prefix('@').or((argument == "-").then_some(argument));
    let text = path.map_or_else(|| Ok(argument.to_owned()), |path| read_text(Path::new(path)))?;
    RawValue::from_string(trim(&text).to_owned()).map_err(|error| {
        let failure = Exit::Usage.because(format!("the {what} is not JSON: {error}"));
        match path {
            Some(_) => failure,
            None => {
                failure.hint("quote it for the shell, like '{\"amount\":\"12.50\"}', or name a file as @FILE")
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_each_spelling() {
        let midnight: Timestamp = "2027-01-02T00:00:00Z".parse().unwrap();
        for text in ["2027-01-02", " 2027-01-02t00:00:00z ", "2027-01-02 01:00:00+01:00"] {
            assert_eq!(past(text), Ok(midnight), "{text}");
        }
        let minutes_ahead =
            |time: Timestamp| (time.as_second() - Timestamp::now().as_second() + 7230) / 60 - 120;
        assert_eq!(minutes_ahead(past("2H ago").unwrap()), -120);
        assert_eq!(minutes_ahead(future("10m").unwrap()), 10);
    }

    #[test]
    fn an_ambiguous_time_is_refused() {
        for text in ["2027-01-02T15:00:00", "01/02/2027", "15", ""] {
            assert!(past(text).is_err(), "{text}");
        }
        assert!(unix_seconds("1798848000000").is_err());
        assert_eq!(unix_seconds("2027-01-02T00:00:00Z"), Ok(1_798_848_000));
    }

    #[test]
    fn json_keeps_its_spelling() {
        assert_eq!(json("payload", "\u{feff} { \"z\": 1.10 }\r\n").unwrap().get(), "{ \"z\": 1.10 }");
        assert!(json("payload", "{z:1}").is_err());
    }
}
