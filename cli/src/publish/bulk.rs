//! Publishes JSON Lines in concurrent batches, and accounts for every line.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Instant;

use futures::{FutureExt, StreamExt, stream};
use hookspan_api::Client;
use tokio::sync::Notify;

use super::batches::Batches;
use super::lines::{Defaults, Line, Lines};
use super::send::{Outcome, send};
use crate::exit::{self, Exit};
use crate::json::Fields;
use crate::output::{self, bad, count, note, say, span_of_time};
use crate::{input, interrupt};

#[derive(clap::Args)]
#[command(next_help_heading = "JSON Lines")]
pub struct Options {
    /// A file of events, one a line, or - for standard input. With no TYPE, a pipe is read unasked
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// Give the Nth event the key PREFIX:N unless it has one, so that a second run duplicates nothing
    /// [default: a random one, for retries]
    #[arg(long, value_name = "PREFIX", value_parser = input::word)]
    pub key_prefix: Option<String>,
    /// Pass over the lines before this one
    #[arg(long, value_name = "N", default_value_t = 1)]
    from_line: u64,
    /// Batches in flight at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=64))]
    concurrency: u8,
}

#[derive(Default)]
struct Tally {
    accepted: u64,
    refused: u64,
    unconfirmed: u64,
    /// Every line before this one is accepted or refused.
    next_line: u64,
}

pub async fn publish(
    client: &Client,
    path: &Path,
    defaults: Defaults,
    options: &Options,
    json: bool,
) -> anyhow::Result<()> {
    let random_prefix = options.key_prefix.is_none().then(|| defaults.key_prefix.clone());
    let mut batches =
        Batches::new(Lines::new(input::decoded(input::open(path)?), defaults), options.from_line);
    let bar = output::progress(path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()));
    let (started, interrupted, halt) = (Instant::now(), interrupt::requested()?, Notify::new());
    let interrupted_twice = interrupt::requested_twice()?;
    let mut tally = Tally { next_line: options.from_line, ..Tally::default() };
    let (mut cause, mut was_interrupted, mut was_cut_short) = (None, false, false);
    {
        // Stopping ends only the intake. What is in flight is heard out, so that the place to go on from is exact.
        let stop = async {
            tokio::select! {
                () = halt.notified() => {}
                () = interrupted => was_interrupted = true,
            }
        };
        let give_up = interrupted_twice.map(|()| was_cut_short = true);
        let intake = stream::unfold(&mut batches, |batches| async { Some((batches.next().await?, batches)) });
        let sending = intake.take_until(stop).map(|lines| send(client, lines));
        let mut sending = pin!(sending.buffered(options.concurrency.into()).take_until(give_up));
        while let Some(sent) = sending.next().await {
            for (line, outcome) in &sent.lines {
                tally.add(line, outcome);
                if json || matches!(outcome, Outcome::Refused(_)) {
                    bar.suspend(|| report(line, outcome, json));
                }
            }
            bar.set_position(sent.lines.last().map_or(0, |(line, _)| line.end));
            bar.set_message(tally.describe(started));
            if let Some(error) = sent.error {
                cause.get_or_insert(error);
                halt.notify_one();
            }
        }
    }
    drop(bar);
    if json {
        note!(tally.describe(started))
    } else {
        say!(tally.describe(started))
    }

    let unread = batches.error.map(|error| input::unreadable(path, error).into());
    match cause.or(unread).or((was_interrupted || was_cut_short).then(|| interrupt::failure().into())) {
        Some(cause) => Err(tally.stopped_by(&cause, was_cut_short, random_prefix)),
        None if tally.refused > 0 => {
            Err(Exit::Failed.because(format!("{} refused", count(tally.refused, "line"))).into())
        }
        None => Ok(()),
    }
}

fn report(line: &Line, outcome: &Outcome, json: bool) {
    if let Outcome::Refused(refusal) = outcome {
        note!(bad(format!("line {}: ", line.number)), refusal.to_string());
    }
    if json {
        let result = Fields::new().set("line", line.number);
        let result = match outcome {
            Outcome::Accepted(event) => result.set("status", "accepted").set("event", event),
            Outcome::Refused(refusal) => {
                let error = Fields::new().set("code", refusal.code_name()).set("detail", &refusal.detail);
                result.set("status", "refused").set("error", error)
            }
            Outcome::Unconfirmed => result.set("status", "unconfirmed"),
        };
        output::json(&result.json());
    }
}

impl Tally {
    fn add(&mut self, line: &Line, outcome: &Outcome) {
        *match outcome {
            Outcome::Accepted(_) => &mut self.accepted,
            Outcome::Refused(_) => &mut self.refused,
            Outcome::Unconfirmed => &mut self.unconfirmed,
        } += 1;
        if self.unconfirmed == 0 {
            self.next_line = line.number + 1;
        }
    }

    fn describe(&self, started: Instant) -> String {
        let elapsed = started.elapsed();
        let mut text = format!("Published {} in {}", count(self.accepted, "event"), span_of_time(elapsed));
        if self.accepted > 1000 {
            let rate = self.accepted as f64 / elapsed.as_secs_f64();
            text += &format!(" ({} a second)", indicatif::HumanCount(rate as u64));
        }
        for (number, word) in [(self.refused, "refused"), (self.unconfirmed, "unconfirmed")] {
            if number > 0 {
                text += &format!("; {} {word}", count(number, "line"));
            }
        }
        text
    }

    /// `random_prefix` is the key prefix that this run made up, if the user gave none.
    fn stopped_by(
        &self,
        cause: &anyhow::Error,
        was_cut_short: bool,
        random_prefix: Option<String>,
    ) -> anyhow::Error {
        let mut advice: Vec<_> = exit::hint(cause).into_iter().collect();
        let mut flags = Vec::new();
        if self.accepted + self.refused > 0 {
            flags.push(format!("--from-line {}", self.next_line));
        }
        // Some of the lines that are left may be stored, and only the same keys keep them from doubling.
        if self.unconfirmed > 0 || was_cut_short {
            flags.extend(random_prefix.map(|prefix| format!("--key-prefix {prefix}")));
        }
        if !flags.is_empty() {
            advice.push(format!("go on with {}", flags.join(" ")));
        }
        let failure = exit::code(cause).because(format!("{cause:#}"));
        if advice.is_empty() { failure } else { failure.hint(advice.join("; ")) }.into()
    }
}
