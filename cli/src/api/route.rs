//! Paths and queries under the deployment's address.

use std::fmt::Display;

use url::Url;

use crate::exit::{Exit, Failure};

#[derive(Clone, Debug, Default)]
pub struct Route {
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
}

impl Route {
    pub fn v1(collection: &str) -> Self {
        Self::default().join("v1").join(collection)
    }

    pub fn project(id: &str) -> Self {
        Self::v1("projects").join(id)
    }

    pub fn join(&self, segment: &str) -> Self {
        let mut route = self.clone();
        route.segments.push(segment.trim().to_owned());
        route
    }

    /// Adds a query parameter if there is a value.
    pub fn with(mut self, name: &'static str, value: Option<impl Display>) -> Self {
        self.query.extend(value.map(|value| (name, value.to_string())));
        self
    }

    /// `base` may have a path of its own, which is kept.
    pub fn under(&self, base: &Url) -> Result<Url, Failure> {
        // A URL drops these segments, which would aim the request at the parent of what was meant.
        if let Some(segment) =
            self.segments.iter().find(|segment| matches!(segment.as_str(), "" | "." | ".."))
        {
            return Err(Exit::Usage.because(format!("{segment:?} is not an id")));
        }
        let mut url = base.clone();
        url.path_segments_mut().expect("an http address has a path").pop_if_empty().extend(&self.segments);
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_kept_and_an_id_stays_one_segment() {
        let route =
            Route::project(" a/b?c ").join("events").with("tag", Some("x&y")).with("type", None::<&str>);
        for base in ["http://127.0.0.1/hooks", "http://127.0.0.1/hooks/"] {
            assert_eq!(
                route.under(&base.parse().unwrap()).unwrap().as_str(),
                "http://127.0.0.1/hooks/v1/projects/a%2Fb%3Fc/events?tag=x%26y"
            );
        }
    }

    #[test]
    fn an_id_cannot_climb_to_its_parent() {
        let base = "http://127.0.0.1".parse().unwrap();
        for id in ["", " ", ".", ".."] {
            assert!(Route::project("acme").join("endpoints").join(id).under(&base).is_err(), "{id:?}");
        }
    }
}
