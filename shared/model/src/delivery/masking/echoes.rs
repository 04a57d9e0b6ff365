//! Finding the credentials of a request in the text of its response.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use memchr::memmem;

use super::unescape::{Escaping, Reading};
use crate::endpoint::MASK;
use crate::limits::RESPONSE_KEPT;

/// A shorter value, such as `1`, is no secret, and masking it would shred the text.
const SHORTEST: usize = 4;

/// A value this long is not found by chance. A shorter one is masked only where it is a whole word.
const DISTINCTIVE: usize = 8;

const COMMON_WORDS: [&str; 6] = ["true", "false", "null", "none", "hidden", MASK];

/// How many escapings may lie on top of each other, as they do when an HTML page quotes JSON.
const LAYERS: usize = 2;

/// The values to look for, each in the form that `folded` gives.
pub(super) struct Echoes(BTreeSet<Vec<u8>>);

impl Echoes {
    pub fn of<'a>(queries: impl Iterator<Item = &'a str>, headers: impl Iterator<Item = String>) -> Self {
        let mut echoes = Self(BTreeSet::new());
        queries.for_each(|query| echoes.add_query(query));
        headers.for_each(|value| echoes.add_header(&value));
        echoes
    }

    fn add_query(&mut self, query: &str) {
        let values = query.split('&').map(|pair| match pair.split_once('=') {
            Some((_, value)) if !value.trim_matches('=').is_empty() => value,
            // A token may stand alone, and end in base64's padding.
            _ => pair.trim_end_matches('='),
        });
        for value in values.chain([query]) {
            self.add(value.as_bytes());
            if let Some(decoded) = Reading::of(value).unescaped(Escaping::Percent) {
                self.add(&decoded.bytes);
            }
        }
    }

    fn add_header(&mut self, value: &str) {
        self.add(value.as_bytes());
        // Many servers read a header's bytes as Latin-1.
        self.add(value.bytes().map(char::from).collect::<String>().as_bytes());
        // The values in a cookie, or in a list such as `Token key="…", user="…"`.
        for (_, part) in value.split([';', ',']).filter_map(|pair| pair.split_once('=')) {
            self.add(part.trim_matches([' ', '"']).as_bytes());
        }
        let Some((scheme, token)) = value.split_once(' ') else { return };
        self.add(token.trim().as_bytes());
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(login) = BASE64_STANDARD.decode(token.trim())
        {
            self.add(&login);
            login.splitn(2, |byte| *byte == b':').for_each(|part| self.add(part));
        }
    }

    fn add(&mut self, value: &[u8]) {
        let value = folded(value);
        if value.len() >= SHORTEST && !COMMON_WORDS.iter().any(|word| word.as_bytes() == value) {
            self.0.insert(value);
        }
    }

    /// The text with a mask in place of each value, and no longer than a response that is kept.
    pub fn masked(&self, text: &str) -> String {
        if self.0.is_empty() {
            return text.to_owned();
        }
        let mut found: Vec<_> = readings(text).iter().flat_map(|reading| self.find(reading, text)).collect();
        found.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for range in found {
            let start = text.floor_char_boundary(range.start);
            if start >= done {
                masked.extend([&text[done..start], MASK]);
            }
            done = done.max(text.ceil_char_boundary(range.end));
        }
        masked.push_str(&text[done..]);
        masked.truncate(masked.floor_char_boundary(RESPONSE_KEPT));
        masked
    }

    /// Where the values that show in `reading` are in `text`.
    fn find(&self, reading: &Reading, text: &str) -> Vec<Range<usize>> {
        let (bytes, mut found) = (folded(&reading.bytes), Vec::new());
        let is_letter =
            |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphanumeric);
        // A response is cut at its limit, or wherever a slow receiver had got to.
        let shortest_stump = if text.len() + char::MAX_LEN_UTF8 > RESPONSE_KEPT { 1 } else { DISTINCTIVE };
        for value in &self.0 {
            for start in memmem::find_iter(&bytes, value) {
                let end = start + value.len();
                if value.len() >= DISTINCTIVE || !(is_letter(start.checked_sub(1)) || is_letter(Some(end))) {
                    found.push(reading.starts[start]..reading.starts[end]);
                }
            }
            let stump = (shortest_stump..value.len()).rfind(|length| bytes.ends_with(&value[..*length]));
            found.extend(stump.map(|length| reading.starts[bytes.len() - length]..text.len()));
        }
        found
    }
}

/// The text as it is, and with each run of escapings undone.
fn readings(text: &str) -> Vec<Reading> {
    // A cut in the middle of a character leaves a replacement character.
    let mut all = vec![Reading::of(text.trim_end_matches(char::REPLACEMENT_CHARACTER))];
    let mut layer_start = 0;
    for _ in 0..LAYERS {
        let unescaped =
            all[layer_start..].iter().flat_map(|one| Escaping::ALL.map(|kind| one.unescaped(kind)));
        let layer: Vec<_> = unescaped.flatten().collect();
        layer_start = all.len();
        all.extend(layer);
    }
    all
}

/// Receivers may change a value's case, and forms write a space as `+`.
fn folded(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| if *byte == b'+' { b' ' } else { byte.to_ascii_lowercase() }).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn masked(query: &str, header: &str, text: &str) -> String {
        Echoes::of([query].into_iter(), [header.to_owned()].into_iter()).masked(text)
    }

    const TOKEN: &str = r#"k/9+"é&<x>='z😀"#;
    const SPELLINGS: [&str; 6] = [
        TOKEN,
        r#"k\/9+\"\u00e9\u0026\u003Cx>='z\ud83d\ude00"#,
        "k&#x2F;9+&quot;&#233;&amp;&lt;x&gt;&#61;&apos;z😀",
        "k%2f9%2B%22%C3%A9%26%3Cx%3E%3D%27z%F0%9F%98%80",
        r"k/9+\&quot;\u00e9&amp;&lt;x&gt;=&#39;z😀",
        r#"K/9 "é&<X>='Z😀"#,
    ];

    #[test]
    fn a_token_is_masked_however_it_is_spelt() {
        for spelling in SPELLINGS {
            let text = format!("bad {spelling}, in Bearer {spelling}!");
            assert_eq!(
                masked("", &format!("Bearer {TOKEN}"), &text),
                "bad [hidden], in [hidden]!",
                "{spelling}"
            );
        }
    }

    #[test]
    fn a_token_is_masked_wherever_the_limit_cuts_it() {
        for spelling in SPELLINGS {
            for kept in 1..spelling.len() {
                let filler = ".".repeat(RESPONSE_KEPT - kept);
                let text = filler.clone() + &String::from_utf8_lossy(&spelling.as_bytes()[..kept]);
                let masked = masked("", TOKEN, &text[..text.floor_char_boundary(RESPONSE_KEPT)]);
                assert!(MASK.starts_with(&masked[filler.len()..]), "{spelling} cut at {kept}");
            }
        }
    }

    #[test]
    fn the_parts_of_a_value_are_masked_alone() {
        assert_eq!(
            masked("v=1&sig=a%2Fb-c-d-e", "", "no a/b-c-d-e at /?v=1&sig=a%2Fb-c-d-e"),
            "no [hidden] at /?[hidden]"
        );
        assert_eq!(masked("dG9rZW4tMQ==", "", "no dG9rZW4tMQ."), "no [hidden].");
        assert_eq!(masked("", "Basic YW5uOmh1bnRlcjI=", "ann gave hunter2"), "ann gave [hidden]");
        assert_eq!(masked("", "a=1; session=0123456789", "0123456789 expired"), "[hidden] expired");
    }

    #[test]
    fn tiny_values_leave_the_text_whole() {
        let text = r#"{"ok":true,"line":1,"why":"the product is not in v2"}"#;
        assert_eq!(masked("debug=true&page=1&env=prod", "v2", text), text);
        assert_eq!(masked("pin=4821", "", "pin 4821, order 148210"), "pin [hidden], order 148210");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_surroundings_keep_a_value_from_being_masked(
            before in r"[%&#;\\u0-9é ]{0,20}",
            value in r"[g-t][%&#;\\u0-9é]{8,20}",
            after in r"[%&#;\\u0-9é ]{0,20}",
        ) {
            let text = [before, value.clone(), after].concat();
            prop_assert!(!masked(&value, &value, &text).contains(&value));
        }
    }
}
