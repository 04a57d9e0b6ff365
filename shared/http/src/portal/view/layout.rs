//! What is around every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use hookspan_core::service::{Manage, Oversee, Reads};
use maud::{DOCTYPE, Markup, html};

use super::Done;
use crate::portal::assets;
use crate::portal::failure::Reply;
use crate::portal::form::Form;
use crate::portal::session::Session;
use crate::portal::visit::{OperatorVisit, Visit};

/// A label, and the rest of its path.
pub type Tab = (&'static str, &'static str);

pub const ENDPOINTS: Tab = ("Endpoints", "");
pub const DELIVERIES: Tab = ("Deliveries", "/deliveries");
pub const EVENTS: Tab = ("Events", "/events");
pub const DEAD_LETTERS: Tab = ("Dead letters", "/dead-letters");
pub const REPLAYS: Tab = ("Replays", "/replays");
pub const EVENT_TYPES: Tab = ("Event types", "/event-types");
pub const HEALTH: Tab = ("Health", "/health");
pub const PROJECTS: Tab = ("Projects", "/projects");

pub struct Screen {
    tab: Tab,
    title: String,
    content: Markup,
    status: StatusCode,
    reload: Option<u64>,
}

impl Screen {
    pub fn new(tab: Tab, title: impl Into<String>, content: Markup) -> Self {
        Self { tab, title: title.into(), content, status: StatusCode::OK, reload: None }
    }

    /// Takes the status of the form's refusal, if it has one.
    pub fn answering(self, form: &Form) -> Self {
        Self { status: form.status(), ..self }
    }

    /// For a page whose subject is about to change.
    pub fn reloading(self, seconds: Option<u64>) -> Self {
        Self { reload: seconds, ..self }
    }

    pub fn in_project(self, visit: &Visit<impl Reads>) -> Reply {
        let project = visit.engine.projects.get(&visit.access);
        let name = project.name.unwrap_or(project.id);
        let place = html! {
            @if visit.session.caller.may::<Oversee>() { a.crumb href="/portal/projects" { "Projects" } }
            span.crumb.here { (name) }
        };
        let all = [ENDPOINTS, DELIVERIES, EVENTS, DEAD_LETTERS, REPLAYS, EVENT_TYPES];
        let tabs = tabs("Project", &visit.path(""), &all, self.tab);
        self.render(&name, &visit.session, &visit.query, place, tabs)
    }

    pub fn for_operator(self, visit: &OperatorVisit) -> Reply {
        let tabs = tabs("Deployment", "/portal", &[HEALTH, PROJECTS, EVENT_TYPES], self.tab);
        self.render("Hookspan", &visit.session, &visit.query, html! { span.crumb.here { "Operator" } }, tabs)
    }

    fn render(self, owner: &str, session: &Session, query: &Form, place: Markup, tabs: Markup) -> Reply {
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            header.top {
                .bar {
                    (brand())
                    (place)
                    .account {
                        @if !session.caller.may::<Manage>() { span.badge { "Read only" } }
                        (session.form("/portal/sign-out", html! { button.quiet { "Sign out" } }))
                    }
                }
                (tabs)
            }
            main #content tabindex="-1" {
                @if let Some(message) = Done::message(query.get("done")) {
                    .notice.good role="status" { p { (message) } }
                }
                (self.content)
            }
            footer { "Times are in UTC." }
        };
        Ok((self.status, document(&format!("{} · {owner}", self.title), self.reload, body)).into_response())
    }
}

pub fn tabs(label: &str, base: &str, all: &[Tab], current: Tab) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for tab in all {
                a href={ (base) (tab.1) } aria-current=[(*tab == current).then_some("page")] { (tab.0) }
            }
        }
    }
}

/// A page with no navigation, for those who may not be signed in.
pub fn alone(title: &str, content: Markup) -> Html<String> {
    let body = html! { main.alone { (brand()) section.card.padded { h1 { (title) } (content) } } };
    document(&format!("{title} · Hookspan"), None, body)
}

fn brand() -> Markup {
    html! {
        a.brand href="/portal" aria-label="Hookspan" {
            img src=(assets::address("icon.svg")) alt="" width="26" height="26";
            span { "Hookspan" }
        }
    }
}

fn document(title: &str, reload: Option<u64>, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                meta name="robots" content="noindex";
                @if let Some(seconds) = reload { meta http-equiv="refresh" content=(seconds); }
                title { (title) }
                link rel="icon" href=(assets::address("icon.svg"));
                link rel="stylesheet" href=(assets::address("portal.css"));
                script type="module" src=(assets::address("portal.js")) {}
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}
