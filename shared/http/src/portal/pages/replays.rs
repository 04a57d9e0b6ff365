//! Replaying a range, and following the job that does it.

use axum::response::{IntoResponse, Redirect};
use hookspan_api::{Include, JobStatus, JobView, NewReplay};
use hookspan_core::service::{Manage, Read, Reads};
use hookspan_model::{Error, ErrorKind};
use maud::{Markup, html};

use super::deliveries::{endpoint_link, endpoint_menu};
use super::search;
use crate::portal::failure::Reply;
use crate::portal::form::{Form, error_at};
use crate::portal::list::{ROWS, gather, paged};
use crate::portal::session::Posted;
use crate::portal::view::layout::{REPLAYS, Screen};
use crate::portal::view::parts::{card, empty, fact, heading, notice, panel, table};
use crate::portal::view::{Done, number, time, words};
use crate::portal::visit::{Visit, go_to};

pub async fn list(visit: Visit<Read>) -> Reply {
    page(&visit, &visit.query).await
}

pub async fn start(visit: Visit<Manage>, Posted(form): Posted) -> Reply {
    let started = async {
        let endpoint =
            form.given("endpoint_id").ok_or_else(|| Error::invalid("endpoint_id", "choose one"))?;
        let (since, until) = (form.time("since")?, form.time("until")?);
        let dry_run = Some(form.given("dry_run").is_some());
        let new = NewReplay { since, until, dry_run, include: form.word("include")? };
        visit.engine.replays.start(&visit.access, &endpoint, new).await
    };
    let error = match started.await {
        Ok(job) => return Ok(Redirect::to(&job_path(&visit, &job)).into_response()),
        Err(error) if error.kind == ErrorKind::EndpointDisabled => error_at("endpoint_id", &error),
        Err(error) => error,
    };
    page(&visit, &form.refused(&visit.engine, &error)).await
}

pub async fn cancel(visit: Visit<Manage>, _: Posted) -> Reply {
    go_to(&job_path(&visit, &visit.engine.replays.cancel(&visit.access, &visit.id).await?), Done::Cancelled)
}

fn job_path(visit: &Visit<impl Reads>, job: &JobView) -> String {
    visit.path(format!("{}/{}", REPLAYS.1, job.id))
}

async fn page(visit: &Visit<impl Reads>, form: &Form) -> Reply {
    let Visit { engine, access, query, .. } = visit;
    let jobs =
        gather(engine, query, ROWS, |paging| async move { engine.replays.list(access, &paging).await })
            .await?;
    let (endpoints, path) = (visit.endpoints().await?, visit.path(REPLAYS.1));
    let row = |job: &JobView| {
        [
            html! {
                a.main.clipped href=(job_path(visit, job)) { (words::include(job.include)) }
                span.dim.whole { (time::short(job.created_at)) }
            },
            words::job_status(job.status),
            endpoint_link(&endpoints, &job.endpoint_id),
            html! {
                @if job.dry_run { (number(job.matched)) " counted" }
                @else { (number(job.replayed)) " replayed" }
            },
        ]
    };
    let rows = table(["Replay", "Status", "Endpoint", "Result"], jobs.data.iter().map(row));
    let nothing = empty("No replays yet", "Each is listed here, with how much it sent.");
    let content = html! {
        (heading("Replays", "Send an endpoint its events again, after an outage or a bug.", html! {}))
        @if visit.may_manage() && (!endpoints.is_empty() || form.is_refused()) {
            (card("Replay a range", visit.session.form(&path, html! {
                (form.alert())
                .pair {
                    (endpoint_menu(form, &endpoints, (endpoints.len() > 1).then_some("Choose one")))
                    (form.field("include", "What to send")
                        .hint("Missed events are those that it wants now, but got no delivery of.")
                        .select(Include::ALL.iter().map(|one| (one.name(), words::include(*one)))))
                }
                (search::period(form))
                p.hint.above { "The times are those of publishing. Leave them empty for all that is kept." }
                // The first button is the one that Enter presses, so it is the harmless one.
                .actions { button name="dry_run" value="yes" { "Count first" } button.primary { "Replay" } }
            })))
        }
        (panel("History", html! {}, paged(&jobs, query, &path, rows, nothing)))
    };
    Screen::new(REPLAYS, "Replays", content).answering(form).in_project(visit)
}

pub async fn show(visit: Visit<Read>) -> Reply {
    let job = visit.engine.replays.get(&visit.access, &visit.id).await?;
    let (endpoints, is_running) = (visit.endpoints().await?, job.status == JobStatus::Running);
    let title = if job.dry_run { "Count for a replay" } else { "Replay" };
    let actions = html! {
        (words::job_status(job.status))
        @if is_running { (visit.action(&format!("{}/cancel", job_path(&visit, &job)), "Stop")) }
    };
    let content = html! {
        (heading(title, html! { code { (job.id) } }, actions))
        @if job.status == JobStatus::Done { (conclusion(&visit, &job)) }
        section.card.padded {
            dl.figures {
                (fact("Looked at", number(job.scanned)))
                (fact("Matched", number(job.matched)))
                @if !job.dry_run { (fact("Replayed", number(job.replayed))) }
            }
        }
        (card("Details", html! {
            dl.facts {
                (fact("Endpoint", endpoint_link(&endpoints, &job.endpoint_id)))
                (fact("What to send", words::include(job.include)))
                (fact("Since", job.since.map_or(html! { "The oldest event that is kept" }, time::full)))
                (fact("Until", time::full(job.until.unwrap_or(job.created_at))))
                (fact("Started", time::full(job.created_at)))
                @if let Some(at) = job.finished_at { (fact("Ended", time::full(at))) }
            }
        }))
    };
    // A reload takes the keyboard's place with it, and a long job is the one that someone may want to stop.
    let is_new = visit.engine.process.wall_time().since(job.created_at.into()).as_secs() < 10;
    let reload = is_running.then_some(if is_new { 2 } else { 15 });
    Screen::new(REPLAYS, title, content).reloading(reload).in_project(&visit)
}

fn conclusion(visit: &Visit<Read>, job: &JobView) -> Markup {
    if job.matched == 0 {
        return notice(
            "",
            "Nothing matched.",
            "Try a wider range, or another choice of what to send.",
            html! {},
        );
    }
    if !job.dry_run {
        let log = Form::default().with("endpoint_id", &job.endpoint_id).link(&visit.path("/deliveries"));
        let follow = html! { a.button href=(log) { "Follow the deliveries" } };
        return notice(
            "good",
            "All handed over.",
            "They are sent as fast as the endpoint takes them.",
            follow,
        );
    }
    // It ends where the count did, so that it sends what was counted.
    let same = html! {
        input type="hidden" name="endpoint_id" value=(job.endpoint_id);
        input type="hidden" name="include" value=(job.include.name());
        input type="hidden" name="since" value=[job.since.map(time::typed)];
        input type="hidden" name="until" value=(time::typed(job.until.unwrap_or(job.created_at)));
        button.primary { "Replay them" }
    };
    let replay = html! { @if visit.may_manage() { (visit.session.form(&visit.path(REPLAYS.1), same)) } };
    notice("", format!("{} would be sent.", number(job.matched)), "Nothing has been sent yet.", replay)
}
