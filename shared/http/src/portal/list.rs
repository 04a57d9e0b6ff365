//! Screenfuls of the engine's lists, whose pages may be short or empty before they end.

use std::time::Duration;

use hookspan_api::{Page, Paging};
use hookspan_core::Engine;
use hookspan_model::{Result, limits};
use maud::{Markup, html};

use super::form::Form;
use super::view::parts::empty;

pub const ROWS: usize = 25;

/// After this long the reader gets what has been found, and a link to go on.
const PATIENCE: Duration = Duration::from_secs(3);

/// Follows cursors from the one in `query` until it has `rows`.
pub async fn gather<T, F: Future<Output = Result<Page<T>>>>(
    engine: &Engine,
    query: &Form,
    rows: usize,
    fetch: impl FnMut(Paging) -> F,
) -> Result<Page<T>> {
    let deadline = engine.process.now() + PATIENCE;
    follow(query.given("cursor"), rows, fetch, || engine.process.now() >= deadline).await
}

/// All of a list that is known to be small.
pub async fn every<T, F: Future<Output = Result<Page<T>>>>(
    mut fetch: impl FnMut(Paging) -> F,
) -> Result<Vec<T>> {
    let largest = |paging| fetch(Paging { limit: Some(limits::PAGE), ..paging });
    Ok(follow(None, usize::MAX, largest, || false).await?.data)
}

async fn follow<T, F: Future<Output = Result<Page<T>>>>(
    mut cursor: Option<String>,
    rows: usize,
    mut fetch: impl FnMut(Paging) -> F,
    is_late: impl Fn() -> bool,
) -> Result<Page<T>> {
    let mut data = Vec::new();
    loop {
        let page = fetch(Paging { limit: Some(rows - data.len()), cursor }).await?;
        data.extend(page.data);
        cursor = page.next_cursor;
        if cursor.is_none() || data.len() >= rows || is_late() {
            return Ok(Page { data, next_cursor: cursor });
        }
    }
}

/// The rows with the links to other pages. `nothing` stands in only if the whole list is empty.
pub fn paged<T>(page: &Page<T>, query: &Form, path: &str, rows: Markup, nothing: Markup) -> Markup {
    let link = |cursor: &str| query.clone().with("done", "").with("cursor", cursor).link(path);
    let is_first = query.get("cursor").is_empty();
    html! {
        @if !page.data.is_empty() {
            (rows)
        } @else if page.next_cursor.is_some() {
            (empty("Nothing found yet", "There is more to search. Keep looking, or narrow it down."))
        } @else if is_first {
            (nothing)
        } @else {
            (empty("That was all", "The list ends here."))
        }
        @if !is_first || page.next_cursor.is_some() {
            nav.pager aria-label="Pages" {
                @if !is_first { a.button href=(link("")) { "First page" } }
                @if let Some(cursor) = &page.next_cursor {
                    a.button rel="next" href=(link(cursor)) {
                        @if page.data.is_empty() { "Keep looking" } @else { "Next page" }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// A list that looks at ten numbers a page, and finds the multiples of 25 below 100.
    fn sparse(cursor: Option<&str>, rows: usize, is_late: bool) -> Page<usize> {
        let fetch = |paging: Paging| async move {
            let from = paging.cursor.map_or(0, |cursor| cursor.parse().unwrap());
            let data = (from..from + 10).filter(|number| number % 25 == 0).collect();
            Ok(Page { data, next_cursor: (from < 90).then(|| (from + 10).to_string()) })
        };
        follow(cursor.map(str::to_owned), rows, fetch, || is_late).now_or_never().unwrap().unwrap()
    }

    #[test]
    fn short_and_empty_pages_are_followed() {
        let first = sparse(None, 3, false);
        assert_eq!(first.data, [0, 25, 50]);
        let rest = sparse(first.next_cursor.as_deref(), 3, false);
        assert_eq!((rest.data, rest.next_cursor), (vec![75], None));
    }

    #[test]
    fn a_search_that_runs_out_of_time_does_not_claim_that_there_is_nothing() {
        let page = sparse(Some("10"), 3, true);
        let shown = paged(&page, &Form::parse(b"q=x"), "/p", html! {}, html! { "none at all" }).into_string();
        assert!(shown.contains(r#"href="/p?q=x&amp;cursor=20">Keep looking"#), "{shown}");
        assert!(!shown.contains("none at all"));
    }
}
