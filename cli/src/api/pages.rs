//! Reading a list to its end.

use hookspan_core::limits;

use super::{Client, Record, Route};

pub struct Pages<'a> {
    client: &'a Client,
    route: Route,
    cursor: Option<String>,
    wanted: usize,
    ended: bool,
}

impl Client {
    /// The list at `route`, up to `most` records of it.
    pub fn pages(&self, route: Route, most: usize) -> Pages<'_> {
        Pages { client: self, route, cursor: None, wanted: most, ended: false }
    }
}

impl Pages<'_> {
    /// A page may be short or empty and still not be the last: only a null cursor ends a list.
    pub async fn next(&mut self) -> anyhow::Result<Option<Vec<Record>>> {
        if self.ended || self.wanted == 0 {
            return Ok(None);
        }
        let limit = self.wanted.min(limits::PAGE);
        let route = self.route.clone().with("limit", Some(limit)).with("cursor", self.cursor.as_ref());
        let page = self.client.get(&route).await?;
        let cursor: Option<String> = page.get("next_cursor")?;
        anyhow::ensure!(cursor.is_none() || cursor != self.cursor, "the list's cursor does not move");
        self.ended = cursor.is_none();
        self.cursor = cursor;
        let records: Vec<Record> = page.get("data")?;
        self.wanted = self.wanted.saturating_sub(records.len());
        Ok(Some(records))
    }

    pub async fn rest(&mut self) -> anyhow::Result<Vec<Record>> {
        let mut records = Vec::new();
        while let Some(page) = self.next().await? {
            records.extend(page);
        }
        Ok(records)
    }

    /// Whether the list may go on past what has been read.
    pub fn has_more(&self) -> bool {
        !self.ended
    }
}
