//! Sends one event through a throw-away project.

use std::time::Duration;

use tokio::time::Instant;
use url::Url;

use super::{Finding, Grade, Report};
use crate::api::{ApiError, Client, Fields, Route};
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
    let (project, purpose) = (Route::project(name), "Made by `hookspan doctor`; safe to delete");
    client.put(&Route::v1("event-types").join(name), &Fields::new().set("description", purpose)).await?;
    client.post(&Route::v1("projects"), &Fields::new().set("id", name).set("name", purpose)).await?;
    add_endpoint(client, &project.join("endpoints"), to).await?;

    let started = Instant::now();
    let event = Fields::new().set("type", name).set("payload", Fields::new().set("canary", true));
    let event = client.post_once(&project.join("events"), &event, name).await?;
    let [id] = &delivery::ids_of(&event)?[..] else {
        anyhow::bail!("the event got no delivery to its endpoint")
    };
    let route = project.join("deliveries").join(id);
    let delivery = delivery::watch(client, &route, started + timeout, |status| status != "pending").await?;

    let took = span_of_time(started.elapsed());
    let found = |detail: String| Finding::ok("canary", detail);
    Ok(match (delivery.text("status").as_str(), to) {
        ("held", None) => {
            found(format!("was stored, queued and dispatched in {took}, and held as its endpoint is paused"))
        }
        ("succeeded", Some(_)) => found(format!("was signed and delivered in {took}")),
        ("pending", _) => found(format!("was accepted, but not dispatched within {took}")).graded(
            Grade::Failed,
            "look for a backlog or errors in the server's log; on AWS, check the dispatch function, \
             its event source mappings and the faults queue",
        ),
        (_, Some(_)) => found(format!("was sent, and failed: {}", delivery::last_answer(&delivery))).graded(
            Grade::Failed,
            "check that the URL answers 2xx to a POST, and that the deployment has a way out to it",
        ),
        (status, None) => found(format!("is {status}, although its endpoint is paused"))
            .graded(Grade::Failed, "look for errors in the deployment's log"),
    })
}

/// A paused endpoint is never called, but its URL must still be an allowed one. The deployment's own address
/// involves nobody else, so that is tried first.
async fn add_endpoint(client: &Client, endpoints: &Route, to: Option<&Url>) -> anyhow::Result<()> {
    let state = if to.is_some() { "active" } else { "paused" };
    let at = |url: &str| Fields::new().set("url", url).set("state", state);
    match client.post(endpoints, &at(to.unwrap_or(client.base()).as_str())).await {
        Err(error) if to.is_none() && ApiError::with_code(&error, "url_not_allowed").is_some() => {
            client.post(endpoints, &at(NOWHERE)).await
        }
        added => added,
    }
    .map(drop)
}

async fn clean_up(client: &Client, name: &str) -> anyhow::Result<Finding> {
    let mut outcome = Ok(Finding::ok("clean-up", "the canary's project and event type are removed"));
    for route in [Route::project(name), Route::v1("event-types").join(name)] {
        match client.delete(&route).await {
            Err(error) if ApiError::with_code(&error, "not_found").is_none() => outcome = Err(error),
            _ => {}
        }
    }
    outcome
}
