//! The wiring: makes each part once, and hands it the parts that it uses. Nothing is decided here.

use std::ops::Deref;
use std::sync::Arc;

use hookspan_model::Result;
use hookspan_model::health::HealthPolicy;
use hookspan_model::time::Time;

use crate::dispatch::{Budget, SecretSource, Worker};
use crate::flow::{Drainer, HealthTracker, Pacer};
use crate::jobs::credentials_migration::CredentialsMigrator;
use crate::jobs::erasure::Eraser;
use crate::jobs::notices::{DeadLetterNotifier, HealthNotifier};
use crate::jobs::repair_scan::RepairScan;
use crate::jobs::replay::Replayer;
use crate::jobs::secret_move::SecretMover;
use crate::jobs::trim::Trimmer;
use crate::jobs::vault_cleanup::VaultCleaner;
use crate::ports::Ports;
use crate::process::Process;
use crate::process::clock::{SteadyClock, Timebase};
use crate::publish::Publisher;
use crate::repos::api_keys::ApiKeys;
use crate::repos::credentials::CredentialStore;
use crate::repos::dead_letters::DeadLetters;
use crate::repos::deliveries::Deliveries;
use crate::repos::drains::Drains;
use crate::repos::event_ids::EventIds;
use crate::repos::event_types::EventTypes;
use crate::repos::events::Events;
use crate::repos::flow_states::FlowStates;
use crate::repos::key_ring::KeyRing;
use crate::repos::log::Log;
use crate::repos::projects::Projects;
use crate::repos::repair_cursors::RepairCursors;
use crate::repos::signing_secrets::SigningSecretStore;
use crate::repos::stalls::Stalls;
use crate::service::*;
use crate::settings::Settings;
use crate::store::{FromItem, Store, cache, item_keys};
use crate::sweep::Sweep;
use crate::tasks::{Runner, Waker};
use crate::timing::Timing;

/// Clones share their parts.
#[derive(Clone)]
pub struct Engine(Arc<Parts>);

/// The parts that the program around the engine calls.
pub struct Parts {
    pub settings: Settings,
    pub process: Process,
    pub worker: Worker,
    pub sweep: Arc<Sweep>,

    pub activity: ActivityService,
    pub auth: AuthService,
    pub catalogue: CatalogueService,
    pub deliveries: DeliveryService,
    pub deployment: DeploymentService,
    pub endpoints: EndpointService,
    pub events: EventService,
    pub keys: KeyService,
    pub projects: ProjectService,
    pub publishing: PublishingService,
    pub replays: ReplayService,
    pub secrets: SecretService,
    pub sessions: SessionService,
}

impl Deref for Engine {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// Builds a part. A field that is named alone gets a clone of the variable with its name.
macro_rules! wire {
    ($part:ident { $($shared:ident),* $(; $($field:ident: $value:expr),*)? }) => {
        $part { $($shared: $shared.clone(),)* $($($field: $value),*)? }
    };
}

impl Engine {
    /// A sole writer reads where its last run's time ended. Any other process makes no call.
    pub async fn start(ports: Ports, settings: Settings) -> Result<Self> {
        let clock = if ports.capabilities.sole_writer {
            let mark =
                ports.table.get(&item_keys::clock()).await?.as_ref().map(FromItem::from_item).transpose()?;
            Timebase::Steady(Arc::new(SteadyClock::start(ports.clock.clone(), mark).await))
        } else {
            Timebase::Wall(ports.clock.clone())
        };
        Ok(Self(Arc::new(wire(ports, clock, settings))))
    }
}

fn wire(ports: Ports, clock: Timebase, settings: Settings) -> Parts {
    let Ports { capabilities, table, queue, vault, sender, random, .. } = ports;
    let Settings { secret_storage, delivery_timeout, default_scheme, max_endpoints, ref public_url, .. } =
        settings;
    let timing = Timing::new(&settings, capabilities);
    let (policy, retention) =
        (timing.retry_policy(&settings, capabilities), timing.retention(settings.retention, capabilities));
    let process = Process { clock, random, metrics: Arc::default() };
    let lost_before = if capabilities.lasting_queues { Time::default() } else { process.now() };
    let store = Store::new(table, capabilities, process.clone());
    let waker = wire!(Waker { store, queue, process });

    // The repositories.
    let projects = Arc::new(Projects::new(store.clone(), waker.clone(), process.clone(), timing));
    let event_types = Arc::new(EventTypes::new(store.clone(), timing.long_lease));
    let keys = Arc::new(ApiKeys::new(
        store.clone(),
        vault.clone(),
        process.clone(),
        projects.clone(),
        settings.api_key.as_ref(),
    ));
    let ring = Arc::new(KeyRing::new(store.clone(), vault.clone(), process.clone()));
    let signing = Arc::new(
        wire!(SigningSecretStore { store, vault, process, ring; storage: secret_storage, cache: cache() }),
    );
    let credentials = Arc::new(wire!(CredentialStore { store, process, ring, projects; cache: cache() }));
    let ids =
        Arc::new(EventIds::new(process.clone(), (!capabilities.sole_writer).then_some(timing.settled_after)));
    let (log, events) = (wire!(Log { store }), wire!(Events { store, process }));
    let cursors = Arc::new(RepairCursors::new(store.clone(), ids.clone(), timing));
    let drains = Drains::new(store.clone(), waker.clone(), process.clone());
    let dead_letters = wire!(DeadLetters { store, queue, process });
    let deliveries = wire!(Deliveries { store, queue, process, projects, events, policy, retention; drains: drains, dead_letters: dead_letters });
    let (deliveries, flow_states) = (Arc::new(deliveries), wire!(FlowStates { store, process }));
    let stalls = Arc::new(wire!(Stalls { store, process; logged_at: cache() }));

    // Flow, and the way in.
    let policy =
        HealthPolicy { schedule: settings.retry_schedule.clone(), disable_after: settings.disable_after };
    let health = Arc::new(
        wire!(HealthTracker { process, projects, flow_states, policy, delivery_timeout; local: cache() }),
    );
    let pacer = Arc::new(wire!(Pacer { store, process, flow_states, health; local: cache() }));
    let publisher = Arc::new(wire!(Publisher {
        store, queue, process, projects, event_types, ids, events, log, cursors, deliveries, retention;
        write_deadline: timing.write_deadline
    }));

    // The background work.
    let mover = wire!(SecretMover { store, process, projects, ring, signing, credentials; between_passes: timing.repair_after });
    let runner = Runner::new(store.clone(), waker.clone(), process.clone())
        .register(wire!(RepairScan { store, process, projects, ids, log, deliveries, timing, lost_before }))
        .register(wire!(Drainer { process, projects, deliveries, flow_states, health, pacer, waker }))
        .register(wire!(Replayer { process, projects, log, events, deliveries, pacer }))
        .register(HealthNotifier(publisher.clone()))
        .register(DeadLetterNotifier(publisher.clone()))
        .register(wire!(Eraser { store, process }))
        .register(wire!(VaultCleaner { vault, projects }))
        .register(mover.clone())
        .register(wire!(CredentialsMigrator { store, process, projects, events, deliveries, credentials }))
        .register(wire!(Trimmer { store, process, projects, log, events, cursors, retention; least_pause: timing.repair_after }));
    let runner = Arc::new(runner);
    let sweep = Arc::new(
        wire!(Sweep { store, queue, process, projects, deliveries, runner, lost_before; checked_step: None.into() }),
    );

    // The way out.
    let secrets = wire!(SecretSource {
        process, signing, credentials, stalls;
        consistent_vault: capabilities.consistent_vault, missed_at: cache()
    });
    let worker = wire!(Worker {
        process, queue, sender, projects, events, deliveries, health, pacer, runner;
        secrets: secrets, budget: Budget::default(), timeout: delivery_timeout
    });

    let auth = wire!(AuthService { keys, projects });
    Parts {
        activity: wire!(ActivityService { store, process, log, cursors }),
        catalogue: wire!(CatalogueService { event_types }),
        deliveries: wire!(DeliveryService { process, projects, log, cursors, deliveries, retention }),
        deployment: wire!(DeploymentService {
            process,
            queue,
            ring,
            stalls,
            mover,
            sweep,
            capabilities,
            secret_storage
        }),
        endpoints: wire!(EndpointService {
            process,
            sender,
            projects,
            event_types,
            signing,
            credentials,
            health,
            default_scheme,
            max_endpoints
        }),
        events: wire!(EventService { store, process, projects, ids, log, events, deliveries, retention }),
        keys: wire!(KeyService { process, keys, projects, public_url }),
        projects: wire!(ProjectService { process, projects, timing }),
        publishing: wire!(PublishingService { store, process, auth, event_types, publisher }),
        replays: wire!(ReplayService { store, waker, process, projects, ids, health }),
        secrets: wire!(SecretService { process, projects, signing }),
        sessions: wire!(SessionService { store, process, auth }),
        auth,
        settings,
        process,
        worker,
        sweep,
    }
}
