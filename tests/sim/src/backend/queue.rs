//! SQS: delays, visibility, the limit on messages in flight, and fair queuing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hookspan_core::ports::WorkQueue;
use hookspan_model::id::Incarnation;
use hookspan_model::time::Time;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::plan::Plan;

const IN_FLIGHT: usize = 120_000;

/// A group is served last once it has a tenth of what is in flight, and this many messages.
const NOISY: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueName {
    Deliveries,
    Retries,
    Intake,
}

impl From<WorkQueue> for QueueName {
    fn from(queue: WorkQueue) -> Self {
        if queue == WorkQueue::Deliveries { Self::Deliveries } else { Self::Retries }
    }
}

#[derive(Clone)]
struct Stored {
    id: u64,
    group: Incarnation,
    body: Arc<str>,
    receives: u32,
}

pub struct Receipt {
    pub queue_name: QueueName,
    pub id: u64,
    pub body: Arc<str>,
    pub receives: u32,
    pub received_at: Time,
    visible_at: Time,
}

#[derive(Default)]
struct Group {
    /// Each with when it became ready.
    ready: VecDeque<(Time, Stored)>,
    in_flight: usize,
}

#[derive(Default)]
pub struct Queue {
    /// Delayed, or in flight if it has been received.
    hidden: BTreeMap<(Time, u64), Stored>,
    groups: BTreeMap<Incarnation, Group>,
    ready: usize,
    in_flight: usize,
    pub sent: u64,
    fair: bool,
    /// The most messages that were ever delayed or in flight at once.
    pub most_hidden: usize,
}

impl Queue {
    pub fn ready(&self) -> usize {
        self.ready
    }

    pub fn can_receive(&self) -> bool {
        self.ready > 0 && self.in_flight < IN_FLIGHT
    }

    pub fn next_visible(&self) -> Option<Time> {
        self.hidden.keys().next().map(|(at, _)| *at)
    }

    fn hide(&mut self, message: Stored, until: Time) {
        if message.receives > 0 {
            self.in_flight += 1;
            self.groups.entry(message.group).or_default().in_flight += 1;
        }
        self.hidden.insert((until, message.id), message);
        self.most_hidden = self.most_hidden.max(self.hidden.len());
    }

    fn unhide(&mut self, place: (Time, u64)) -> Option<Stored> {
        let message = self.hidden.remove(&place)?;
        if message.receives > 0 {
            self.in_flight -= 1;
            self.groups.entry(message.group).or_default().in_flight -= 1;
        }
        Some(message)
    }

    fn show_what_is_due(&mut self, now: Time) {
        while let Some(&place) = self.hidden.keys().next().filter(|(at, _)| *at <= now) {
            if let Some(message) = self.unhide(place) {
                self.ready += 1;
                self.groups.entry(message.group).or_default().ready.push_back((place.0, message));
            }
        }
    }

    fn take(&mut self) -> Option<Stored> {
        let (fair, in_flight) = (self.fair, self.in_flight);
        let place = |group: &Group| {
            let noisy = fair && group.in_flight >= NOISY && group.in_flight * 10 > in_flight;
            group.ready.front().map(|(since, message)| (noisy, *since, message.id))
        };
        let waiting = self.groups.values_mut().filter(|group| !group.ready.is_empty());
        let (_, message) = waiting.min_by_key(|group| place(group))?.ready.pop_front()?;
        self.ready -= 1;
        Some(message)
    }
}

pub struct Queues([(Mutex<Queue>, Notify); 3]);

impl Queues {
    pub fn new(plan: &Plan) -> Self {
        let queue = || Queue { fair: plan.fair_queuing, ..Queue::default() };
        Self(std::array::from_fn(|_| (Mutex::new(queue()), Notify::new())))
    }

    pub fn at(&self, queue_name: QueueName, now: Time) -> MutexGuard<'_, Queue> {
        let mut queue = self.0[queue_name as usize].0.lock();
        queue.show_what_is_due(now);
        queue
    }

    pub fn changed(&self, queue_name: QueueName) -> &Notify {
        &self.0[queue_name as usize].1
    }

    pub fn send(&self, queue_name: QueueName, group: Incarnation, body: Arc<str>, visible_at: Time) {
        let mut queue = self.0[queue_name as usize].0.lock();
        queue.sent += 1;
        let message = Stored { id: queue.sent, group, body, receives: 0 };
        queue.hide(message, visible_at);
        self.changed(queue_name).notify_one();
    }

    pub fn receive(
        &self,
        queue_name: QueueName,
        most: usize,
        visibility: Duration,
        now: Time,
    ) -> Vec<Receipt> {
        let (mut queue, mut receipts, visible_at) = (self.at(queue_name, now), Vec::new(), now + visibility);
        while receipts.len() < most && queue.can_receive() {
            let Some(mut message) = queue.take() else { break };
            message.receives += 1;
            let Stored { id, body, receives, .. } = message.clone();
            receipts.push(Receipt { queue_name, id, body, receives, received_at: now, visible_at });
            queue.hide(message, visible_at);
        }
        receipts
    }

    /// Hides the message until then, or else deletes it. A receipt that has run out does nothing.
    pub fn settle(&self, receipt: &Receipt, until: Option<Time>) {
        let mut queue = self.0[receipt.queue_name as usize].0.lock();
        if let Some((message, until)) = queue.unhide((receipt.visible_at, receipt.id)).zip(until) {
            queue.hide(message, until);
        }
        self.changed(receipt.queue_name).notify_one();
    }

    pub fn purge_work(&self) {
        for queue_name in [QueueName::Deliveries, QueueName::Retries] {
            let queue = &mut *self.0[queue_name as usize].0.lock();
            *queue = Queue {
                sent: queue.sent,
                fair: queue.fair,
                most_hidden: queue.most_hidden,
                ..Queue::default()
            };
        }
    }

    pub fn are_empty(&self) -> bool {
        self.0.iter().map(|(queue, _)| queue.lock()).all(|queue| queue.ready == 0 && queue.hidden.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use hookspan_model::time::MINUTE;

    use super::*;

    fn queues_with(fair_queuing: bool, groups: impl IntoIterator<Item = u64>) -> Queues {
        let queues = Queues::new(&Plan { fair_queuing, ..Plan::standard() });
        for group in groups {
            queues.send(QueueName::Retries, Incarnation(group), group.to_string().into(), Time(0));
        }
        queues
    }

    #[test]
    fn at_the_limit_on_messages_in_flight_nothing_is_received() {
        let queues = queues_with(false, std::iter::repeat_n(1, IN_FLIGHT + 1));
        let receive = || queues.receive(QueueName::Retries, usize::MAX, MINUTE, Time(0));
        let receipts = receive();
        assert_eq!((receipts.len(), receive().len()), (IN_FLIGHT, 0));
        queues.settle(&receipts[0], None);
        assert_eq!(receive().len(), 1);
    }

    #[test]
    fn fair_queuing_serves_a_noisy_group_last() {
        for (fair, place) in [(true, NOISY), (false, 100)] {
            let queues = queues_with(fair, std::iter::repeat_n(1, 100).chain([2]));
            let receipts = queues.receive(QueueName::Retries, usize::MAX, MINUTE, Time(0));
            assert_eq!(receipts.iter().position(|receipt| &*receipt.body == "2"), Some(place));
        }
    }
}
