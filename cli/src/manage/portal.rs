//! `hookspan portal`

use std::time::Duration;

use hookspan_api::NewPortalLink;

use super::tell;
use crate::connection::InProject;
use crate::input;
use crate::output::{cell, dim, note};

const EXAMPLES: &str = "\
Examples:
  hookspan portal -p acme
  hookspan portal -p acme --expires-in 15m
  hookspan portal -p acme --revoke";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How long the link works, such as 15m or 7d
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    expires_in: Option<Duration>,
    /// Make no link, and end all of this project's links and the sessions that they opened
    #[arg(long, conflicts_with = "expires_in")]
    revoke: bool,
    #[command(flatten)]
    scope: InProject,
}

pub async fn run(Args { expires_in, revoke, scope }: Args) -> anyhow::Result<()> {
    let (project, json) = (scope.open().await?, scope.connection.json);
    if revoke {
        let reply = project.revoke_portal_links().read_as().await?;
        return tell(&reply, json, "Revoked all of the project's portal links.");
    }
    let new = NewPortalLink { expires_in_seconds: expires_in.map(input::seconds) };
    let link = project.create_portal_link(&new).read_as().await?;
    tell(&link, json, link.get::<String>("url")?)?;
    if !json {
        note!(
            dim("Whoever has this link can manage the project's endpoints until "),
            cell(&link, "expires_at")
        );
    }
    Ok(())
}
