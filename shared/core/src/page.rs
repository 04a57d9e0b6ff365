//! Pages of a list, and the cursors between them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use futures::{Stream, TryStreamExt};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Error, Result};
use crate::limits;

const CURSOR_FORMAT: &str = "1:";
const CURSOR_BYTES: usize = 512;

/// How many stored items one page may pass over. It keeps a page quick however little matches.
const SCAN_BUDGET: usize = 3000;

/// A page may be short or empty before the list ends: only a null cursor ends it.
#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// Declares a list's query: its filters, `limit` and `cursor`.
macro_rules! paged {
    ($(#[$meta:meta])* pub struct $name:ident { $($filters:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Deserialize, IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            $($filters)*
            #[param(minimum = 1, maximum = 250, default = 50)]
            pub limit: Option<usize>,
            /// The `next_cursor` of the page before.
            pub cursor: Option<String>,
        }

        impl $name {
            pub fn paging(&self) -> $crate::page::Paging {
                $crate::page::Paging { limit: self.limit, cursor: self.cursor.clone() }
            }
        }
    };
}
pub(crate) use paged;

paged! {
    pub struct Paging {}
}

/// One step through a list's source.
pub(crate) struct Seen<T> {
    /// What a cursor must hold to go on after this step.
    pub position: String,
    /// Empty if a filter left it out.
    pub found: Option<T>,
    /// How many stored items were read for it.
    pub cost: usize,
}

impl Paging {
    pub(crate) fn limit(&self) -> Result<usize> {
        match self.limit.unwrap_or(50) {
            limit @ 1..=limits::PAGE => Ok(limit),
            _ => Err(Error::invalid("limit", format!("use 1 to {}", limits::PAGE))),
        }
    }

    /// How many items to fetch at once for a page that is found through an index.
    pub(crate) fn read_ahead(&self) -> usize {
        self.limit().map_or(1, |limit| (limit + 1).min(17))
    }

    pub(crate) fn position<T>(&self, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(cursor) = self.cursor.as_deref().map(str::trim).filter(|cursor| !cursor.is_empty()) else {
            return Ok(None);
        };
        let position = decode(cursor).and_then(|position| parse(&position));
        position
            .map(Some)
            .ok_or_else(|| Error::invalid("cursor", "pass a next_cursor of this same list, unchanged"))
    }

    /// The position in a list that is sorted by name.
    pub(crate) fn after(&self) -> Result<Option<String>> {
        self.position(|position| Some(position.to_owned()))
    }

    /// Looks one past the limit, so that a list's last page has no cursor.
    pub(crate) async fn fill<T>(&self, source: impl Stream<Item = Result<Seen<T>>>) -> Result<Page<T>> {
        let limit = self.limit()?;
        let mut source = std::pin::pin!(source);
        let (mut data, mut spent, mut position) = (Vec::new(), 0, String::new());
        while let Some(seen) = source.try_next().await? {
            if spent >= SCAN_BUDGET || (data.len() == limit && seen.found.is_some()) {
                return Ok(Page { data, next_cursor: Some(cursor(&position)) });
            }
            data.extend(seen.found);
            spent += seen.cost;
            position = seen.position;
        }
        Ok(Page { data, next_cursor: None })
    }
}

pub(crate) fn cursor(position: &str) -> String {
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
