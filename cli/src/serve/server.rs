//! The engine on the embedded ports, with its listener and workers.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use hookspan_core::Engine;
use hookspan_core::flow::Caps;
use hookspan_core::ports::{Capabilities, Ports, System};
use hookspan_core::settings::Settings;
use hookspan_embedded::{Data, MemoryQueue, SqliteTable};
use hookspan_model::limits::ENDPOINT_REQUESTS;
use hookspan_sender::HttpSender;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{connections, metrics, workers};

/// A quarter is for clients and an eighth at most for open requests, each of which takes about 30 KiB.
const FILES: u64 = 16_384;
const ACCEPT_BACKLOG: u32 = 4096;

const KEYS_DO_NOT_FIT: &str = "keys.json does not open the database's secrets, so nothing could be sent. Restore \
    the keys.json that was saved with this database, or any later one";

pub struct Server {
    pub address: SocketAddr,
    pub engine: Engine,
    table: Arc<SqliteTable>,
    tasks: Tasks,
}

/// Everything that the server runs, so that it can be asked to stop and waited for.
#[derive(Clone, Default)]
pub struct Tasks {
    pub running: TaskTracker,
    pub stopping: CancellationToken,
}

impl Server {
    /// Prints nothing, and leaves logging to the caller.
    pub async fn start(listen: SocketAddr, data: &Path, settings: Settings) -> anyhow::Result<Self> {
        Self::start_on(listen, Data::open(data)?, settings).await
    }

    pub(super) async fn start_on(listen: SocketAddr, data: Data, settings: Settings) -> anyhow::Result<Self> {
        let files = rlimit::increase_nofile_limit(FILES).context("cannot raise the limit on open files")?;
        let files = files.min(FILES) as usize;
        let queue = MemoryQueue::new(Caps {
            first: 4,
            endpoint: ENDPOINT_REQUESTS,
            project: files / 32,
            total: files / 16,
        });
        let ports = Ports {
            capabilities: Capabilities::EMBEDDED,
            table: data.table.clone(),
            queue: Arc::new(queue.clone()),
            vault: data.vault,
            sender: Arc::new(HttpSender::new(&settings)?),
            clock: Arc::new(System),
            random: Arc::new(System),
        };
        let engine = Engine::start(ports, settings).await?;
        engine.deployment.check_key_ring().await.context(KEYS_DO_NOT_FIT)?;
        let listener = bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
        let address = listener.local_addr()?;
        let router = hookspan_http::router(engine.clone()).merge(metrics::router(engine.clone()));

        let tasks = Tasks::default();
        workers::spawn(&tasks, &engine, queue, data.table.clone());
        tasks.running.spawn(connections::accept(listener, router, files / 4, tasks.clone()));
        Ok(Self { address, engine, table: data.table, tasks })
    }

    /// Finishes the requests and attempts that are in flight. What is only queued waits for the next start.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.tasks.stopping.cancel();
        self.tasks.running.close();
        self.tasks.running.wait().await;
        self.table.close().await;
        Ok(())
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(ACCEPT_BACKLOG)
}
