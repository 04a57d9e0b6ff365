//! Filling the pages of a list, and the cursors between them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use futures::{Stream, TryStreamExt};
use hookspan_api::{Page, Paging};
use hookspan_model::{Error, Result, limits};

const CURSOR_FORMAT: &str = "1:";
const CURSOR_BYTES: usize = 512;

/// How many stored items one page may pass over. It keeps a page quick however little matches.
const SCAN_BUDGET: usize = 3000;

/// One step through a list's source.
pub struct Step<T> {
    /// What a cursor must hold to go on after this step.
    pub position: String,
    /// Empty if a filter left it out.
    pub found: Option<T>,
    /// How many stored items were read for it.
    pub cost: usize,
}

/// A page that was asked for.
pub struct Pager {
    limit: usize,
    /// Where the page before ended.
    pub after: Option<String>,
}

fn wrong_cursor() -> Error {
    Error::invalid("cursor", "pass a next_cursor of this same list, unchanged")
}

impl Pager {
    pub fn new(paging: &Paging) -> Result<Self> {
        let cursor = paging.cursor.as_deref().map(str::trim).filter(|cursor| !cursor.is_empty());
        let after = cursor.map(|cursor| decode(cursor).ok_or_else(wrong_cursor)).transpose()?;
        match paging.limit.unwrap_or(50) {
            limit @ 1..=limits::PAGE => Ok(Self { limit, after }),
            _ => Err(Error::invalid("limit", format!("use 1 to {}", limits::PAGE))),
        }
    }

    /// `after`, in a list whose positions are not just names.
    pub fn position<T>(&self, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        self.after.as_deref().map(|position| parse(position).ok_or_else(wrong_cursor)).transpose()
    }

    /// How many items to fetch at once for a page that is found through an index.
    pub fn read_ahead(&self) -> usize {
        (self.limit + 1).min(17)
    }

    /// Looks one past the limit, so that a list's last page has no cursor.
    pub async fn fill<T>(&self, source: impl Stream<Item = Result<Step<T>>>) -> Result<Page<T>> {
        let mut source = std::pin::pin!(source);
        let (mut data, mut spent, mut position) = (Vec::new(), 0, String::new());
        while let Some(step) = source.try_next().await? {
            if spent >= SCAN_BUDGET || (data.len() == self.limit && step.found.is_some()) {
                return Ok(Page { data, next_cursor: Some(cursor(&position)) });
            }
            data.extend(step.found);
            spent += step.cost;
            position = step.position;
        }
        Ok(Page { data, next_cursor: None })
    }
}

/// What so many bytes in a reply count as. Large items end a page early, so that a function can return it.
pub fn cost_of_bytes(bytes: usize) -> usize {
    bytes / 512
}

pub fn cursor(position: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("{CURSOR_FORMAT}{position}"))
}

fn decode(cursor: &str) -> Option<String> {
    let bytes =
        BASE64_URL_SAFE_NO_PAD.decode(Some(cursor).filter(|cursor| cursor.len() <= CURSOR_BYTES)?).ok()?;
    let position = std::str::from_utf8(&bytes).ok()?.strip_prefix(CURSOR_FORMAT)?;
    (!position.is_empty() && position.bytes().all(|byte| (b' '..b'~').contains(&byte)))
        .then(|| position.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cursor_gives_its_position_back(position in "[ -}]{1,300}") {
            prop_assert_eq!(decode(&cursor(&position)), Some(position));
        }

        #[test]
        fn any_other_text_is_refused_or_is_a_cursor(text in ".{0,600}") {
            if let Some(position) = decode(&text) {
                prop_assert_eq!(cursor(&position), text);
            }
        }
    }
}
