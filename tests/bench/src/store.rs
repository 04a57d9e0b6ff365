//! How look-ups and throughput hold up as the store grows.

use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use crate::Options;
use crate::client::Client;
use crate::ledger::Ledger;
use crate::load::{Load, Shape};
use crate::receiver::{Behaviour, Receiver};
use crate::report::{heading, millis, percentile, row, whole};
use crate::target::{Server, Target};
use crate::throughput::{Figures, ONE_ENDPOINT, measure};

const SAMPLES: usize = 21;
/// By then the server has done all that the filling gave it to do.
const AUDITED: Duration = Duration::from_secs(12);
/// In the catalogue and never published: the filter that has the most to skip.
const RARE_TYPE: &str = "payment.rare";

/// Each word in capitals stands for that field of an event picked at random.
const LOOK_UPS: &[(&str, &str)] = &[
    ("An event by id", "events/EVENT"),
    ("Events by tag", "events?tag=order-NUMBER"),
    ("Events by idempotency key", "events?idempotency_key=key-NUMBER"),
    ("Events by time", "events?until=TIME"),
    ("Events of a common type", "events?type=payment.settled"),
    ("Events of a type that never occurs", "events?type=payment.rare"),
    ("The newest events", "events"),
    ("The feed", "feed"),
    ("A delivery by id", "deliveries/DELIVERY"),
    ("An event's deliveries", "deliveries?event_id=EVENT"),
    ("An endpoint's deliveries", "deliveries?endpoint_id=0"),
    ("Deliveries by time", "deliveries?until=TIME"),
    ("Dead letters", "deliveries?status=dead"),
];

pub async fn report(options: &Options) -> anyhow::Result<()> {
    let stored = options.stored as usize;
    let (few, many) = (stored / 50, stored / 5);
    let target = Target::hookspan(options, &[]).await?;
    let (api, receiver) = (&target.api, Receiver::start(Behaviour::Quick, Ledger::new(1, 2000))?);
    api.connect().await?.call("PUT", &format!("/v1/event-types/{RARE_TYPE}"), json!({})).await?;
    let projects = api.add_projects(1, 1, &receiver).await?;
    let shape = Shape { idempotency_keys: true, tags: true, ..Shape::BATCHES };
    let load = Load { api, projects: &projects, ledger: &receiver.ledger, shape };
    let mut timings = Vec::new();
    for (added, total) in [(few, few), (many - few, many)] {
        load.flood_with(added).await?;
        receiver.ledger.settle().await?;
        timings.push(time_look_ups(&mut api.connect().await?, &projects[0], total).await?);
    }
    let sizes = [few, many].map(|events| format!("ms among {} events", whole(events as f64)));
    heading("Look-ups in one project", &["Median of a page or look-up", &sizes[0], &sizes[1]]);
    for (index, (name, _)) in LOOK_UPS.iter().enumerate() {
        row(&[name, &millis(timings[0][index]), &millis(timings[1][index])]);
    }

    // The rest go to projects with no endpoint, which is several times as quick.
    let (projects, ledger) = (&api.add_projects(10, 0, &receiver).await?, &Ledger::new(0, 0));
    Load { api, projects, ledger, shape: Shape::BATCHES }.flood_with(stored - many).await?;
    tokio::time::sleep(AUDITED).await;
    let full = measure(&ONE_ENDPOINT, &target, options.duration()).await?;
    let empty = measure(&ONE_ENDPOINT, &Target::hookspan(options, &[]).await?, options.duration()).await?;
    heading("A large store", &Figures::COLUMNS);
    empty.print("One endpoint, empty store", Server::Hookspan);
    let share = whole(100.0 * full.rate / empty.rate);
    full.print(&format!("The same with {} events stored ({share}%)", whole(stored as f64)), Server::Hookspan);
    Ok(())
}

async fn time_look_ups(client: &mut Client, project: &str, events: usize) -> anyhow::Result<Vec<Duration>> {
    let mut timings = vec![Vec::new(); LOOK_UPS.len()];
    for _ in 0..SAMPLES {
        // Not the event that is then looked up by tag and key, which would be warm.
        let known = format!("/v1/projects/{project}/events?tag=order-{}", rand::random_range(..events));
        let page = client.call("GET", &known, Value::Null).await?;
        let field = |pointer| page.pointer(pointer).and_then(Value::as_str).context("a tag finds no event");
        for ((_, pattern), timings) in LOOK_UPS.iter().zip(&mut timings) {
            let path = pattern
                .replace("EVENT", field("/data/0/id")?)
                .replace("DELIVERY", field("/data/0/deliveries/0/id")?)
                .replace("TIME", field("/data/0/created_at")?)
                .replace("NUMBER", &rand::random_range(..events).to_string());
            let start = Instant::now();
            client.send(("GET", &format!("/v1/projects/{project}/{path}")), "", &[], |_| ()).await?;
            timings.push(start.elapsed());
        }
    }
    Ok(timings.iter_mut().map(|timings| percentile(timings, 50)).collect())
}
