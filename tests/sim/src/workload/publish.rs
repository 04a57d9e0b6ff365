//! The ways to publish: alone, racing on a key, in a batch, and through the intake queue.

use futures::future::join_all;
use hookspan_api::Code;
use hookspan_api::{Accepted, EventQuery};
use hookspan_core::Engine;
use hookspan_core::service::{Caller, Publish};
use hookspan_model::id::Incarnation;
use hookspan_model::json;
use hookspan_model::time::SECOND;
use jiff::Timestamp;

use crate::backend::{QueueName, Receipt, Role};
use crate::hosting::Deployment;
use crate::ledger::{Check, Publication, number_in};

fn key(number: usize) -> String {
    format!("key-{number}")
}

impl Deployment {
    pub fn intend(&self, publication: Publication) -> usize {
        let publications = &mut self.world.ledger.lock().publications;
        publications.push(publication);
        publications.len() - 1
    }

    /// Its project, and its JSON without the braces.
    fn fields(&self, number: usize) -> (String, String) {
        let ledger = self.world.ledger.lock();
        let publication = &ledger.publications[number];
        let mut fields =
            format!(r#""type":"{}","payload":{}"#, publication.event_type, publication.payload(number));
        if let Some(at) = publication.deliver_at {
            fields += &format!(r#","deliver_at":"{}","tags":["scheduled"]"#, Timestamp::from(at));
        }
        (ledger.projects[publication.project].id.clone(), fields)
    }

    fn batch_entry(&self, number: usize, keyed: bool) -> String {
        let (project, fields) = self.fields(number);
        let key = if keyed { format!(r#","idempotency_key":"{}""#, key(number)) } else { String::new() };
        format!(r#"{{"project":"{project}",{fields}{key}}}"#)
    }

    fn note_answer(&self, number: usize, answer: Result<Accepted, Code>) {
        let (mut ledger, now) = (self.world.ledger.lock(), self.world.now());
        match answer {
            Ok(accepted) => {
                let deliveries: Vec<_> = accepted.deliveries.iter().map(|delivery| delivery.id).collect();
                ledger.note_accepted(number, accepted.id, &deliveries, now);
            }
            Err(Code::Unavailable) => {}
            Err(Code::NotFound) if ledger.was_deleted(&ledger.publications[number]) => {}
            Err(code) => ledger.fail(Check::NoFaults, now, format_args!("publication {number}: {code:?}")),
        }
    }

    /// With a key it is sent until it has an answer; without one, only once.
    pub async fn publish(&self, number: usize, keyed: bool) {
        let ((project, fields), key) = (self.fields(number), keyed.then(|| key(number)));
        let body = format!("{{{fields}}}");
        let publish = async |engine: &Engine, caller: Caller| {
            let access = engine.auth.enter(caller, &project).await?;
            engine.publishing.publish(&access, json::parse(body.as_bytes())?, key.as_deref()).await
        };
        let answer = match keyed {
            true => self.insist(Role::Ingest, publish).await,
            false => self.call(Role::Ingest, publish).await,
        };
        self.note_answer(number, answer);
    }

    pub async fn race(&self, number: usize, publishers: usize) {
        let publisher = |_| async {
            self.world.idle(self.world.pick(&[SECOND / 200, SECOND / 20, 10 * SECOND])).await;
            self.publish(number, true).await;
        };
        join_all((0..publishers).map(publisher)).await;
    }

    pub async fn publish_batch(&self, mut numbers: Vec<usize>) {
        while !numbers.is_empty() {
            let entries: Vec<_> = numbers.iter().map(|number| self.batch_entry(*number, true)).collect();
            let body = format!(r#"{{"events":[{}]}}"#, entries.join(","));
            let publish = async |engine: &Engine, caller: Caller| {
                engine
                    .publishing
                    .batch(&caller.permit::<Publish>()?, json::parse(body.as_bytes())?, None)
                    .await
            };
            let results = match self.insist(Role::Ingest, publish).await {
                Ok(reply) => reply.results,
                Err(code) => return self.world.fail(Check::NoFaults, format_args!("a batch: {code:?}")),
            };
            for (number, result) in std::mem::take(&mut numbers).into_iter().zip(results) {
                let answer = result.event.ok_or(result.error.map_or(Code::Internal, |problem| problem.code));
                numbers.extend((answer == Err(Code::Unavailable)).then_some(number));
                self.note_answer(number, answer);
            }
            if !numbers.is_empty() {
                self.world.idle(2 * SECOND).await;
            }
        }
    }

    /// Returns once the message has been taken or refused.
    pub async fn send_to_intake(&self, number: usize, keyed: bool) {
        let world = &self.world;
        world.queues.send(
            QueueName::Intake,
            Incarnation(0),
            self.batch_entry(number, keyed).into(),
            world.now(),
        );
        while !world.ledger.lock().publications[number].ended {
            tokio::time::sleep(5 * SECOND).await;
        }
    }

    /// An intake message has no reply, so its event is looked up by its key.
    pub async fn note_intake(&self, receipt: &Receipt) {
        let number = number_in(receipt.body.as_bytes()).expect("every intake message is a publication");
        let project = self.world.ledger.lock().publications[number].project;
        let keyed = receipt.body.contains("idempotency_key");
        let key = if keyed { key(number) } else { format!("message-{}", receipt.id) };
        let query = EventQuery { idempotency_key: Some(key), ..EventQuery::default() };
        let found =
            self.inspect(project, async |engine, access| engine.events.list(access, &query).await).await;
        let (mut ledger, now) = (self.world.ledger.lock(), self.world.now());
        let publication = &ledger.publications[number];
        let may_be_gone = ledger.was_deleted(publication) || publication.ended;
        match found.ok().and_then(|page| page.data.into_iter().next()) {
            // Retention and replays change which deliveries an event shows.
            Some(event)
                if !publication.ended
                    && now.since(publication.began) < self.world.plan.settings.retention =>
            {
                let deliveries: Vec<_> = event.deliveries.iter().map(|delivery| delivery.id).collect();
                ledger.note_accepted(number, event.id, &deliveries, now);
            }
            None if !may_be_gone && now.since(publication.began) < self.world.plan.settings.retention => {
                ledger.fail(
                    Check::Delivered,
                    now,
                    format_args!("intake took publication {number} and lost it"),
                );
            }
            _ => {}
        }
        ledger.publications[number].ended = true;
    }
}
