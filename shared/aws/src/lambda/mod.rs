//! What the five functions share: building the engine, and the steps around each invocation.

mod embedded_metrics;
mod function_url;
mod log;
mod no_sender;
mod sqs_event;

use std::sync::Arc;
use std::time::Duration;

use hookspan_core::Engine;
use hookspan_core::ports::{Capabilities, Ports, Sender, System};
use hookspan_core::settings::{SettingError, Settings};
use hookspan_model::time::Time;
use hookspan_model::words::SecretStorage;
use hookspan_sender::HttpSender;
use lambda_runtime::Context;
use tracing::Instrument;

pub(crate) use self::no_sender::NoSender;
pub use self::sqs_event::{SqsEvent, SqsReply};
use crate::connection::{Lookup, required};
use crate::{Connection, DynamoTable, QueueUrls, SecretsVault, SqsQueue, StartError};

/// Kept back from an invocation's time, to settle messages and reply.
const CLOSING_TIME: Duration = Duration::from_secs(5);

type MakeSender = fn(&Settings) -> Result<Arc<dyn Sender>, StartError>;

pub struct Function {
    pub engine: Engine,
    queue: Arc<SqsQueue>,
    /// The one dimension of the metrics.
    stack: String,
}

impl Function {
    /// Sets up the log and builds the engine, with no I/O. A bad setting is logged and ends the process.
    pub async fn start() -> Self {
        Self::start_with(|_| Ok(Arc::new(NoSender))).await
    }

    /// The same, for a function that sends to receivers or vets their URLs.
    pub async fn start_with_sender() -> Self {
        Self::start_with(|settings| Ok(Arc::new(HttpSender::new(settings).map_err(StartError::client)?)))
            .await
    }

    async fn start_with(sender: MakeSender) -> Self {
        log::init();
        Self::read(&|name| std::env::var(name).ok(), sender).await.unwrap_or_else(|error| {
            tracing::error!(%error, "the function cannot start");
            std::process::exit(1)
        })
    }

    pub(crate) async fn read(lookup: Lookup<'_>, sender: MakeSender) -> Result<Self, StartError> {
        let variable = |name| required(lookup, name);
        let settings = Settings::read(lookup)?;
        let connection = Connection::read(lookup)?;
        let queue = Arc::new(SqsQueue::new(&connection, QueueUrls::read(lookup)?));
        let ports = Ports {
            capabilities: Capabilities::AWS,
            table: Arc::new(DynamoTable::new(&connection, variable("HOOKSPAN_TABLE")?)),
            queue: queue.clone(),
            vault: Arc::new(SecretsVault::new(&connection, variable("HOOKSPAN_SECRET_PREFIX")?)),
            sender: sender(&settings)?,
            clock: connection.clock(),
            random: Arc::new(System),
        };
        let settings = Settings { secret_storage: secret_storage(lookup)?, ..settings };
        let engine = Engine::start(ports, settings).await.map_err(StartError::client)?;
        Ok(Self { engine, queue, stack: variable("HOOKSPAN_STACK")? })
    }

    /// Runs one invocation: its log lines carry the request id, and its metrics follow as one line.
    pub async fn invocation<T>(&self, context: &Context, work: impl Future<Output = T>) -> T {
        self.measured_invocation(context, async { (work.await, None) }).await
    }

    /// The same, for work that also gives a metric of its own.
    pub async fn measured_invocation<T>(
        &self,
        context: &Context,
        work: impl Future<Output = (T, Option<(&'static str, u64)>)>,
    ) -> T {
        let span = tracing::info_span!("invocation", request_id = context.request_id);
        let (output, own) = work.instrument(span).await;
        embedded_metrics::print(&self.stack, &self.engine.process.metrics, own);
        output
    }
}

/// When the engine must be done.
pub fn deadline(context: &Context) -> Time {
    Time(context.deadline) - CLOSING_TIME
}

fn secret_storage(lookup: Lookup<'_>) -> Result<SecretStorage, StartError> {
    const NAME: &str = "HOOKSPAN_SECRET_STORAGE";
    let value = required(lookup, NAME)?;
    let problem = format!("{value:?} must be secrets-manager or sealed");
    Ok(serde_json::from_value(value.into()).map_err(|_| SettingError { name: NAME, problem })?)
}
