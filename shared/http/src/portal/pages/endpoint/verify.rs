//! Code that verifies this endpoint's deliveries. The two `verify` files are links to the example receivers'.

use hookspan_core::service::Read;
use hookspan_model::Scheme;
use maud::html;

use super::{VERIFY, frame};
use crate::portal::failure::Reply;
use crate::portal::view::layout::{Tab, tabs};
use crate::portal::view::parts::{card, code_block, copy_button, fact, panel};
use crate::portal::view::words;
use crate::portal::visit::{Visit, endpoint_path};

const NODE: Tab = ("Node", "");
const PYTHON: Tab = ("Python", "?language=python");
const RUST: Tab = ("Rust", "?language=rust");

/// A file's name and text.
type Snippet = (&'static str, &'static str);

macro_rules! snippets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../snippets/", $name)))),*] };
}

/// The files, and what they need.
fn snippets(language: Tab, scheme: Scheme) -> (&'static [Snippet], &'static str) {
    match (language, scheme) {
        (RUST, _) => (
            snippets!("webhook.rs"),
            "It needs the http crate, and hookspan-signature from Hookspan's source.",
        ),
        (PYTHON, Scheme::StandardEd25519) => {
            (snippets!("webhook_ed25519.py"), "It needs Python 3.10 or later, and the cryptography package.")
        }
        (PYTHON, _) => {
            (snippets!("webhook.py", "verify.py"), "Copy both files. They need only Python 3.10 or later.")
        }
        (_, Scheme::StandardEd25519) => (snippets!("webhook_ed25519.mjs"), "It needs only Node 26 or later."),
        (_, _) => {
            (snippets!("webhook.mjs", "verify.mjs"), "Copy both files. They need only Node 26 or later.")
        }
    }
}

/// The files are real code, written for the default scheme. No header's name can hold `"` or `\`.
fn fitted(code: &str, scheme: Scheme, header: &str) -> String {
    let fit = |line: &str| match line.split_once(" = \"") {
        Some((name, rest)) if name.contains("SCHEME") => {
            format!("{name} = \"{}", rest.replace("standard", scheme.name()))
        }
        Some((name, rest)) if name.contains("HEADER") => {
            format!("{name} = \"{}", rest.replace("webhook-signature", header))
        }
        _ => line.to_owned(),
    };
    code.split_inclusive('\n').map(fit).collect()
}

pub async fn show(visit: Visit<Read>) -> Reply {
    let endpoint = visit.endpoint().await?;
    let (scheme, path) = (endpoint.scheme, format!("{}/verify", endpoint_path(&endpoint)));
    let header = endpoint.signature_header.as_deref().unwrap_or(scheme.header());
    let language = match visit.query.get("language") {
        "python" => PYTHON,
        "rust" => RUST,
        _ => NODE,
    };
    let (files, needs) = snippets(language, scheme);
    let (form, signed, key) = match scheme {
        Scheme::Standard => {
            ("v1,BASE64", "id.timestamp.body", "HMAC-SHA256, with the secret after whsec_, base64-decoded")
        }
        Scheme::TimestampBody => {
            ("t=TIMESTAMP,v1=HEX", "timestamp.body", "HMAC-SHA256, with the whole secret as UTF-8")
        }
        Scheme::TimestampIdBody => {
            ("t=TIMESTAMP,v1=HEX", "timestamp.id.body", "HMAC-SHA256, with the whole secret as UTF-8")
        }
        Scheme::StandardEd25519 => {
            ("v1a,BASE64", "id.timestamp.body", "Ed25519, with the key after whpk_, base64-decoded")
        }
    };
    let content = html! {
        (card("How its deliveries are signed", html! {
            dl.facts {
                (fact("Scheme", words::scheme(scheme)))
                (fact("Header", html! {
                    code { (header) ": " (form) } " " span.dim { "(several signatures during a rotation)" }
                }))
                (fact("Signed content", html! { code { (signed) } }))
                (fact("Algorithm", key))
                (fact("Deduplicate on", html! {
                    @if scheme.signs_id() {
                        "The " code { "webhook-id" } " header, which is the same on every retry"
                    } @else {
                        "An id in the body, since this scheme does not sign " code { "webhook-id" }
                    }
                }))
            }
        }))
        (panel("Code for this endpoint", tabs("Language", &path, &[NODE, PYTHON, RUST], language), html! {
            .padded {
                p.dim {
                    (needs)
                        " Pass the body as it arrived, before any parsing, and answer 401 if it is refused."
                }
                @for (name, code) in files {
                    figure.file {
                        figcaption { code { (name) } (copy_button(name, name)) }
                        (code_block(name, fitted(code, scheme, header)))
                    }
                }
            }
        }))
    };
    frame(&visit, &endpoint, VERIFY, content).in_project(&visit)
}

#[cfg(test)]
#[path = "../../snippets/webhook.rs"]
mod rust_snippet;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_settings_of_a_snippet_are_fitted() {
        for language in [NODE, PYTHON, RUST] {
            let (files, _) = snippets(language, Scheme::TimestampBody);
            let fit = |(_, code): &Snippet| fitted(code, Scheme::TimestampBody, "Standard-Sig");
            let first = fit(&files[0]);
            let changed: Vec<_> = first.lines().filter(|line| !files[0].1.contains(line)).collect();
            assert!(
                matches!(changed[..], [scheme, header]
                if scheme.contains(r#""timestamp-body""#) && header.contains(r#""Standard-Sig""#)),
                "{changed:?}"
            );
            assert!(files[1..].iter().all(|file| fit(file) == file.1));
        }
    }

    #[test]
    fn the_rust_snippet_accepts_only_what_was_signed() {
        let secret = "whsec_KoYglv1mEH1lXZSodWBfFLgngzPYDvXRbU7Y2aUFU7w=";
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        let signer = hookspan_signature::Signer::new(Scheme::Standard, secret).unwrap();
        let signature = hookspan_signature::sign([&signer], "dlv_1", now, b"{}");
        let headers = [
            ("webhook-id", "dlv_1"),
            ("webhook-timestamp", &now.to_string()),
            ("webhook-signature", &signature),
        ];
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        assert!(rust_snippet::check_webhook(secret, &headers, b"{}").is_ok());
        assert!(rust_snippet::check_webhook(secret, &headers, b"{ }").is_err());
    }
}
