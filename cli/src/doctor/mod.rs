//! `hookspan doctor`: checks a deployment, and says what is wrong.

mod canary;
mod checks;

use std::time::Duration;

use hookspan_api::{Client, Scope};
use serde::Serialize;
use url::Url;

use crate::connection::Connection;
use crate::exit::{self, Exit};
use crate::input;
use crate::json::{Fields, Record};
use crate::output::{self, bad, bold, count, dim, good, say, warn};

const EXAMPLES: &str = "\
The canary is a throw-away project and event type, removed at the end. Its endpoint is paused, so the
event passes through the table, the queue and dispatch without any request to a receiver.

Examples:
  hookspan doctor
  hookspan doctor --deliver-to https://hooks.example.com/sink
  hookspan doctor --no-canary --json

Exits 0 if no check failed. A warning, such as one customer's outage, is not a failure.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Really send the canary, to a URL of yours that answers 2xx. This checks the way out too
    #[arg(long, value_name = "URL", value_parser = input::http_url)]
    deliver_to: Option<Url>,
    /// Change nothing, so that a read key is enough
    #[arg(long, conflicts_with = "deliver_to")]
    no_canary: bool,
    /// How long the canary may take
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = input::duration)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Grade {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    result: Grade,
    detail: String,
    advice: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, result: Grade::Ok, detail: detail.into(), advice: None }
    }

    fn graded(self, result: Grade, advice: impl Into<String>) -> Self {
        Self { result, advice: Some(advice.into()), ..self }
    }

    fn failed(check: &'static str, error: &anyhow::Error) -> Self {
        Self { check, result: Grade::Failed, detail: format!("{error:#}"), advice: exit::hint(error) }
    }
}

struct Report {
    findings: Vec<Finding>,
    json: bool,
}

impl Report {
    /// People see each finding as it comes, since the canary can take a while.
    fn add(&mut self, finding: Finding) {
        if !self.json {
            let mark = match finding.result {
                Grade::Ok => good("✓ "),
                Grade::Warning => warn("! "),
                Grade::Failed => bad("✗ "),
            };
            say!(mark, bold(finding.check).padded(11), &finding.detail);
            if let Some(advice) = &finding.advice {
                say!(" ".repeat(13), dim(advice));
            }
        }
        self.findings.push(finding);
    }

    fn count(&self, grade: Grade) -> u64 {
        self.findings.iter().filter(|finding| finding.result == grade).count() as u64
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let mut report = Report { findings: Vec::new(), json: args.connection.json };
    let examined = examine(&args, &client, &mut report).await;
    let failed = report.count(Grade::Failed);
    if report.json {
        let ok = failed == 0 && examined.is_ok();
        output::json(&Fields::new().set("ok", ok).set("checks", &report.findings).json());
    }
    examined?;
    if failed > 0 {
        return Err(Exit::Failed.because(format!("{} failed", count(failed, "check"))).into());
    }
    if !report.json {
        say!();
        match report.count(Grade::Warning) {
            0 => say!(good("All is well.")),
            warnings => say!(format!("No check failed; see the {} above.", count(warnings, "warning"))),
        }
    }
    Ok(())
}

/// An error means that the examination itself could not go on.
async fn examine(args: &Args, client: &Client, report: &mut Report) -> anyhow::Result<()> {
    let scope: Scope = client.whoami().read_as::<Record>().await?.get("scope")?;
    if scope != Scope::Admin && !(scope == Scope::Read && args.no_canary) {
        let failure = Exit::Denied
            .because(format!("doctor needs an admin key, and this one's scope is {}", scope.name()));
        return Err(failure.hint("a read key is enough with --no-canary").into());
    }
    let status = checks::Status::read(client).await?;
    for finding in [status.api(client.base()), status.clock(), status.sweep(), status.queue()] {
        report.add(finding);
    }
    if let Some(finding) = status.stall() {
        report.add(finding);
    }
    match checks::Endpoints::read(client).await {
        Ok(endpoints) => {
            report.add(endpoints.health());
            report.add(status.secrets(endpoints.total));
        }
        Err(error) => report.add(Finding::failed("endpoints", &error)),
    }
    if args.no_canary {
        return Ok(());
    }
    canary::fly(client, args.deliver_to.as_ref(), args.timeout, report).await
}
