//! Revealing and rotating an endpoint's secret. It is read, and so audited, only when someone asks to see it.

use hookspan_api::{Rotation, Secrets};
use hookspan_core::service::Manage;
use hookspan_model::time::Time;
use hookspan_model::{Error, Scheme};
use maud::{Markup, html};

use super::{SECRET, frame};
use crate::portal::failure::Reply;
use crate::portal::form::Form;
use crate::portal::session::Posted;
use crate::portal::view::parts::{card, copyable, panel};
use crate::portal::view::{Done, time};
use crate::portal::visit::{Visit, endpoint_path, go_to};

const OVERLAP: &str = "overlap_seconds";
const OVERLAPS: [(&str, &str); 5] = [
    ("3600", "For 1 hour"),
    ("86400", "For 1 day"),
    ("259200", "For 3 days"),
    ("604800", "For 7 days"),
    ("0", "No overlap: it has leaked"),
];

pub async fn show(visit: Visit<Manage>) -> Reply {
    page(&visit, &Form::default().with(OVERLAP, "86400")).await
}

pub async fn rotate(visit: Visit<Manage>, Posted(form): Posted) -> Reply {
    let path = endpoint_path(&visit.endpoint().await?);
    let rotated = async {
        let overlap =
            form.get(OVERLAP).parse().map_err(|_| Error::invalid(OVERLAP, "choose one from the list"))?;
        let rotation = Rotation { overlap_seconds: Some(overlap), secret: form.given("secret") };
        visit.engine.secrets.rotate(&visit.access, &visit.id, rotation).await
    };
    match rotated.await {
        Ok(_) => go_to(&format!("{path}/secret?reveal=yes"), Done::Rotated),
        Err(error) => page(&visit, &form.refused(&visit.engine, &error)).await,
    }
}

async fn page(visit: &Visit<Manage>, form: &Form) -> Reply {
    let endpoint = visit.endpoint().await?;
    let secrets = match visit.query.given("reveal") {
        Some(_) => Some(visit.engine.secrets.get(&visit.access, &visit.id).await?),
        None => None,
    };
    let base = endpoint_path(&endpoint);
    let path = format!("{base}/secret");
    let (title, about) = match endpoint.scheme {
        Scheme::StandardEd25519 => ("Public key", "It can check signatures, and cannot make them."),
        _ => ("Signing secret", "Anyone who has it can sign, so keep it as you would a password."),
    };
    let toggle = html! {
        @if secrets.is_some() {
            a.button.small href=(path) { "Hide" }
        } @else {
            a.button.small href={ (path) "?reveal=yes" } { "Reveal" }
        }
    };
    let content = html! {
        .narrow {
            (panel(title, toggle, html! {
                .padded {
                    p.dim {
                        "Your receiver needs it to " a href={ (base) "/verify" } {
                            "verify deliveries"
                        } ". " (about)
                    }
                    @match &secrets {
                        Some(secrets) => (revealed(secrets, visit.engine.process.wall_time())),
                        None => p.secret.dim role="img" aria-label="Hidden" { code { ("•".repeat(28)) } },
                    }
                }
            }))
            (card("Rotate", visit.session.form(&path, html! {
                (form.alert())
                p.dim {
                    "Deliveries are signed with both the old and the new one while you change your receiver."
                }
                .pair {
                    (form.field(OVERLAP, "The old one keeps signing").select(OVERLAPS))
                    (form.field("secret", "Secret to import").hint("Leave it empty to have one made.")
                        .input("text"))
                }
                button { "Rotate secret" }
            })))
        }
    };
    frame(visit, &endpoint, SECRET, content).answering(form).in_project(visit)
}

fn revealed(secrets: &Secrets, now: Time) -> Markup {
    html! {
        p.secret { (copyable("current-secret", "the secret", &secrets.secret)) }
        @for (place, older) in secrets.older.iter().enumerate().rev() {
            p.window { "An older one also signs until " (time::with_distance(older.expires_at, now)) ":" }
            p.secret { (copyable(&format!("older-secret-{place}"), "the older secret", &older.secret)) }
        }
    }
}
