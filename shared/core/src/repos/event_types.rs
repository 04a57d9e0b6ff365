//! The catalogue of event types.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::endpoint::subscription;
use hookspan_model::project::Project;
use hookspan_model::reports::EventType;
use hookspan_model::text::{self, quoted};
use hookspan_model::{Error, ErrorKind, Mend, Result, limits};

use super::notices;
use crate::ports::{Expect, ItemKey};
use crate::store::{Freshness, Leased, Record, Scan, Store, item_keys, range};

impl Record for EventType {
    fn key(&self) -> ItemKey {
        item_keys::event_type(&self.name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    Created,
    Replaced,
}

pub struct EventTypes {
    store: Store,
    cache: Leased<Arc<EventType>>,
    lease: Duration,
}

impl EventTypes {
    pub fn new(store: Store, lease: Duration) -> Self {
        Self { cache: Leased::new(&store, move |_| lease), store, lease }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Arc<EventType>>> {
        if !text::is_name(name) {
            return Ok(None);
        }
        let load = |_| async {
            Ok(self.store.get(&item_keys::event_type(name)).await?.map(|stored| Arc::new(stored.value)))
        };
        self.cache.get(name, Freshness::Leased, load).await
    }

    /// By name.
    pub fn listed(&self, after: Option<&str>) -> Scan<EventType> {
        self.store.records(range(item_keys::EVENT_TYPES).after(after)).map_ok(|stored| stored.value).boxed()
    }

    /// Returns once every process will see the change.
    pub async fn save(&self, event_type: &EventType) -> Result<Saved> {
        let mut saved = Saved::Created;
        let replace = |old: Option<&EventType>| {
            saved = if old.is_some() { Saved::Replaced } else { Saved::Created };
            Some(event_type.clone())
        };
        let written = self.store.update(&event_type.key(), replace).await;
        self.cache.forget(&event_type.name).await;
        written?;
        if saved == Saved::Replaced {
            self.cache.outlast(async { self.lease }).await;
        }
        Ok(saved)
    }

    /// Returns once every process will see the change.
    pub async fn delete(&self, event_type: &EventType) -> Result<()> {
        let deleted = self.store.delete(event_type, Expect::Anything).await;
        self.cache.forget(&event_type.name).await;
        deleted?;
        self.cache.outlast(async { self.lease }).await;
        Ok(())
    }

    /// Every type that the project's endpoints can see, by name.
    pub async fn of_project(&self, project: &Project) -> Result<Vec<EventType>> {
        if project.is_operator() { Ok(notices::event_types()) } else { self.listed(None).try_collect().await }
    }

    /// The type, if the project can be sent it.
    pub async fn available(&self, project: &Project, name: &str) -> Result<Arc<EventType>> {
        let found = match project.is_operator() {
            true => notices::event_types().into_iter().find(|known| known.name == name).map(Arc::new),
            false => self.get(name).await?,
        };
        let found = found.ok_or_else(|| unknown(name, None).at("type"))?;
        match &found.unavailable {
            Some(reason) => Err(unavailable(name, reason).at("type")),
            None => Ok(found),
        }
    }

    /// The patterns, tidied. One that could never match is refused, not left silent.
    pub async fn check_subscriptions(&self, project: &Project, patterns: &[String]) -> Result<Vec<String>> {
        const FIELD: &str = "event_types";
        if !(1..=limits::SUBSCRIPTIONS).contains(&patterns.len()) {
            let most = limits::SUBSCRIPTIONS;
            return Err(Error::invalid(
                FIELD,
                format!("give 1 to {most} names or patterns, or leave it out for all"),
            ));
        }
        let (catalogue, mut checked) = (self.of_project(project).await?, Vec::new());
        for pattern in patterns {
            let pattern = subscription::parse(FIELD, pattern)?;
            let matching = catalogue.iter().filter(|known| subscription::matches(pattern, &known.name));
            match matching.map(|known| known.unavailable.as_deref()).min() {
                Some(None) if checked.iter().any(|earlier| earlier == pattern) => {}
                Some(None) => checked.push(pattern.to_owned()),
                Some(Some(reason)) => return Err(unavailable(pattern, reason).at(FIELD)),
                None => {
                    let lower = pattern.to_ascii_lowercase();
                    let is_near =
                        |known: &&EventType| subscription::matches(&lower, &known.name.to_ascii_lowercase());
                    return Err(unknown(pattern, catalogue.iter().find(is_near)).at(FIELD));
                }
            }
        }
        Ok(checked)
    }
}

/// `near` is a type that differs only in letter case.
fn unknown(name: &str, near: Option<&EventType>) -> Error {
    let cause = format!("{} matches nothing in the catalogue", quoted(name));
    let error = |cause| Error::new(ErrorKind::UnknownEventType, cause);
    match near {
        Some(near) => error(format!("{cause}; letter case counts, and the catalogue has {}", near.name)),
        None => error(cause).with(Mend::AddEventType),
    }
}

fn unavailable(name: &str, reason: &str) -> Error {
    Error::new(ErrorKind::EventTypeUnavailable, format!("{} is unavailable: {reason}", quoted(name)))
}
