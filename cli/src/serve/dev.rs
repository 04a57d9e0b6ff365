//! `--dev`: loopback endpoints, a project to play with, and commands that work as printed.

use std::net::SocketAddr;

use anyhow::ensure;
use axum::body::Body;
use axum::http::{Request, StatusCode, header};
use hookspan_core::Engine;
use hookspan_core::ports::Vault;
use hookspan_core::settings::Settings;
use hookspan_embedded::Data;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use secrecy::{ExposeSecret, SecretString};

use super::DEFAULT_ADDRESS;
use crate::output::{dim, say};

const PROJECT: &str = "demo";
const PAYLOAD: &str = r#"{"payment_id":"pay_1","amount":"25.00"}"#;
/// Kept in the key file, so that what was printed works after a restart. It opens nothing without `--dev`.
const DEV_KEY: &str = "dev-key";

/// Each type's name, and the body that puts it in the catalogue.
pub const PAYMENT_TYPES: &[(&str, &str)] = &[
    (
        "payment.detected",
        r#"{"description":"A payment was seen, and may still fail","example":{"payment_id":"pay_1","amount":"25.00","currency":"USD"}}"#,
    ),
    (
        "payment.settled",
        r#"{"description":"A payment went through","example":{"payment_id":"pay_1","amount":"25.00","currency":"USD"}}"#,
    ),
    (
        "payment.finalized",
        r#"{"description":"A payment can no longer be undone","example":{"payment_id":"pay_1","amount":"25.00","currency":"USD"}}"#,
    ),
    (
        "payment.reorged",
        r#"{"description":"A settled payment was undone","unavailable":"reversals are not tracked; wait for payment.finalized"}"#,
    ),
];

pub struct Session {
    key: SecretString,
    /// The operator's own key is not printed.
    key_is_shown: bool,
}

impl Session {
    pub async fn prepare(settings: &mut Settings, data: &Data) -> anyhow::Result<Self> {
        settings.allow_networks.extend(["127.0.0.0/8".parse()?, "::1/128".parse::<ipnet::IpNet>()?]);
        if let Some(key) = settings.api_key.clone() {
            return Ok(Self { key, key_is_shown: false });
        }
        let key = match data.vault.get(DEV_KEY, None).await? {
            Some(key) => key,
            None => {
                let key = format!("hsk_dev_{:032x}", rand::random::<u128>()).into();
                data.vault.put(DEV_KEY, &"0".repeat(32), &key).await?;
                key
            }
        };
        settings.api_key = Some(key.clone());
        Ok(Self { key, key_is_shown: true })
    }

    /// Adds what is missing, and leaves alone what the developer has changed.
    pub async fn seed(&self, engine: &Engine) -> anyhow::Result<()> {
        let api = TowerToHyperService::new(hookspan_http::router(engine.clone()));
        let call = async |method: &str, path: &str, body: String| {
            let request = Request::builder()
                .method(method)
                .uri(path)
                .header(header::AUTHORIZATION, format!("Bearer {}", self.key.expose_secret()))
                .header(header::CONTENT_TYPE, "application/json");
            let status = api.call(request.body(Body::from(body))?).await?.status();
            let expected =
                status.is_success() || matches!(status, StatusCode::NOT_FOUND | StatusCode::CONFLICT);
            ensure!(expected, "cannot seed the data for --dev: {method} {path} gave {status}");
            Ok(status)
        };
        for (name, body) in PAYMENT_TYPES {
            let path = format!("/v1/event-types/{name}");
            if call("GET", &path, String::new()).await? == StatusCode::NOT_FOUND {
                call("PUT", &path, (*body).into()).await?;
            }
        }
        call("POST", "/v1/projects", format!(r#"{{"id":"{PROJECT}","name":"Demo"}}"#)).await.map(drop)
    }

    pub fn suggest(&self, address: SocketAddr) {
        let key = if self.key_is_shown { self.key.expose_secret() } else { "$HOOKSPAN_API_KEY" };
        let mut hookspan = format!("HOOKSPAN_API_KEY={key} hookspan");
        if address.to_string() != DEFAULT_ADDRESS {
            hookspan = format!("HOOKSPAN_URL=http://{address} {hookspan}");
        }
        let event = format!(r#"{{"type":"payment.settled","payload":{PAYLOAD}}}"#);
        say!("");
        say!(dim(format!(
            "Loopback endpoints are allowed, and the project \"{PROJECT}\" is ready. Receive its webhooks:"
        )));
        say!(format!("  {hookspan} listen --project {PROJECT}"));
        say!(dim("Then publish one, either way:"));
        say!(format!("  {hookspan} publish --project {PROJECT} payment.settled '{PAYLOAD}'"));
        say!(format!(
            "  curl http://{address}/v1/projects/{PROJECT}/events -H \"Authorization: Bearer {key}\" \
             -H 'Content-Type: application/json' -d '{event}'"
        ));
        say!("");
    }
}
