//! Replaying a range of an endpoint's deliveries, and the jobs that do it.

use std::time::Duration;

use crate::api::{Client, Fields, Record, Route};
use crate::exit::Exit;
use crate::input;
use crate::manage::{Listing, Paging, Period, show, tell};
use crate::output::{self, count, dim, note};

const JOBS: Listing = Listing {
    columns: &[
        ("ID", "id"),
        ("ENDPOINT", "endpoint_id"),
        ("INCLUDE", "include"),
        ("DRY RUN", "dry_run"),
        ("STATUS", "status"),
        ("MATCHED", "matched"),
        ("REPLAYED", "replayed"),
        ("CREATED", "created_at"),
    ],
    if_empty: "No replay jobs.",
    is_log: false,
};

#[derive(clap::Args)]
pub struct Replay {
    id: String,
    #[command(flatten)]
    period: Period,
    /// Dead letters, matching events that got no delivery, or everything, successes too
    #[arg(long, default_value = "dead", ignore_case = true)]
    #[arg(value_parser = input::one_of(&["dead", "missed", "all"]))]
    include: String,
    /// Only count what would be sent
    #[arg(long)]
    dry_run: bool,
    /// Print the job and return at once
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Subcommand)]
pub enum Job {
    /// List the project's replay jobs
    List(Paging),
    /// Show how far a job has come
    Get { id: String },
    /// Follow a job until it ends
    Wait { id: String },
    /// Stop a job. What it has already replayed is still sent
    Cancel { id: String },
}

impl Replay {
    pub async fn run(self, client: &Client, project: &Route, json: bool) -> anyhow::Result<()> {
        let fields = Fields::new()
            .maybe("since", self.period.since)
            .maybe("until", self.period.until)
            .set("include", self.include)
            .set("dry_run", self.dry_run);
        let job = client.post(&project.join("endpoints").join(&self.id).join("replay"), &fields).await?;
        if self.no_wait {
            return show(&job, json);
        }
        if !json {
            let id = job.text("id");
            note!(dim(format!("It goes on if you leave; `hookspan endpoint job cancel {id}` stops it.")));
        }
        follow(client, project, job, json).await
    }
}

impl Job {
    pub async fn run(self, client: &Client, project: &Route, json: bool) -> anyhow::Result<()> {
        let jobs = project.join("jobs");
        match self {
            Self::List(paging) => paging.print(client, jobs, &JOBS, json).await,
            Self::Get { id } => show(&client.get(&jobs.join(&id)).await?, json),
            Self::Wait { id } => follow(client, project, client.get(&jobs.join(&id)).await?, json).await,
            Self::Cancel { id } => show(&client.delete(&jobs.join(&id)).await?, json),
        }
    }
}

async fn follow(client: &Client, project: &Route, mut job: Record, json: bool) -> anyhow::Result<()> {
    let route = project.join("jobs").join(&job.text("id"));
    let spinner = output::progress(None);
    while job.text("status") == "running" {
        let (scanned, matched): (u64, u64) = (job.get("scanned")?, job.get("matched")?);
        spinner.set_message(format!("{scanned} scanned, {matched} matched"));
        tokio::time::sleep(Duration::from_millis(500)).await;
        job = client.get(&route).await?;
    }
    drop(spinner);
    let (verb, field) =
        if job.get("dry_run")? { ("Would replay", "matched") } else { ("Replayed", "replayed") };
    tell(
        &job,
        json,
        format!("{verb} {} to {}.", count(job.get(field)?, "delivery"), job.text("endpoint_id")),
    )?;
    if job.text("status") == "cancelled" {
        return Err(Exit::Failed.because("the job was cancelled before its end").into());
    }
    Ok(())
}
