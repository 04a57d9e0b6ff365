//! Replaying a range of an endpoint's deliveries, and the jobs that do it.

use std::time::Duration;

use hookspan_api::{Include, JobStatus, JobView, NewReplay, ProjectClient};

use crate::exit::Exit;
use crate::input;
use crate::json::Record;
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
    #[arg(value_parser = input::one_of(Include::ALL, Include::name))]
    include: Include,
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
    pub async fn run(self, project: &ProjectClient, json: bool) -> anyhow::Result<()> {
        let Period { since, until } = self.period;
        let replay = NewReplay { since, until, include: Some(self.include), dry_run: Some(self.dry_run) };
        let job = project.start_replay(&self.id, &replay).read_as().await?;
        if self.no_wait {
            return show(&job, json);
        }
        if !json {
            let id = job.text("id");
            note!(dim(format!("It goes on if you leave; `hookspan endpoint job cancel {id}` stops it.")));
        }
        follow(project, job, json).await
    }
}

impl Job {
    pub async fn run(self, project: &ProjectClient, json: bool) -> anyhow::Result<()> {
        match self {
            Self::List(paging) => paging.print(project.list_jobs(Default::default()), &JOBS, json).await,
            Self::Get { id } => show(&project.get_job(&id).read_as().await?, json),
            Self::Wait { id } => follow(project, project.get_job(&id).read_as().await?, json).await,
            Self::Cancel { id } => show(&project.cancel_job(&id).read_as().await?, json),
        }
    }
}

async fn follow(project: &ProjectClient, mut reply: Record, json: bool) -> anyhow::Result<()> {
    let spinner = output::progress(None);
    let mut job: JobView = reply.parse()?;
    while job.status == JobStatus::Running {
        spinner.set_message(format!("{} scanned, {} matched", job.scanned, job.matched));
        tokio::time::sleep(Duration::from_millis(500)).await;
        reply = project.get_job(&job.id).read_as().await?;
        job = reply.parse()?;
    }
    drop(spinner);
    let (verb, number) = if job.dry_run { ("Would replay", job.matched) } else { ("Replayed", job.replayed) };
    tell(&reply, json, format!("{verb} {} to {}.", count(number, "delivery"), job.endpoint_id))?;
    if job.status == JobStatus::Cancelled {
        return Err(Exit::Failed.because("the job was cancelled before its end").into());
    }
    Ok(())
}
