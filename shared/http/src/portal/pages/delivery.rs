//! One delivery: its payload, its attempts and what comes next.

use std::time::Duration;

use hookspan_api::{AttemptView, DeliveryView, Status};
use hookspan_core::service::{Manage, Read};
use hookspan_model::time::Time;
use maud::{Markup, html};

use super::deliveries::{endpoint_link, replay_button};
use super::events;
use crate::portal::failure::Reply;
use crate::portal::session::Posted;
use crate::portal::view::layout::{DELIVERIES, Screen};
use crate::portal::view::parts::{card, code_block, copyable, empty, fact, heading, notice, panel};
use crate::portal::view::{Done, number, sentence, time, words};
use crate::portal::visit::{Visit, go_to};

/// The page reloads itself only for an attempt that is this near, so that it is mostly left to its reader.
const NEAR: Duration = Duration::from_secs(35);

pub async fn replay(visit: Visit<Manage>, _: Posted) -> Reply {
    let delivery = visit.engine.deliveries.replay(&visit.access, &visit.id).await?;
    go_to(&visit.path(format!("/deliveries/{}", delivery.id)), Done::Replayed)
}

pub async fn show(visit: Visit<Read>) -> Reply {
    let (Visit { engine, access, id, .. }, now) = (&visit, visit.engine.process.wall_time());
    let delivery = engine.deliveries.get(access, id).await?;
    let event = engine.events.get(access, &delivery.event_id.to_string()).await?;
    let endpoints = visit.endpoints().await?;
    let is_owed = matches!(delivery.status, Status::Pending | Status::Retrying | Status::Held);
    let actions = html! {
        (words::status(delivery.status))
        @if !event.erased {
            (replay_button(&visit, &endpoints, &delivery, if is_owed { "Try now" } else { "Replay" }))
        }
    };
    let content = html! {
        (heading(&delivery.event_type, copyable("delivery-id", "the delivery's id", id), actions))
        (prospect(&delivery, now))
        .columns.even {
            div {
                (panel("Attempts", html! {}, attempts(&delivery)))
            }
            div {
                (card("Details", html! {
                    dl.facts {
                        (fact("Endpoint", endpoint_link(&endpoints, &delivery.endpoint_id)))
                        (fact("Event", html! {
                            a href=(visit.path(format!("/events/{}", event.id))) { code { (event.id) } }
                        }))
                        (events::facts(&visit, &event))
                    }
                }))
                (events::payload(&visit, &event))
            }
        }
    };
    let near = delivery.next_attempt_at.map(Time::from).filter(|at| (now - NEAR..now + NEAR).contains(at));
    let screen = Screen::new(DELIVERIES, format!("Delivery of {}", delivery.event_type), content);
    screen.reloading(near.map(|at| at.since(now).as_secs() + 2)).in_project(&visit)
}

/// What happens next, or why nothing does.
fn prospect(delivery: &DeliveryView, now: Time) -> Markup {
    let (tone, title, text) = match (delivery.status, delivery.next_attempt_at) {
        (Status::Succeeded, _) => return html! {},
        (Status::Dead, _) => {
            let reason = delivery.reason.map_or("It was given up on", words::dead_reason);
            ("bad", "Dead.", html! { (reason) ". It is sent again only if it is replayed." })
        }
        (Status::Cancelled, _) => {
            ("", "Cancelled.", html! { "Its endpoint was deleted, or its event erased." })
        }
        (Status::Held, _) => (
            "warn",
            "Held.",
            html! { "It waits its turn while its endpoint is paused, failing, or at its rate limit." },
        ),
        (status, at) => {
            let title = if status == Status::Retrying { "Next retry:" } else { "Next attempt:" };
            (
                "",
                title,
                html! {
                    @if let Some(at) = at { (time::due(at, now)) ", at " (time::full(at)) "." }
                    @else { "soon." }
                },
            )
        }
    };
    notice(tone, title, text, html! {})
}

fn attempts(delivery: &DeliveryView) -> Markup {
    let kept = delivery.attempts.as_deref().unwrap_or_default();
    let dropped = (delivery.attempt_count as usize).saturating_sub(kept.len());
    html! {
        @if kept.is_empty() {
            (empty("No attempts yet", "Each request appears here with the receiver's answer."))
        } @else {
            ol.entries reversed {
                // Of a long history, the first attempt and the latest ones are kept.
                @for (place, kept) in kept.iter().enumerate().rev() {
                    @if place == 0 && dropped > 0 { li.dim { "The attempts in between are not kept." } }
                    li { (attempt(if place == 0 { 1 } else { dropped + place + 1 }, kept)) }
                }
            }
        }
    }
}

fn attempt(count: usize, attempt: &AttemptView) -> Markup {
    let answer = match attempt.status_code {
        Some(code @ 200..300) => words::badge("good", &words::answer(code)),
        Some(code) => words::badge("bad", &words::answer(code)),
        None => words::badge("bad", "No answer"),
    };
    html! {
        .attempt {
            h3 { "Attempt " (count) }
            (answer)
            span.dim { (time::short(attempt.at)) " · " (number(attempt.duration_ms)) " ms" }
        }
        p.dim.clipped { "POST " (attempt.url) }
        @if let Some(error) = &attempt.error { p { (sentence(error)) } }
        @if let Some(response) = attempt.response.as_ref().filter(|response| !response.is_empty()) {
            .response { (code_block(&format!("response-{count}"), response)) }
        }
    }
}
