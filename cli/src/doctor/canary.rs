//! Sends one event through a throw-away project.

use std::time::Duration;

use hookspan_api::{
    Client, Code, Done, EndpointState, EventTypeFields, NewEndpoint, NewEvent, NewProject, Status,
};
use tokio::time::Instant;
use url::Url;

use super::{Finding, Grade, Report};
use crate::exit::{self, Exit};
use crate::interrupt;
use crate::manage::delivery;
use crate::output::{self, span_of_time};

/// A reserved name that never resolves.
const NOWHERE: &str = "https://canary.invalid./";

pub async fn fly(
    client: &Client,
    to: Option<&Url>,
    timeout: Duration,
    report: &mut Report,
) -> anyhow::Result<()> {
    // It names both the project and the event type.
    let name = crate::random_name("doctor");
    let spinner = output::progress(None).with_message("Watching the canary");
    let flown = interrupt::or(send(client, &name, to, timeout)).await;
    drop(spinner);
    let ended = match flown {
        Err(error) if exit::code(&error) == Exit::Interrupted => Err(error),
        flown => {
            report.add(flown.unwrap_or_else(|error| Finding::failed("canary", &error)));
            Ok(())
        }
    };
    report.add(interrupt::or(clean_up(client, &name)).await.unwrap_or_else(|error| {
        let advice = format!("run `hookspan project delete {name}` and `hookspan event-type delete {name}`");
        Finding::failed("clean-up", &error).graded(Grade::Failed, advice)
    }));
    ended
}

async fn send(client: &Client, name: &str, to: Option<&Url>, timeout: Duration) -> anyhow::Result<Finding> {
    let (project, purpose) =
        (client.project(name), Some("Made by `hookspan doctor`; safe to delete".to_owned()));
    let event_type = EventTypeFields { description: purpose.clone(), ..Default::default() };
    client.put_event_type(name, &event_type).read_as::<Done>().await?;
    let new = NewProject { id: Some(name.into()), name: purpose, max_endpoints: None };
    client.create_project(&new).read_as::<Done>().await?;
    add_endpoint(client, name, to).await?;

    let started = Instant::now();
    let event = NewEvent::new(name, serde_json::from_str(r#"{"canary":true}"#)?);
    let event = project.publish(&event, Some(name)).read_as().await?;
    let [id] = &delivery::ids_of(&event)?[..] else {
        anyhow::bail!("the event got no delivery to its endpoint")
    };
    let delivery =
        delivery::watch(&project, id, started + timeout, |status| status != Status::Pending).await?;

    let took = span_of_time(started.elapsed());
    let found = |detail: String| Finding::ok("canary", detail);
    Ok(match (delivery::status_of(&delivery), to) {
        (Some(Status::Held), None) => {
            found(format!("was stored, queued and dispatched in {took}, and held as its endpoint is paused"))
        }
        (Some(Status::Succeeded), Some(_)) => found(format!("was signed and delivered in {took}")),
        (Some(Status::Pending), _) => found(format!("was accepted, but not dispatched within {took}"))
            .graded(
                Grade::Failed,
                "look for a backlog or errors in the server's log; on AWS, check the dispatch function, \
             its event source mappings and the faults queue",
            ),
        (_, Some(_)) => found(format!("was sent, and failed: {}", delivery::last_answer(&delivery))).graded(
            Grade::Failed,
            "check that the URL answers 2xx to a POST, and that the deployment has a way out to it",
        ),
        (_, None) => found(format!("is {}, although its endpoint is paused", delivery.text("status")))
            .graded(Grade::Failed, "look for errors in the deployment's log"),
    })
}

/// A paused endpoint is never called, but its URL must still be an allowed one. The deployment's own address
/// involves nobody else, so that is tried first.
async fn add_endpoint(client: &Client, project: &str, to: Option<&Url>) -> anyhow::Result<Done> {
    let state = Some(if to.is_some() { EndpointState::Active } else { EndpointState::Paused });
    let add = |url: &str| {
        let new = NewEndpoint { url: url.into(), state, ..Default::default() };
        client.project(project).create_endpoint(&new).read_as::<Done>()
    };
    Ok(match add(to.unwrap_or(client.base()).as_str()).await {
        Err(error) if to.is_none() && error.code() == Some(Code::UrlNotAllowed) => add(NOWHERE).await?,
        added => added?,
    })
}

async fn clean_up(client: &Client, name: &str) -> anyhow::Result<Finding> {
    let mut outcome = Ok(Finding::ok("clean-up", "the canary's project and event type are removed"));
    for deletion in [client.project(name).delete(), client.delete_event_type(name)] {
        match deletion.await {
            Err(error) if error.code() != Some(Code::NotFound) => outcome = Err(error.into()),
            _ => {}
        }
    }
    outcome
}
