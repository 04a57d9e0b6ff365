//! What every `Queue` and its `Inbox` do. Order is not among those things.

use std::sync::Arc;
use std::time::Duration;

use hookspan_core::ports::{
    Contact, Content, DeadLetter, DeliveryMessage, Dispatched, Inbox, ItemKey, MESSAGE_FORMAT, Message,
    Outgoing, Queue, Received, Verdict, Wake, WorkQueue,
};
use hookspan_model::id::{EventId, Incarnation, Route};
use hookspan_model::limits::MAX_DELAY;
use hookspan_model::time::{SECOND, Time};
use hookspan_model::words::DeadReason;
use serde_json::value::to_raw_value;
use tokio::time::{Instant, timeout};

use crate::{PATIENCE, becomes};

#[macro_export]
macro_rules! queue_suite {
    ($make:expr) => {
        $crate::cases! {
            queue,
            $make,
            messages_arrive_as_sent_and_name_their_queue,
            one_send_takes_any_number_and_size,
            a_delayed_message_does_not_come_early,
            a_message_put_off_comes_again_and_counts_its_receives,
            only_ready_messages_count_as_waiting,
            faults_and_dead_letters_leave_the_work_queues,
        }
    };
}

pub struct Queues<I> {
    pub queue: Arc<dyn Queue>,
    pub inbox: I,
}

impl<I: Inbox> Queues<I> {
    /// Receives `count` messages, and gives each the same verdict.
    async fn take(&self, count: usize, verdict: Verdict) -> Vec<Received> {
        let mut all = Vec::new();
        while all.len() < count {
            let batch =
                timeout(PATIENCE, self.inbox.receive()).await.expect("a message should come").unwrap();
            for (receipt, received) in batch {
                let dispatched = Dispatched { verdict: verdict.clone(), contact: Contact::Answered };
                self.inbox.settle(receipt, dispatched).await.unwrap();
                all.push(received);
            }
        }
        assert_eq!(all.len(), count);
        all
    }

    /// Sends the messages at once, and checks that those very ones arrive, each on its first receive.
    async fn relay(&self, messages: Vec<Outgoing>) {
        let mut sent: Vec<_> = messages.iter().map(|sent| (sent.message.encode(), sent.queue, 1)).collect();
        self.queue.send(messages).await.unwrap();
        let received = self.take(sent.len(), Verdict::Done).await;
        let mut received: Vec<_> =
            received.iter().map(|got| (got.message.encode(), got.queue, got.receives)).collect();
        sent.sort();
        received.sort();
        assert_eq!(received, sent);
    }

    async fn has_waiting(&self, count: u64) {
        becomes(count, async || self.queue.waiting().await.unwrap()).await;
    }
}

fn task(payload: Option<&str>) -> DeliveryMessage {
    let (project, endpoint) = (Incarnation(rand::random_range(1..4)), Incarnation(rand::random()));
    let content = |payload| Content {
        test: false,
        event_type: "payment.settled".into(),
        payload: to_raw_value(payload).unwrap(),
        kept_until: Time::END,
    };
    DeliveryMessage {
        revision: Some(u64::MAX),
        route: Arc::new(Route { project_id: "shop".into(), project, endpoint_id: "main".into(), endpoint }),
        event: EventId::new(rand::random(), 0, 0),
        token: rand::random(),
        content: payload.map(content).map(Arc::new),
    }
}

fn outgoing(queue: WorkQueue, task: DeliveryMessage) -> Outgoing {
    Outgoing { queue, delay: Duration::ZERO, message: Message::Delivery(task) }
}

fn first_attempt() -> Outgoing {
    outgoing(WorkQueue::Deliveries, task(None))
}

fn retry() -> Outgoing {
    outgoing(WorkQueue::Retries, task(None))
}

pub async fn messages_arrive_as_sent_and_name_their_queue(queues: Queues<impl Inbox>) {
    let wake =
        Wake { project: Incarnation(1), item: ItemKey::new("drain#1", " "), revision: u64::MAX, hops: 3 };
    let carrying = outgoing(WorkQueue::Deliveries, task(Some("<é😀> & \"quotes\"\r\n")));
    queues
        .relay(vec![first_attempt(), retry(), carrying, Outgoing { message: Message::Wake(wake), ..retry() }])
        .await;
}

pub async fn one_send_takes_any_number_and_size(queues: Queues<impl Inbox>) {
    let payload = "x".repeat(60_000);
    let large = (0..21).map(|_| outgoing(WorkQueue::Deliveries, task(Some(&payload))));
    queues.relay(Vec::new()).await;
    queues.relay(large.chain((0..33).map(|_| retry())).collect()).await;
}

pub async fn a_delayed_message_does_not_come_early(queues: Queues<impl Inbox>) {
    let (soon, sent_at) = (Outgoing { delay: SECOND * 3 / 2, ..retry() }, Instant::now());
    queues.queue.send(vec![Outgoing { delay: MAX_DELAY, ..retry() }, soon.clone()]).await.unwrap();
    assert_eq!(queues.take(1, Verdict::Done).await[0].message.encode(), soon.message.encode());
    assert!(sent_at.elapsed() >= soon.delay);
}

pub async fn a_message_put_off_comes_again_and_counts_its_receives(queues: Queues<impl Inbox>) {
    let (sent, sent_at) = (retry(), Instant::now());
    queues.queue.send(vec![sent.clone()]).await.unwrap();
    for (receives, verdict) in (1..).zip([Verdict::Later(SECOND), Verdict::Later(SECOND), Verdict::Done]) {
        let got = queues.take(1, verdict).await.remove(0);
        assert_eq!(
            (got.message.encode(), got.queue, got.receives),
            (sent.message.encode(), sent.queue, receives)
        );
        assert!(sent_at.elapsed() >= SECOND * (receives - 1));
    }
}

pub async fn only_ready_messages_count_as_waiting(queues: Queues<impl Inbox>) {
    queues.has_waiting(0).await;
    let messages = vec![first_attempt(), first_attempt(), retry(), Outgoing { delay: MAX_DELAY, ..retry() }];
    queues.queue.send(messages).await.unwrap();
    queues.has_waiting(3).await;
    queues.take(3, Verdict::Later(MAX_DELAY)).await;
    queues.has_waiting(0).await;
}

pub async fn faults_and_dead_letters_leave_the_work_queues(queues: Queues<impl Inbox>) {
    let dead = task(None);
    let letter = DeadLetter {
        format: MESSAGE_FORMAT,
        project: "shop".into(),
        delivery_id: dead.delivery(),
        event_id: dead.event,
        endpoint_id: "main".into(),
        event_type: "payment.settled".into(),
        attempts: 11,
        reason: DeadReason::Exhausted,
        last_status_code: Some(500),
        last_error: None,
        dead_at: jiff::Timestamp::UNIX_EPOCH,
    };
    queues.queue.send_dead_letters(Vec::new()).await.unwrap();
    queues.queue.send_dead_letters(vec![letter; 11]).await.unwrap();
    queues.queue.send(vec![first_attempt()]).await.unwrap();
    queues.take(1, Verdict::Fault("it makes no sense".into())).await;
    queues.has_waiting(0).await;
    queues.relay(vec![first_attempt()]).await;
}
