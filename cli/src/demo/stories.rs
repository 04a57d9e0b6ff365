//! What the demo plays. Each story checks what it tells, against both the receiver and the API.

use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::StatusCode;
use hookspan_api::{
    Client, Code, DeadReason, DeliveryQuery, DeliveryView, EndpointFields, Error, Rotation, Status,
};
use jiff::Timestamp;

use super::customer::Customer;
use super::timeline::{Timeline, short};
use crate::json::Record;
use crate::output::{bad, count, dim, good, warn};
use crate::serve::PAYMENT_TYPES;

const SETTLED: &str = "payment.settled";
const OVERLAP_SECONDS: u32 = 4;
const PACE: Duration = Duration::from_millis(50);

/// Gives the number of requests that the receivers got.
pub async fn play(client: &Client, timeline: Timeline) -> anyhow::Result<usize> {
    for (name, json) in PAYMENT_TYPES {
        client.put_event_type(name, &serde_json::from_str(json)?).await?;
    }
    let enter = async |title, project| {
        timeline.chapter(title);
        Customer::join(client, timeline, project).await
    };
    let acme = enter("1. A payment is detected, settled and finalized", "acme").await?;
    payment(&acme, timeline).await?;
    let flaky = enter("2. A flaky receiver is retried", "flaky").await?;
    retries(&flaky, timeline).await?;
    let down = enter("3. A dead receiver's delivery becomes a dead letter, and is replayed", "down").await?;
    dead_letter(&down, timeline).await?;
    let careful = enter("4. A secret is rotated under traffic, with no delivery dropped", "careful").await?;
    rotation(&careful, timeline).await?;
    timeline.chapter("5. A subscription to an unavailable type is refused");
    refusal(client, &acme, timeline).await?;
    [acme, flaky, down, careful].iter().map(Customer::verified_requests).sum()
}

async fn payment(customer: &Customer, timeline: Timeline) -> anyhow::Result<()> {
    let stages = [("payment.detected", 0), (SETTLED, 1), ("payment.finalized", 12)];
    let mut last = None;
    for (event_type, confirmations) in stages {
        let payload = format!(r#"{{"payment":"pay_42","amount":12.50,"confirmations":{confirmations}}}"#);
        timeline.line("operator", [format!("publishes {event_type} ").into(), dim(&payload)]);
        let id = customer.publish(event_type, &payload, event_type).await?;
        customer.reaches(&id, Status::Succeeded).await?;
        let [arrival] = &customer.arrivals_of(&id)[..] else {
            anyhow::bail!("{id} did not arrive just once")
        };
        let event: Record = serde_json::from_slice(&arrival.body)?;
        ensure!(event.raw("data").get() == payload, "the payload's bytes changed on the way");
        last = Some((event_type, payload, id));
    }
    let (event_type, payload, id) = last.context("a payment has stages")?;
    timeline.tell("operator", format!("publishes {event_type} again, with the same idempotency key"));
    ensure!(
        customer.publish(event_type, &payload, event_type).await? == id,
        "a repeated key made a second event"
    );
    timeline.tell(
        "hookspan",
        good("gives its first reply again: three events, each delivered once, byte for byte"),
    );
    Ok(())
}

async fn retries(customer: &Customer, timeline: Timeline) -> anyhow::Result<()> {
    let answers = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::INTERNAL_SERVER_ERROR, StatusCode::OK];
    customer.receiver().answers = answers.into();
    timeline.tell("operator", format!("publishes {SETTLED}"));
    let id = customer.publish(SETTLED, r#"{"payment":"pay_43"}"#, "pay_43").await?;
    let logged = attempts(&customer.reaches(&id, Status::Succeeded).await?);
    ensure!(
        logged == answers.map(|status| status.as_str().to_owned()),
        "the attempts logged were {logged:?}"
    );
    let arrivals = customer.arrivals_of(&id);
    let is_same =
        arrivals.len() == answers.len() && arrivals.iter().all(|arrival| arrival.body == arrivals[0].body);
    ensure!(is_same, "the retries did not carry the same id and bytes");
    let outcome =
        format!("logs {} as succeeded ({}); its id and bytes never changed", short(&id), logged.join(", "));
    timeline.tell("hookspan", good(outcome));
    Ok(())
}

async fn dead_letter(customer: &Customer, timeline: Timeline) -> anyhow::Result<()> {
    customer.receiver().answers = vec![StatusCode::BAD_GATEWAY];
    timeline.tell("operator", format!("publishes {SETTLED}"));
    let id = customer.publish(SETTLED, r#"{"payment":"pay_44"}"#, "pay_44").await?;
    let dead = customer.reaches(&id, Status::Dead).await?;
    let dead_letters = DeliveryQuery { status: Some(Status::Dead), ..Default::default() };
    let listed = customer.project.list_deliveries(dead_letters).rest().await?;
    ensure!(listed.iter().any(|delivery| delivery.id == dead.id), "{id} is not among the dead letters");
    let reason = dead.reason.map_or("no reason", DeadReason::name);
    let tried = count(attempts(&dead).len() as u64, "attempt");
    timeline.tell("hookspan", bad(format!("lists {} as a dead letter: {reason} after {tried}", short(&id))));

    customer.receiver().answers = vec![StatusCode::OK];
    timeline.tell("customer", "mends the receiver, and replays the dead letter");
    customer.project.replay_delivery(&id).await?;
    let logged = attempts(&customer.reaches(&id, Status::Succeeded).await?);
    let taken = customer.arrivals_of(&id).iter().filter(|arrival| arrival.status.is_success()).count();
    ensure!(taken == 1, "the replay was taken {taken} times");
    timeline.tell("hookspan", good(format!("logs {} as succeeded ({})", short(&id), logged.join(", "))));
    Ok(())
}

async fn rotation(customer: &Customer, timeline: Timeline) -> anyhow::Result<()> {
    let old = customer.receiver().secret.clone();
    customer.receiver().is_quiet = true;
    let mut published = 0;
    // Publishes steadily for a time, and gives what arrived.
    let mut traffic = async |lasting: Duration| {
        let (started, mut arrivals) = (std::time::Instant::now(), Vec::new());
        while arrivals.is_empty() || started.elapsed() < lasting {
            published += 1;
            let id = customer
                .publish(SETTLED, &format!(r#"{{"n":{published}}}"#), &format!("n{published}"))
                .await?;
            customer.reaches(&id, Status::Succeeded).await?;
            arrivals.extend(customer.arrivals_of(&id));
            tokio::time::sleep(PACE).await;
        }
        anyhow::Ok(arrivals)
    };
    let verifies = |arrivals: &[_], how: &str| {
        let events = count(arrivals.len() as u64, "event");
        timeline.line("receiver", [good("✓ verifies "), format!("{events} {how}").into()]);
    };

    timeline.tell("operator", format!("publishes a steady stream of {SETTLED}"));
    verifies(&traffic(6 * PACE).await?, "with the old secret");

    let overlap = Rotation { overlap_seconds: Some(OVERLAP_SECONDS), secret: None };
    let rotated = customer.project.rotate_secret(&customer.endpoint_id, &overlap).await?;
    let (new, ends) = (rotated.secret, rotated.older.first().context("no overlap")?.expires_at);
    timeline.tell("customer", format!("rotates the secret, with an overlap of {OVERLAP_SECONDS}s"));
    // A change may take a second to govern attempts.
    let mut during = traffic(Duration::from_secs(1)).await?;
    during.extend(traffic(Duration::ZERO).await?);
    ensure!(during.last().is_some_and(|last| last.is_signed_with(&new)), "the new secret does not sign");
    let both =
        during.iter().filter(|arrival| arrival.is_signed_with(&old) && arrival.is_signed_with(&new)).count();
    verifies(&during, &format!("still with the old secret; {both} are signed with both"));

    customer.receiver().secret.clone_from(&new);
    timeline.tell("customer", "gives the receiver the new secret");
    let left = Duration::try_from(ends.duration_since(Timestamp::now())).unwrap_or_default();
    verifies(&traffic(left + PACE).await?, "with the new secret, as the overlap ends");
    let after = traffic(6 * PACE).await?;
    ensure!(
        after.iter().all(|arrival| !arrival.is_signed_with(&old)),
        "the old secret signs after its overlap"
    );
    verifies(&after, "after the overlap; the old secret no longer signs");

    let requests = customer.verified_requests()?;
    ensure!(requests == published, "{published} events were published, and {requests} arrived");
    timeline.tell(
        "hookspan",
        good(format!("has delivered {requests} of {published}, each at its first attempt")),
    );
    Ok(())
}

async fn refusal(client: &Client, customer: &Customer, timeline: Timeline) -> anyhow::Result<()> {
    let catalogue = client.list_event_types(Default::default()).rest().await?;
    let unavailable = catalogue.iter().find(|event_type| event_type.unavailable.is_some());
    let name = unavailable.context("no event type is unavailable")?.name.clone();
    timeline.tell("customer", format!("subscribes the endpoint of acme to {name}"));
    let fields = EndpointFields { event_types: Some(Some(vec![name])), ..Default::default() };
    let refusal = match customer.project.update_endpoint(&customer.endpoint_id, &fields).await {
        Err(Error::Refused { refusal, .. }) if refusal.code() == Code::EventTypeUnavailable => refusal,
        Err(error) => return Err(error.into()),
        Ok(_) => anyhow::bail!("the subscription was accepted"),
    };
    timeline
        .line("hookspan", [warn(format!("refuses with {}: ", refusal.code_name())), refusal.detail.into()]);
    let kept = customer.project.get_endpoint(&customer.endpoint_id).await?.event_types;
    ensure!(kept.unwrap_or_default() == ["payment.*"], "the refused subscription was stored");
    Ok(())
}

/// The status code of each attempt in a delivery's log.
fn attempts(delivery: &DeliveryView) -> Vec<String> {
    let codes = delivery.attempts.iter().flatten().map(|attempt| attempt.status_code);
    codes.map(|code| code.map(|code| code.to_string()).unwrap_or_default()).collect()
}
