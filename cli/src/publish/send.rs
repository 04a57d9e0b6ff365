//! Sends one batch until each of its lines is accepted or refused for good.

use std::cell::{Cell, OnceCell};

use hookspan_api::{Batch, Client, Code, Error, Refusal};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::lines::Line;

/// About half a minute in all, which outlasts a restart.
const RETRIES: usize = 8;

pub enum Outcome {
    Accepted(Box<RawValue>),
    Refused(Refusal),
    /// It may have been published, or not.
    Unconfirmed,
}

pub struct Sent {
    pub lines: Vec<(Line, Outcome)>,
    /// Why some are unconfirmed. The next batch would fare no better.
    pub error: Option<anyhow::Error>,
}

/// `BatchResults`, with each event kept as the server wrote it, for `--json`.
#[derive(Deserialize)]
struct Reply {
    results: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    status: u16,
    event: Option<Box<RawValue>>,
    error: Option<Refusal>,
}

pub async fn send(client: &Client, lines: Vec<Line>) -> Sent {
    // Each outcome is set once. A retry sends only the lines that have none yet.
    let at_first = |line: &Line| match &line.event {
        Ok(_) => OnceCell::new(),
        Err(refusal) => Outcome::Refused(refusal.clone()).into(),
    };
    let (outcomes, most): (Vec<_>, _) = (lines.iter().map(at_first).collect(), Cell::new(lines.len()));
    let error = client.retry(RETRIES, || settle(client, &lines, &outcomes, &most)).await.err();
    let outcomes = outcomes.into_iter().map(|outcome| outcome.into_inner().unwrap_or(Outcome::Unconfirmed));
    Sent { lines: lines.into_iter().zip(outcomes).collect(), error: error.map(Into::into) }
}

/// Sends the lines that have no outcome, `most` in a request.
async fn settle(
    client: &Client,
    lines: &[Line],
    outcomes: &[OnceCell<Outcome>],
    most: &Cell<usize>,
) -> Result<(), Error> {
    loop {
        let open = lines.iter().zip(outcomes).filter(|(_, outcome)| outcome.get().is_none());
        let (events, open): (Vec<_>, Vec<_>) = open
            .filter_map(|(line, outcome)| Some((line.event.as_deref().ok()?, outcome)))
            .take(most.get())
            .unzip();
        if events.is_empty() {
            return Ok(());
        }
        let Err(error) = attempt(client, &Batch { events }, &open).await else { continue };
        match (refusal_of_content(&error), open.as_slice()) {
            (Some(refusal), [only]) => drop(only.set(Outcome::Refused(refusal))),
            // One line, or the size that a proxy allows, must not cost the others: halve until it is found.
            (Some(_), _) => most.set(open.len() / 2),
            (None, _) => return Err(error),
        }
    }
}

/// An error unless every event of the batch now has its outcome.
async fn attempt(client: &Client, batch: &Batch<'_>, outcomes: &[&OnceCell<Outcome>]) -> Result<(), Error> {
    let reply: Reply = client.publish_raw_batch(batch, None).without_retries().read_as().await?;
    if reply.results.len() != outcomes.len() {
        return Err(Error::Inconsistent("the reply to a batch does not answer each event"));
    }
    let mut result = Ok(());
    for (Answer { status, event, error }, outcome) in reply.results.into_iter().zip(outcomes) {
        match (status, event, error) {
            (202, Some(event), _) => drop(outcome.set(Outcome::Accepted(event))),
            (_, _, Some(refusal)) => {
                let error = Error::Refused { status, refusal: refusal.clone(), retry_after: None };
                if error.is_transient() {
                    result = Err(error)
                } else {
                    drop(outcome.set(Outcome::Refused(refusal)))
                }
            }
            _ => {
                return Err(Error::Inconsistent(
                    "the reply to a batch has a result with neither an event nor an error",
                ));
            }
        }
    }
    result
}

/// Why a whole request was refused, if that was for what it held.
fn refusal_of_content(error: &Error) -> Option<Refusal> {
    match error {
        Error::Refused { status: 400 | 413 | 422, refusal, .. } => Some(refusal.clone()),
        Error::Foreign { status: 413, .. } => {
            Some(Refusal::new(Code::TooLarge, "too large for a proxy before the API"))
        }
        _ => None,
    }
}
