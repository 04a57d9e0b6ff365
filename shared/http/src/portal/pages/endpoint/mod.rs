//! One endpoint's pages, and the frame that they share.

pub mod edit;
mod input;
pub mod overview;
pub mod secret;
pub mod verify;

use hookspan_api::{EndpointState, EndpointView, Health};
use hookspan_core::service::Reads;
use maud::{Markup, html};

use crate::portal::form::Form;
use crate::portal::view::layout::{ENDPOINTS, Screen, Tab, tabs};
use crate::portal::view::parts::{heading, notice, url};
use crate::portal::view::{sentence, time, words};
use crate::portal::visit::{Visit, endpoint_path};

const OVERVIEW: Tab = ("Overview", "");
const VERIFY: Tab = ("Verify", "/verify");
const SECRET: Tab = ("Secret", "/secret");
const SETTINGS: Tab = ("Settings", "/settings");

fn frame(visit: &Visit<impl Reads>, endpoint: &EndpointView, tab: Tab, content: Markup) -> Screen {
    let path = endpoint_path(endpoint);
    let actions = html! {
        (words::condition(endpoint))
        @match endpoint.state {
            EndpointState::Active => (visit.action(&format!("{path}/pause"), "Pause")),
            EndpointState::Paused => (visit.action(&format!("{path}/activate"), "Resume")),
            EndpointState::Disabled => (visit.action(&format!("{path}/activate"), "Enable")),
        }
    };
    let all: &[Tab] =
        if visit.may_manage() { &[OVERVIEW, SECRET, VERIFY, SETTINGS] } else { &[OVERVIEW, VERIFY] };
    let content = html! {
        (heading(url(&endpoint.url), endpoint.description.as_ref().unwrap_or(&endpoint.id), actions))
        (trouble(visit, endpoint))
        (tabs("Endpoint", &path, all, tab))
        (content)
    };
    Screen::new(ENDPOINTS, format!("{} · {}", tab.0, endpoint.id), content)
}

/// What is wrong, what that means for its events, and what to do.
fn trouble(visit: &Visit<impl Reads>, endpoint: &EndpointView) -> Markup {
    match (endpoint.state, endpoint.health) {
        (EndpointState::Disabled, _) => {
            let replay = Form::default().with("endpoint_id", &endpoint.id).link(&visit.path("/replays"));
            let text = html! {
                (sentence(endpoint.disabled_reason.as_deref().unwrap_or("no reason was given")))
                " Once it is enabled, "
                a href=(replay) { "a replay" } " brings its dead letters, or the events that it missed."
            };
            notice("bad", "It gets no events.", text, html! {})
        }
        (EndpointState::Paused, _) => {
            notice("", "Paused.", "Its events are held, and are sent when it is resumed.", html! {})
        }
        (EndpointState::Active, Health::Failing) => {
            let text = html! {
                @if let Some(since) = endpoint.failing_since {
                    "Nothing has succeeded since " (time::with_distance(since, visit.engine.process.wall_time())) ". "
                }
                "Deliveries wait and are retried. After "
                    (time::length(visit.engine.settings.disable_after.as_secs()))
                " without a success, it is disabled."
            };
            let retry = visit.action(&format!("{}/resume", endpoint_path(endpoint)), "It is back: try now");
            notice("bad", "Failing.", text, retry)
        }
        (EndpointState::Active, Health::Slow) => {
            let text =
                "It is served after quicker endpoints. Store each event, answer, and do the work afterwards.";
            notice("warn", "Slow to answer.", text, html! {})
        }
        (EndpointState::Active, Health::Healthy) => html! {},
    }
}
