//! Reading a list to its end.

use serde::de::DeserializeOwned;

use super::{Call, Error};
use crate::{Page, Paging, limits};

/// A list, read a page at a time. It starts at the query's `cursor`, and the query's `limit` is the size of a
/// page: the largest there is, unless it is given.
#[must_use = "a list is read only by `next` or `rest`"]
pub struct Pages<T> {
    call: Call<Page<T>>,
    paging: Paging,
    wanted: usize,
    ended: bool,
}

impl<T> Pages<T> {
    /// `call` has the list's filters, but neither a limit nor a cursor.
    pub(super) fn new(call: Call<Page<T>>, paging: Paging) -> Self {
        Self { call, paging, wanted: usize::MAX, ended: false }
    }

    /// Stops after this many items.
    pub fn at_most(self, wanted: usize) -> Self {
        Self { wanted, ..self }
    }

    /// Reads each item as a type of your own, or as a `Box<RawValue>` to have its very bytes.
    pub fn read_as<U>(self) -> Pages<U> {
        Pages { call: self.call.read_as(), paging: self.paging, wanted: self.wanted, ended: self.ended }
    }

    /// Whether the list may go on past what has been read.
    pub fn has_more(&self) -> bool {
        !self.ended
    }

    /// The `cursor` with which a later query goes on from here.
    pub fn cursor(&self) -> Option<&str> {
        self.paging.cursor.as_deref()
    }
}

impl<T: DeserializeOwned + 'static> Pages<T> {
    /// The next page, or `None` at the end. A page may be short or empty and still not be the last.
    pub async fn next(&mut self) -> Result<Option<Vec<T>>, Error> {
        if self.ended || self.wanted == 0 {
            return Ok(None);
        }
        let limit = Some(self.wanted.min(self.paging.limit.unwrap_or(limits::PAGE)));
        let page = self.call.again().query(&Paging { limit, ..self.paging.clone() }).await?;
        if page.next_cursor.is_some() && page.next_cursor == self.paging.cursor {
            return Err(Error::Inconsistent("the list's cursor does not move"));
        }
        self.ended = page.next_cursor.is_none();
        self.paging.cursor = page.next_cursor;
        self.wanted = self.wanted.saturating_sub(page.data.len());
        Ok(Some(page.data))
    }

    /// All the items that have not been read yet.
    pub async fn rest(&mut self) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while let Some(page) = self.next().await? {
            items.extend(page);
        }
        Ok(items)
    }
}
