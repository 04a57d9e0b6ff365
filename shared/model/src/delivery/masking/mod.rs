//! Keeping credentials out of a delivery's attempts. Receivers often quote the request in an error.

mod echoes;
mod unescape;

use url::Url;

use self::echoes::Echoes;
use super::{Attempt, Delivery};
use crate::endpoint::{Credentials, MASK, masked_url};

impl Attempt {
    /// Masks the query of its URL, and what its response and error quote of that query and of the headers.
    /// `number` counts the row's attempts from 1.
    pub fn mask(&mut self, credentials: &Credentials, row: &Delivery, number: u32) {
        if self.response.is_some() || self.error.is_some() {
            let headers = credentials.headers.expanded(&row.event_type, row.event, number);
            let queries = [self.url.split_once('?').map(|(_, query)| query), credentials.query.as_deref()];
            let echoes = Echoes::of(queries.into_iter().flatten(), headers.map(|(_, value)| value));
            for text in self.response.iter_mut().chain(&mut self.error) {
                *text = echoes.masked(text);
            }
        }
        self.mask_url();
    }

    pub fn mask_url(&mut self) {
        if self.url.contains('?') {
            self.url = Url::parse(&self.url).map_or_else(|_| MASK.to_owned(), |url| masked_url(&url).into());
        }
    }

    /// A response that an earlier release stored may quote a header that the endpoint no longer has, so no
    /// search can show it to be clean.
    pub fn hide_unmasked_response(&mut self) {
        if let Some(response) = self.response.as_mut().filter(|_| !self.masked) {
            *response = MASK.to_owned();
        }
    }
}

impl Delivery {
    /// For a row that an earlier release wrote. `None` if its attempts hold no credential that is known.
    pub fn without_credentials(&self, credentials: &Credentials) -> Option<Self> {
        let (mut row, dropped) = (self.clone(), self.attempt_count - self.attempts.len() as u32);
        for (place, attempt) in (1..).zip(&mut row.attempts).filter(|(_, attempt)| !attempt.masked) {
            // Of a long history, the first attempt and the latest ones are kept.
            attempt.mask(credentials, self, if place == 1 { 1 } else { place + dropped });
        }
        (row != *self).then_some(row)
    }
}
