//! Adding, changing and deleting an endpoint.

use std::collections::BTreeMap;

use hookspan_api::{BodyForm, EventType, OnClientError};
use hookspan_core::service::Manage;
use hookspan_model::Scheme;
use maud::{Markup, html};

use super::input::{self, TICKED};
use super::{SETTINGS, frame};
use crate::portal::failure::Reply;
use crate::portal::form::Form;
use crate::portal::session::Posted;
use crate::portal::view::layout::{ENDPOINTS, Screen};
use crate::portal::view::parts::{card, heading};
use crate::portal::view::{Done, words};
use crate::portal::visit::{Visit, endpoint_path, go_to};

/// The fields that are folded away while they are empty.
const ADVANCED: [&str; 6] = ["id", "secret", "signature_header", "headers", "filter", "rate_limit"];

pub async fn blank(visit: Visit<Manage>) -> Reply {
    new_page(&visit, &Form::default().with("scheme", visit.engine.settings.default_scheme.name())).await
}

pub async fn create(visit: Visit<Manage>, Posted(form): Posted) -> Reply {
    let created = async { visit.engine.endpoints.create(&visit.access, input::new_endpoint(&form)?).await };
    match created.await {
        Ok(endpoint) => go_to(&format!("{}/secret?reveal=yes", endpoint_path(&endpoint)), Done::Added),
        Err(error) => new_page(&visit, &form.refused(&visit.engine, &error)).await,
    }
}

pub async fn show(visit: Visit<Manage>) -> Reply {
    settings_page(&visit, None).await
}

pub async fn save(visit: Visit<Manage>, Posted(form): Posted) -> Reply {
    let known = visit.endpoint().await?;
    let saved = async {
        visit.engine.endpoints.update(&visit.access, &visit.id, input::changes(&form, &known)?).await
    };
    match saved.await {
        Ok(endpoint) => go_to(&endpoint_path(&endpoint), Done::Saved),
        Err(error) => settings_page(&visit, Some(form.refused(&visit.engine, &error))).await,
    }
}

pub async fn delete(visit: Visit<Manage>, _: Posted) -> Reply {
    visit.engine.endpoints.delete(&visit.access, &visit.id).await?;
    go_to(&visit.path(""), Done::Deleted)
}

async fn new_page(visit: &Visit<Manage>, form: &Form) -> Reply {
    let catalogue = visit.engine.catalogue.of_project(&visit.access).await?;
    let only_when_new = html! {
        .pair {
            (form.field("id", "Id")
                .hint("A name for it in logs and the API. One is made up if you give none.").input("text"))
            (form.field("secret", "Secret to import")
                .hint("To keep the one that your receiver has. Otherwise one is made.").input("text"))
        }
    };
    let content = html! {
        (heading("Add an endpoint", "It gets events that are published from now on.", html! {}))
        section.card.padded.narrow {
            (visit.session.form(&visit.path("/new-endpoint"), html! {
                (fields(form, &catalogue, only_when_new))
                .actions {
                    button.primary { "Add endpoint" }
                    a.button.quiet href=(visit.path("")) { "Cancel" }
                }
            }))
        }
    };
    Screen::new(ENDPOINTS, "Add an endpoint", content).answering(form).in_project(visit)
}

async fn settings_page(visit: &Visit<Manage>, refused: Option<Form>) -> Reply {
    let (endpoint, catalogue) =
        (visit.endpoint().await?, visit.engine.catalogue.of_project(&visit.access).await?);
    let (form, path) =
        (refused.unwrap_or_else(|| input::of(&endpoint, &catalogue)), endpoint_path(&endpoint));
    let content = html! {
        section.card.padded.narrow {
            (visit.session.form(&format!("{path}/settings"), html! {
                (fields(&form, &catalogue, html! {}))
                .actions { button.primary { "Save changes" } a.button.quiet href=(path) { "Cancel" } }
            }))
        }
        .narrow {
            (card("Delete this endpoint", visit.session.form(&format!("{path}/delete"), html! {
                p.dim { "To stop its events for a while, pause it instead." }
                label.choice {
                    input type="checkbox" required;
                    span { "Cancel what it is still owed, and destroy its secret. This cannot be undone." }
                }
                button.danger { "Delete endpoint" }
            })))
        }
    };
    frame(visit, &endpoint, SETTINGS, content).answering(&form).in_project(visit)
}

fn fields(form: &Form, catalogue: &[EventType], more: Markup) -> Markup {
    let unfolded = form.is_refused() || ADVANCED.iter().any(|name| !form.get(name).is_empty());
    let policies = OnClientError::ALL.iter().map(|policy| (policy.name(), words::on_client_error(*policy)));
    html! {
        (form.alert())
        (form.field("url", "URL").example("https://example.com/webhooks").required()
            .hint("A public HTTPS address. Redirects are not followed.").input("url"))
        (form.field("description", "Description").textarea("words"))
        (type_picker(form, catalogue))
        details.advanced open[unfolded] {
            summary { "Advanced settings" }
            .pair {
                (form.field("scheme", "Signature scheme")
                    .select(Scheme::ALL.map(|one| (one.name(), words::scheme(one)))))
                (form.field("body", "Body")
                    .select(BodyForm::ALL.iter().map(|one| (one.name(), words::body(*one)))))
            }
            (form.field("signature_header", "Signature header").example("X-Signature")
                .hint("Renames X-Signature, under the two timestamp schemes.").input("text"))
            (form.field("headers", "Custom headers").example("X-Event: {event_type}")
                .hint("One on each line. A value may hold {event_type}, {event_id} and {attempt}.")
                .textarea("code"))
            (form.field("filter", "Payload filter").example(r#"{"/currency": ["EUR", "USD"]}"#)
                .hint("JSON pointers into the payload, each with a value or a list. All must match.")
                .textarea("code"))
            .pair {
                (form.field("rate_limit", "Rate limit").hint("Requests a second. Empty means no limit.")
                    .input("text"))
                (form.field("on_client_error", "On a 4xx answer").select(policies))
            }
            (more)
        }
    }
}

fn type_picker(form: &Form, catalogue: &[EventType]) -> Markup {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for known in catalogue {
        families.entry(input::family(&known.name)).or_default().push(known);
    }
    let choice = |pattern: &str, about: Option<&str>, unavailable: bool| {
        let ticked = form.all(TICKED).any(|own| own == pattern);
        html! {
            label.choice {
                // One that is ticked stays usable, so that it is neither dropped unseen nor stuck.
                input type="checkbox" name=(TICKED) value=(pattern) checked[ticked]
                    disabled[unavailable && !ticked];
                span { code { (pattern) } @if let Some(about) = about { " " span.dim { (about) } } }
            }
        }
    };
    html! {
        fieldset {
            legend { "Event types" }
            p.hint { "Choose none to get every type, those that are added later too." }
            .picker {
                @for (family, members) in &families {
                    .family {
                        @if let Some(family) = family {
                            @let unavailable = members.iter().all(|known| known.unavailable.is_some());
                            .whole-family {
                                (choice(family, Some("All of these, and later ones"), unavailable))
                            }
                        }
                        @for known in members {
                            @let reason =
                                known.unavailable.as_ref().map(|reason| format!("Unavailable: {reason}"));
                            @let about = reason.as_deref().or(known.description.as_deref());
                            (choice(&known.name, about, reason.is_some()))
                        }
                    }
                }
            }
            (form.field("event_types", "Other patterns")
                .hint("Parted by commas. A * stands for any text, as in *.failed.")
                .input("text"))
        }
    }
}
