//! The limits on a payload.

use serde_json::value::RawValue;

use crate::{Error, ErrorKind, Result, limits};

pub fn check_payload(field: &str, payload: &RawValue, most: usize) -> Result<()> {
    let text = payload.get().as_bytes();
    let too_large = |what: String| Err(Error::new(ErrorKind::TooLarge, what).at(field));
    if text.len() > most {
        return too_large(format!("{} bytes; send at most {most}, or a link to the data", text.len()));
    }
    if is_nested_deeper(text, limits::PAYLOAD_DEPTH) {
        return too_large(format!("nested too deep; use at most {} levels", limits::PAYLOAD_DEPTH));
    }
    Ok(())
}

/// `json` is known to be valid.
fn is_nested_deeper(json: &[u8], most: usize) -> bool {
    // This count settles nearly every payload. Summing in bytes lets it take a whole vector at a step.
    let openers = |chunk: &[u8]| chunk.iter().map(|byte| u8::from(matches!(byte, b'[' | b'{'))).sum::<u8>();
    if json.chunks(128).map(|chunk| usize::from(openers(chunk))).sum::<usize>() <= most {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) if depth == most => return true,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn depth_ignores_brackets_and_escapes_in_strings(text in r#"[\[\]{}"\\a]{0,12}"#, depth in 1usize..6) {
            let nested = (0..depth).fold(Value::from(text.as_str()), |inner, level| {
                if level % 2 == 0 { json!([text, inner]) } else { json!({ &text: inner }) }
            });
            let json = nested.to_string();
            prop_assert!(is_nested_deeper(json.as_bytes(), depth - 1));
            prop_assert!(!is_nested_deeper(json.as_bytes(), depth));
        }
    }
}
