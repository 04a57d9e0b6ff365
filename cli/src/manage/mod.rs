//! The commands that read and change what a deployment holds, and what they share.

pub mod delivery;
pub mod endpoint;
pub mod event;
pub mod event_type;
pub mod key;
pub mod portal;
pub mod project;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;

use hookspan_api::Pages;
use jiff::Timestamp;

use crate::exit::Exit;
use crate::input;
use crate::json::Record;
use crate::output::{self, Column, dim, note, say};

/// How a kind of record is listed.
pub struct Listing {
    pub columns: &'static [Column],
    /// Said in place of an empty table.
    pub if_empty: &'static str,
    /// A log has no end in sight, so only its newest records are shown unless more are asked for.
    pub is_log: bool,
}

const LOG_LIMIT: usize = 50;

#[derive(clap::Args)]
pub struct Paging {
    /// Show at most this many. Events and deliveries stop at 50 unless told otherwise
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Show them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Paging {
    /// Prints a table, or one JSON array that is written as its pages come.
    pub async fn print<T>(&self, list: Pages<T>, listing: &Listing, json: bool) -> anyhow::Result<()> {
        let unasked = if listing.is_log && !self.all { LOG_LIMIT } else { usize::MAX };
        let mut pages = list.read_as::<Record>().at_most(self.limit.map_or(unasked, NonZeroUsize::get));
        if json {
            let mut is_first = true;
            while let Some(page) = pages.next().await? {
                for record in page {
                    output::json_part(&format!("{}\n{}", if is_first { '[' } else { ',' }, record.json()));
                    is_first = false;
                }
                if output::is_closed() {
                    return Ok(());
                }
            }
            output::json(if is_first { "[]" } else { "\n]" });
        } else {
            match pages.rest().await?.as_slice() {
                [] => note!(listing.if_empty),
                records => output::records(listing.columns, records),
            }
        }
        if pages.has_more() && !output::is_closed() {
            note!(dim("There may be more: add --all, or raise --limit."));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Period {
    /// From this time on: 2h (ago), 2027-01-02, or 2027-01-02T15:04:05Z
    #[arg(long, value_name = "TIME", value_parser = input::past)]
    since: Option<Timestamp>,
    /// Before this time, written the same way
    #[arg(long, value_name = "TIME", value_parser = input::past)]
    until: Option<Timestamp>,
}

/// For what cannot be undone.
#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    fn ask(&self, question: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Exit::Usage.because("this cannot be undone").hint("add --yes to go ahead").into());
        }
        note!(question, " This cannot be undone. ", dim("[y/N]"));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        anyhow::ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}

/// Prints a reply: as it came for a script, or through `for_people`.
pub fn show_with(
    record: &Record,
    json: bool,
    for_people: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if json {
        output::json(record.json());
        return Ok(());
    }
    for_people()
}

fn show(record: &Record, json: bool) -> anyhow::Result<()> {
    show_with(record, json, || {
        output::details(record, &[]);
        Ok(())
    })
}

/// Prints a reply as one sentence.
fn tell(record: &Record, json: bool, sentence: impl AsRef<str>) -> anyhow::Result<()> {
    show_with(record, json, || {
        say!(sentence);
        Ok(())
    })
}

/// Sets a PATCH's field to null, for `--clear FLAG`.
fn clear_field<T>(field: &mut Option<Option<T>>, flag: impl clap::ValueEnum) -> anyhow::Result<()> {
    if let (Some(Some(_)), Some(flag)) = (field.replace(None), flag.to_possible_value()) {
        return Err(Exit::Usage.because(format!("{} is both set and cleared", flag.get_name())).into());
    }
    Ok(())
}

/// Refuses a PATCH that has no field.
fn require_change(fields: &impl serde::Serialize) -> anyhow::Result<()> {
    if hookspan_model::json::to_string(fields) == "{}" {
        return Err(Exit::Usage.because("nothing to change").hint("--help lists what can be set").into());
    }
    Ok(())
}
