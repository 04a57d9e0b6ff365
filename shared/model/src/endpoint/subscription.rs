//! Subscriptions: a name, or a pattern in which `*` stands for any text.

use crate::error::{Error, Result};
use crate::text::{self, quoted};

pub fn parse<'a>(field: &str, pattern: &'a str) -> Result<&'a str> {
    let pattern = pattern.trim();
    if !text::is_name(&pattern.replace('*', "_")) {
        let mend =
            format!("{} must be an event type's name, or a pattern such as payment.*", quoted(pattern));
        return Err(Error::invalid(field, mend));
    }
    Ok(pattern)
}

pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
    let after = |inner| middle.split('*').try_fold(inner, |left: &str, part| Some(left.split_once(part)?.1));
    inner.and_then(after).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match pattern.split_first() {
            None => name.is_empty(),
            Some((b'*', rest)) => (0..=name.len()).any(|taken| by_definition(rest, &name[taken..])),
            Some((byte, rest)) => name.first() == Some(byte) && by_definition(rest, &name[1..]),
        }
    }

    #[test]
    fn a_star_spans_dots_but_the_text_around_it_must_be_there() {
        assert!(matches("payment.*", "payment.card.settled"));
        assert!(!matches("payment.*", "payments.settled"));
        assert!(!matches("payment.*", "payment"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn matching_agrees_with_its_definition(pattern in "[ab.*]{0,7}", name in "[ab.]{0,8}") {
            prop_assert_eq!(matches(&pattern, &name), by_definition(pattern.as_bytes(), name.as_bytes()));
        }
    }
}
