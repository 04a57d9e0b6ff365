//! Checks a request and, if it fails, finds the nearest one that would have passed.

use std::time::{Duration, SystemTime};

use hookspan_signature::{Scheme, Verifier, VerifyError};
use reqwest::header::HeaderMap;

use super::respell::{self, Guess};
use crate::exit::{Exit, Failure};
use crate::input;
use crate::json::Fields;
use crate::output::span_of_time;

pub const STALE: &str = "timestamp";
/// Bounds the work that a stranger's request can cause.
const MOST_SIGNATURE_HEADERS: usize = 3;

/// A verifier that can say why.
pub struct Check {
    verifier: Verifier,
    scheme: Scheme,
    header: String,
    secrets: Vec<String>,
}

#[derive(Debug)]
pub struct Rejection {
    /// Stable words for scripts.
    pub causes: Vec<&'static str>,
    pub detail: String,
}

/// The position of the secret that matched.
pub type Verdict = Result<usize, Rejection>;
type Finding = (&'static str, String);

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub fn verdict_fields(fields: Fields, verdict: &Verdict) -> Fields {
    let fields = fields.set("verified", verdict.is_ok());
    match verdict {
        Ok(_) => fields,
        Err(rejection) => fields.set("causes", &rejection.causes).set("detail", &rejection.detail),
    }
}

impl Check {
    pub fn new(scheme: Scheme, secrets: Vec<String>, header: Option<&str>) -> Result<Self, Failure> {
        let header = header.unwrap_or(scheme.header()).to_lowercase();
        let verifier =
            Verifier::new(scheme, &secrets).map_err(|error| Exit::Usage.because(error.to_string()))?;
        Ok(Self { verifier: verifier.with_header(&header), scheme, header, secrets })
    }

    pub fn with_tolerance(self, tolerance: Duration) -> Self {
        Self { verifier: self.verifier.with_tolerance(tolerance), ..self }
    }

    pub fn has_several(&self) -> bool {
        self.secrets.len() > 1
    }

    pub fn verify(&self, headers: &HeaderMap, body: &[u8], now: u64) -> Verdict {
        let error = match self.verifier.verify_at(self.verifier.headers(headers), body, now) {
            Ok(verified) => return Ok(verified.secret),
            Err(error) => error,
        };
        let findings = match error {
            VerifyError::TooOld { seconds, tolerance } => vec![stale(seconds, "old", tolerance)],
            VerifyError::TooNew { seconds, tolerance } => {
                vec![stale(seconds, "ahead of this clock", tolerance)]
            }
            _ => self.nearest(headers, body).unwrap_or_else(|| vec![unexplained(&error, body)]),
        };
        let (causes, details): (_, Vec<_>) = findings.into_iter().unzip();
        Err(Rejection { causes, detail: details.join("; and ") })
    }

    /// What would have to be different for the signature to match.
    fn nearest(&self, headers: &HeaderMap, body: &[u8]) -> Option<Vec<Finding>> {
        let readings = self.readings(headers);
        if readings.is_empty() {
            return None;
        }
        let matching = |body: &[u8]| {
            let passes = |verifier: &Verifier| verifier.verify(headers, body).is_ok();
            readings.iter().find(|(verifier, _)| passes(verifier)).map(|(_, findings)| findings.clone())
        };
        matching(body).or_else(|| {
            respell::guesses(body).into_iter().find_map(|Guess { cause, detail, body }| {
                let detail = format!("{detail}, so verify the bytes just as they arrived");
                Some([matching(&body)?, vec![(cause, detail)]].concat())
            })
        })
    }

    /// Each way to read the request's signature, with how it differs from the one that was asked for.
    fn readings(&self, headers: &HeaderMap) -> Vec<(Verifier, Vec<Finding>)> {
        let holds_signature = |value: &str| ["v1,", "v1a,", "v1="].iter().any(|label| value.contains(label));
        let names = headers.iter().filter(|(_, value)| value.to_str().is_ok_and(holds_signature));
        let trimmed: Vec<_> = self.secrets.iter().map(|secret| input::trim(secret).to_owned()).collect();
        let mut readings = Vec::new();
        for (name, _) in names.take(MOST_SIGNATURE_HEADERS) {
            for (scheme, secrets) in
                Scheme::ALL.into_iter().flat_map(|scheme| [(scheme, &self.secrets), (scheme, &trimmed)])
            {
                let mut findings = Vec::new();
                if scheme != self.scheme {
                    let detail = format!(
                        "it is signed under the {scheme} scheme, not {}: add --scheme {scheme}",
                        self.scheme
                    );
                    findings.push(("scheme", detail));
                }
                if name != self.header.as_str() && name != scheme.header() {
                    findings.push((
                        "header",
                        format!("the signature is in {name}: add --signature-header {name}"),
                    ));
                }
                if *secrets != self.secrets {
                    findings.push(("secret", "the secret has stray spaces around it".to_owned()));
                }
                if let Ok(verifier) = Verifier::new(scheme, secrets) {
                    readings
                        .push((verifier.with_header(name.as_str()).with_tolerance(Duration::MAX), findings));
                }
            }
        }
        readings.retain(|(verifier, findings)| !findings.is_empty() || self.reads_as(verifier, headers));
        readings.sort_by_key(|(_, findings)| findings.len());
        readings
    }

    /// Whether `other` takes the signature from the same header.
    fn reads_as(&self, other: &Verifier, headers: &HeaderMap) -> bool {
        other.headers(headers).signature == self.verifier.headers(headers).signature
    }
}

fn stale(seconds: u64, which_way: &str, tolerance: u64) -> Finding {
    let [apart, allowed] = [seconds, tolerance].map(|seconds| span_of_time(Duration::from_secs(seconds)));
    let detail = format!(
        "the signature matches, but its timestamp is {apart} {which_way}, and receivers allow {allowed}: \
         the request was recorded earlier, or a clock is wrong"
    );
    (STALE, detail)
}

fn unexplained(error: &VerifyError, body: &[u8]) -> Finding {
    match error {
        VerifyError::Mismatch if body.is_empty() => {
            ("mismatch", "no signature matches, and the body is empty: was it read already?".to_owned())
        }
        VerifyError::Mismatch if respell::is_rewritten_envelope(body) => (
            respell::RESERIALISED,
            "no signature matches, and the body was re-serialised: Hookspan does not write an envelope this way. \
             Verify the bytes just as they arrived, before parsing them"
                .to_owned(),
        ),
        VerifyError::Mismatch => (
            "mismatch",
            "no signature matches under any scheme: the secret is another endpoint's or was rotated, \
             or the id, timestamp or body is not the one that was signed"
                .to_owned(),
        ),
        _ => ("header", error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use hookspan_signature::{Signer, sign};

    use super::*;
    use crate::signing::headers;

    const SECRET: &str = "whsec_KoYglv1mEH1lXZSodWBfFLgngzPYDvXRbU7Y2aUFU7w=";
    const TIME: u64 = 1_798_848_000;
    const BODY: &str = r#"{"id":"evt_1","type":"paid","timestamp":"2027-01-02T00:00:00Z","data":{"z":1.10,"to":"Zoë, \"Z\""}}"#;

    fn request(scheme: Scheme, header: &str, body: &str) -> HeaderMap {
        let signature = sign([&Signer::new(scheme, SECRET).unwrap()], "dlv_1", TIME, body.as_bytes());
        headers::parse(&format!("webhook-id: dlv_1\nwebhook-timestamp: {TIME}\n{header}: {signature}"))
            .unwrap()
    }

    fn causes(headers: &HeaderMap, body: &str, now: u64) -> Vec<&'static str> {
        let check = Check::new(Scheme::Standard, vec![SECRET.into()], None).unwrap();
        check
            .verify(headers, body.as_bytes(), now)
            .err()
            .map(|rejection| rejection.causes)
            .unwrap_or_default()
    }

    #[test]
    fn a_changed_body_is_explained_and_never_accepted() {
        let python_payload = BODY.replace(r#"{"z":1.10,"to":"Zoë"#, r#"{"z": 1.10, "to": "Zo\u00eb"#);
        let sorted = r#"{"data":{"to":"Zoë, \"Z\"","z":1.1},"id":"evt_1","timestamp":"2027-01-02T00:00:00Z","type":"paid"}"#;
        for (signed, received, cause) in [
            (BODY, format!("{BODY}\n"), "trailing_newline"),
            (BODY, format!("{BODY}\r\n"), "trailing_newline"),
            ("{}\n", "{}".into(), "trailing_newline"),
            (BODY, format!("\u{feff}{BODY}\r\n"), "encoding"),
            ("{\n}", "{\r\n}".into(), "line_ends"),
            (BODY, BODY.replace("\":", "\": ").replace('ë', "\\u00eb"), "reserialised"),
            (&python_payload, BODY.into(), "reserialised"),
            (BODY, sorted.into(), "reserialised"),
            ("[1,2]", "[\n  1,\n  2\n]\n".into(), "reserialised"),
            (BODY, BODY.replace("1.10", "9.10"), "mismatch"),
        ] {
            let headers = request(Scheme::Standard, "webhook-signature", signed);
            assert!(causes(&headers, signed, TIME).is_empty());
            assert_eq!(causes(&headers, &received, TIME), [cause], "{received}");
        }
    }

    #[test]
    fn the_time_the_scheme_and_the_header_are_explained() {
        let standard = request(Scheme::Standard, "webhook-signature", BODY);
        assert_eq!(causes(&standard, BODY, TIME + 301), [STALE]);
        assert_eq!(causes(&standard, BODY, TIME - 301), [STALE]);
        assert_eq!(causes(&request(Scheme::TimestampBody, "x-signature", BODY), BODY, TIME), ["scheme"]);
        assert_eq!(
            causes(&request(Scheme::TimestampIdBody, "acme-signature", BODY), &format!("{BODY}\n"), TIME),
            ["scheme", "header", "trailing_newline"]
        );
        assert_eq!(causes(&HeaderMap::new(), BODY, TIME), ["header"]);
    }
}
