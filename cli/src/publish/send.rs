//! Sends one batch until each of its lines is accepted or refused for good.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::batches;
use super::lines::Line;
use crate::api::{ApiError, Backoff, Client, Problem, Route, is_transient};

/// About half a minute in all, which outlasts a restart.
const RETRIES: u32 = 8;

pub enum Outcome {
    Accepted(Box<RawValue>),
    Refused(Problem),
    /// It may have been published, or not.
    Unconfirmed,
}

pub struct Sent {
    pub lines: Vec<(Line, Outcome)>,
    /// Why some are unconfirmed. The next batch would fare no better.
    pub error: Option<anyhow::Error>,
}

#[derive(Deserialize)]
struct Reply {
    results: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    status: u16,
    event: Option<Box<RawValue>>,
    error: Option<Problem>,
}

pub async fn send(client: &Client, lines: Vec<Line>) -> Sent {
    let at_first =
        |line: &Line| line.event.as_ref().err().cloned().map_or(Outcome::Unconfirmed, Outcome::Refused);
    let mut outcomes: Vec<_> = lines.iter().map(at_first).collect();
    let error = settle(client, &lines, &mut outcomes).await.err();
    Sent { lines: lines.into_iter().zip(outcomes).collect(), error }
}

async fn settle(client: &Client, lines: &[Line], outcomes: &mut [Outcome]) -> anyhow::Result<()> {
    let mut backoff = Backoff::new(RETRIES);
    let mut most = lines.len();
    loop {
        let open =
            lines.iter().zip(&mut *outcomes).filter(|(_, outcome)| matches!(outcome, Outcome::Unconfirmed));
        let (events, mut open): (Vec<_>, Vec<_>) = open
            .filter_map(|(line, outcome)| Some((line.event.as_deref().ok()?, outcome)))
            .take(most)
            .unzip();
        if events.is_empty() {
            return Ok(());
        }
        let Err(error) = attempt(client, &events, &mut open).await else { continue };
        match (refusal_of_content(&error), open.as_mut_slice()) {
            (Some(problem), [only]) => **only = Outcome::Refused(problem),
            // One line, or the size that a proxy allows, must not cost the others: halve until it is found.
            (Some(_), _) => most = events.len() / 2,
            (None, _) if client.should_retry(&error, &mut backoff).await => {}
            (None, _) => return Err(error),
        }
    }
}

/// An error unless every one of `events` now has its outcome.
async fn attempt(client: &Client, events: &[&[u8]], outcomes: &mut [&mut Outcome]) -> anyhow::Result<()> {
    let reply: Reply = client.post_json(&Route::v1("events").join("batch"), batches::body(events)).await?;
    anyhow::ensure!(reply.results.len() == events.len(), "the reply to a batch does not answer each event");
    let mut result = Ok(());
    for (Answer { status, event, error }, outcome) in reply.results.into_iter().zip(outcomes) {
        match (status, event, error) {
            (202, Some(event), _) => **outcome = Outcome::Accepted(event),
            (_, _, Some(problem)) if is_transient(status) => {
                result = Err(ApiError::Refused { status, problem, retry_after: None }.into());
            }
            (_, _, Some(problem)) => **outcome = Outcome::Refused(problem),
            _ => anyhow::bail!("the reply to a batch has a result with neither an event nor an error"),
        }
    }
    result
}

/// Why a whole request was refused, if that was for what it held.
fn refusal_of_content(error: &anyhow::Error) -> Option<Problem> {
    match error.downcast_ref()? {
        ApiError::Refused { status: 400 | 413 | 422, problem, .. } => Some(problem.clone()),
        ApiError::Foreign { status: 413, .. } => {
            Some(Problem { code: "too_large".into(), detail: "too large for a proxy before the API".into() })
        }
        _ => None,
    }
}
