//! An endpoint's credentials: its URL's query, and the values of its custom headers.

use serde::{Deserialize, Serialize};
use url::Url;

use super::Headers;
use crate::error::{Error, Result};

/// What is shown in place of a credential.
pub const MASK: &str = "[hidden]";

/// An unknown field is refused, because a request must not leave without a credential that a later release added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Credentials {
    pub query: Option<String>,
    pub headers: Headers,
}

impl Credentials {
    pub fn of(url: &Url, headers: &Headers) -> Self {
        Self { query: query_of(url).map(str::to_owned), headers: headers.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.query.is_none() && self.headers.0.is_empty()
    }

    /// The real URL, from the one on the endpoint's record.
    pub fn url(&self, masked: &Url) -> Url {
        let mut url = masked.clone();
        if let Some(query) = &self.query {
            url.set_query(Some(query));
        }
        url
    }
}

fn query_of(url: &Url) -> Option<&str> {
    url.query().filter(|query| !query.is_empty())
}

/// The whole query is masked, since a token can stand where a parameter's name would.
pub fn masked_url(url: &Url) -> Url {
    let mut masked = url.clone();
    if query_of(url).is_some() {
        masked.set_query(Some(MASK));
    }
    masked
}

/// A client that sends back what a `read` key was shown must not replace a credential with its mask.
pub fn refuse_masks(url: Option<&Url>, headers: Option<&Headers>) -> Result<()> {
    let mend = |field| format!("is the mask {MASK}; give the real value, or leave {field} out to keep it");
    let mut pairs = url.iter().flat_map(|url| url.query_pairs());
    if pairs.any(|(name, value)| name.contains(MASK) || value.contains(MASK)) {
        return Err(Error::invalid("url", format!("its query {}", mend("url"))));
    }
    match headers.iter().flat_map(|headers| &headers.0).find(|(_, value)| value.contains(MASK)) {
        Some((name, _)) => Err(Error::invalid("headers", format!("the value of {name} {}", mend("headers")))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_comes_back_from_its_mask_byte_for_byte() {
        for query in ["", "?", "?dG9rZW4=", "?a=%2f+b&a=%ff&&c", "?q=it's é", "??"] {
            let url = Url::parse(&format!("https://a.example/hook{query}")).unwrap();
            let masked = masked_url(&url);
            assert_eq!(masked.query() == Some(MASK), query.len() > 1);
            assert_eq!(Credentials::of(&url, &Headers::default()).url(&masked), url);
        }
    }
}
