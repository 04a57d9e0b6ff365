//! What is particular to the queue in memory. The conformance suite covers what every queue does.

use hookspan_core::ports::{Contact, Content, DeliveryMessage, ItemKey, Wake};
use hookspan_model::id::{EventId, Incarnation, Route};
use hookspan_model::time::Time;

use super::load::{ENDPOINT_PAYLOAD_BYTES, MESSAGES};
use super::*;

const CAPS: Caps = Caps { first: 4, endpoint: 256, project: 512, total: 1024 };

fn now(message: Message) -> Outgoing {
    Outgoing { queue: WorkQueue::Deliveries, delay: Duration::ZERO, message }
}

fn task(endpoint: u64, payload_bytes: usize) -> Outgoing {
    let (project, endpoint) = (Incarnation(1), Incarnation(endpoint));
    let route = Arc::new(Route { project_id: "p".into(), project, endpoint_id: "e".into(), endpoint });
    let payload = serde_json::value::RawValue::from_string("1".repeat(payload_bytes)).ok();
    let content = payload.map(|payload| {
        Arc::new(Content { event_type: "t".into(), payload, kept_until: Time::END, test: false })
    });
    now(Message::Delivery(DeliveryMessage { route, event: EventId::MIN, token: 0, revision: None, content }))
}

#[tokio::test]
async fn a_full_queue_refuses_the_backlog_and_nobody_else() {
    let queue = MemoryQueue::new(CAPS);
    queue.send(vec![task(1, 0); MESSAGES]).await.unwrap();
    let wake = now(Message::Wake(Wake {
        project: Incarnation(1),
        item: ItemKey::new("p", "s"),
        revision: 0,
        hops: 0,
    }));
    let refused = queue.send(vec![task(1, 0), task(2, 0), wake]).await;
    assert!(matches!(refused, Err(PortError::Throttled(_))));
    assert_eq!(queue.waiting().await.unwrap(), MESSAGES as u64 + 2);

    let endpoint = |(_, received): (Receipt, Received)| match received.message {
        Message::Delivery(task) => Some(task.route.endpoint.0),
        Message::Wake(_) => None,
    };
    let received: Vec<_> = queue.receive().await.unwrap().into_iter().map(endpoint).collect();
    assert_eq!(received, [None, Some(1), Some(2), Some(1), Some(1), Some(1)]);
}

#[tokio::test]
async fn a_backlog_loses_its_payloads_and_others_keep_theirs() {
    let queue = MemoryQueue::new(CAPS);
    for _ in 0..2 {
        let backlog = (0..100).map(|_| task(1, ENDPOINT_PAYLOAD_BYTES / 64));
        queue.send(backlog.chain([task(2, 100)]).collect()).await.unwrap();
        let mut carried = [0, 0];
        while queue.waiting().await.unwrap() > 0 {
            for (receipt, received) in queue.receive().await.unwrap() {
                let Message::Delivery(task) = received.message else { panic!("no wake was sent") };
                carried[task.route.endpoint.0 as usize - 1] += usize::from(task.content.is_some());
                queue
                    .settle(receipt, Dispatched { verdict: Verdict::Done, contact: Contact::None })
                    .await
                    .unwrap();
            }
        }
        assert_eq!(carried, [64, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn past_a_bound_a_turn_starts_only_as_another_ends_or_grows_old() {
    let (queue, began) = (MemoryQueue::new(CAPS), Instant::now());
    queue.state.lock().young.most = 3;
    queue.send((0..9).map(|endpoint| task(endpoint, 0)).collect()).await.unwrap();
    let mut open = queue.receive().await.unwrap();
    assert_eq!(open.len(), 3);

    let done = Dispatched { verdict: Verdict::Done, contact: Contact::Answered };
    queue.settle(open.remove(0).0, done).await.unwrap();
    assert_eq!((queue.receive().await.unwrap().len(), began.elapsed()), (1, Duration::ZERO));
    assert_eq!((queue.receive().await.unwrap().len(), began.elapsed()), (3, young::YOUTH));
}
