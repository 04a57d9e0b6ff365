//! One customer in the demo: a project, its endpoint, and a receiver that verifies each request.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use bytes::Bytes;
use hookspan_api::{Client, DeliveryView, NewEndpoint, NewEvent, NewProject, ProjectClient, Status};
use hookspan_signature::{ID_HEADER, Scheme, Verifier};
use parking_lot::{Mutex, MutexGuard};
use serde_json::value::RawValue;
use tokio::net::TcpListener;
use tokio::time::Instant;

use super::timeline::{Timeline, short};
use crate::json::Record;
use crate::manage::delivery;
use crate::output::{bad, dim, good, warn};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Arrival {
    pub id: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub is_verified: bool,
    pub status: StatusCode,
}

impl Arrival {
    pub fn is_signed_with(&self, secret: &str) -> bool {
        Verifier::new(Scheme::Standard, [secret])
            .is_ok_and(|verifier| verifier.verify(&self.headers, &self.body).is_ok())
    }
}

pub struct Receiver {
    /// The one secret that it knows.
    pub secret: String,
    /// Its next answers in turn; the last one stays.
    pub answers: Vec<StatusCode>,
    pub is_quiet: bool,
    pub arrivals: Vec<Arrival>,
    timeline: Timeline,
}

pub struct Customer {
    pub project: ProjectClient,
    pub endpoint_id: String,
    receiver: Arc<Mutex<Receiver>>,
}

impl Customer {
    pub async fn join(client: &Client, timeline: Timeline, id: &str) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/hooks", listener.local_addr()?);
        let project = client.project(id);
        client.create_project(&NewProject { id: Some(id.into()), ..Default::default() }).await?;
        let event_types = Some(Some(vec!["payment.*".into()]));
        let endpoint = project
            .create_endpoint(&NewEndpoint { url: url.clone(), event_types, ..Default::default() })
            .await?;
        timeline.tell("operator", format!("adds the project {id}, with an endpoint for payment.* at {url}"));

        let (secret, answers) = (endpoint.secret.context("no secret")?, vec![StatusCode::OK]);
        let receiver =
            Arc::new(Mutex::new(Receiver { secret, answers, is_quiet: false, arrivals: vec![], timeline }));
        let router = Router::new().route("/hooks", post(receive)).with_state(Arc::clone(&receiver));
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { endpoint_id: endpoint.id, project, receiver })
    }

    pub fn receiver(&self) -> MutexGuard<'_, Receiver> {
        self.receiver.lock()
    }

    /// Gives the id of the event's one delivery.
    pub async fn publish(&self, event_type: &str, payload: &str, key: &str) -> anyhow::Result<String> {
        let event = NewEvent::new(event_type, RawValue::from_string(payload.into())?);
        let event = self.project.publish(&event, Some(key)).await?;
        Ok(event.deliveries.first().context("an event got no delivery")?.id.to_string())
    }

    /// The delivery as the API has it, once it has come to `status`.
    pub async fn reaches(&self, id: &str, status: Status) -> anyhow::Result<DeliveryView> {
        let deadline = Instant::now() + PATIENCE;
        let delivery: DeliveryView =
            delivery::watch(&self.project, id, deadline, |now| now == status).await?.parse()?;
        ensure!(delivery.status == status, "{id} is {}, not {}", delivery.status.name(), status.name());
        Ok(delivery)
    }

    pub fn arrivals_of(&self, id: &str) -> Vec<Arrival> {
        self.receiver().arrivals.iter().filter(|arrival| arrival.id == id).cloned().collect()
    }

    /// How many requests came, all of which must have been verified.
    pub fn verified_requests(&self) -> anyhow::Result<usize> {
        let arrivals = &self.receiver().arrivals;
        ensure!(
            arrivals.iter().all(|arrival| arrival.is_verified),
            "a receiver got a request that did not verify"
        );
        Ok(arrivals.len())
    }
}

async fn receive(
    State(receiver): State<Arc<Mutex<Receiver>>>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    let mut receiver = receiver.lock();
    let id = headers.get(ID_HEADER).and_then(|id| id.to_str().ok()).unwrap_or_default().to_owned();
    let mut arrival = Arrival { id, headers, body, is_verified: false, status: StatusCode::UNAUTHORIZED };
    if arrival.is_signed_with(&receiver.secret) {
        arrival.is_verified = true;
        arrival.status =
            if receiver.answers.len() > 1 { receiver.answers.remove(0) } else { receiver.answers[0] };
    }
    let status = arrival.status;
    if !receiver.is_quiet || !arrival.is_verified {
        let event_type = serde_json::from_slice::<Record>(&arrival.body).map(|event| event.text("type"));
        receiver.timeline.line(
            "receiver",
            [
                if arrival.is_verified { good("✓ verifies ") } else { bad("✗ cannot verify ") },
                format!("{} ", event_type.unwrap_or_default()).into(),
                dim(short(&arrival.id)),
                " and answers ".into(),
                if status.is_success() { good(status.to_string()) } else { warn(status.to_string()) },
            ],
        );
    }
    receiver.arrivals.push(arrival);
    status
}
