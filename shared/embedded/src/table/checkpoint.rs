//! Moves the write-ahead log into the database without stalling commits.
//!
//! A second thread does nearly all the copying and syncing. The log can only start again once it is all
//! copied, which never happens beside a busy writer, so the writer copies the last few pages itself.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::hooks::Wal;

use super::writer::Command;

/// A checkpoint starts each time the log has grown by this many pages of 4 KiB.
const STEP: i32 = 8192;
/// Few enough pages for the writer to copy.
const REST: i32 = 256;
const PASSES: usize = 4;
/// Old pages stay in the log's file until they are written over, so after an erasure it is cut to nothing.
const SCRUB_AFTER: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 60 });
/// How long the writer waits for reads to leave the log. A backup stays longer, and the log grows meanwhile.
const READERS_WAIT: Duration = Duration::from_millis(20);
const LOCK_WAIT: Duration = Duration::from_secs(5);

pub struct Checkpoints {
    pages: Arc<AtomicI32>,
    due_at_pages: i32,
    scrub_at: Option<Instant>,
    running: bool,
    begin: Sender<()>,
    thread: JoinHandle<()>,
}

impl Checkpoints {
    /// Takes over the checkpoints of the `writer` connection.
    pub fn watch(
        writer: &mut Connection,
        (begin, thread): (Sender<()>, JoinHandle<()>),
    ) -> rusqlite::Result<Self> {
        let pages = Arc::new(AtomicI32::new(0));
        let seen = pages.clone();
        writer.wal_hook(Some(move |_: &mut Wal, pages| {
            seen.store(pages, Relaxed);
            Ok(())
        }))?;
        // A run that was killed may have left erased pages in the log.
        let scrub_at = Some(Instant::now() + SCRUB_AFTER);
        Ok(Self { pages, due_at_pages: STEP, scrub_at, running: false, begin, thread })
    }

    pub fn note_erasure(&mut self) {
        self.scrub_at.get_or_insert_with(|| Instant::now() + SCRUB_AFTER);
    }

    pub fn begin_if_due(&mut self) {
        if !self.running && (self.log_is_long() || self.scrub_is_due()) {
            self.running = self.begin.send(()).is_ok();
        }
    }

    pub fn finish(&mut self, writer: &Connection) {
        self.running = false;
        let scrub = self.scrub_is_due();
        if !scrub && !self.log_is_long() {
            // The log has started again by itself.
            self.due_at_pages = STEP;
            return;
        }
        let emptied = empty_log(writer, scrub).unwrap_or_else(|error| {
            tracing::error!(%error, "cannot checkpoint the database");
            false
        });
        if emptied {
            self.pages.store(0, Relaxed);
        }
        self.due_at_pages = self.pages.load(Relaxed).saturating_add(STEP);
        if scrub {
            self.scrub_at = (!emptied).then(|| Instant::now() + LOCK_WAIT);
        }
    }

    pub fn stop(self) {
        drop(self.begin);
        if self.thread.join().is_err() {
            tracing::error!("the checkpoint thread panicked");
        }
    }

    fn log_is_long(&self) -> bool {
        self.pages.load(Relaxed) >= self.due_at_pages
    }

    fn scrub_is_due(&self) -> bool {
        self.scrub_at.is_some_and(|time| time <= Instant::now())
    }
}

/// Starts the copying thread. It runs once for each message, and tells the writer when it is through.
pub fn spawn_copier(
    connection: Connection,
    database: Arc<File>,
    writer: Sender<Command>,
) -> std::io::Result<(Sender<()>, JoinHandle<()>)> {
    let (begin, begun) = channel();
    let thread = std::thread::Builder::new().name("checkpoint".into()).spawn(move || {
        for () in begun {
            if let Err(error) = copy(&connection, &database) {
                tracing::error!(%error, "cannot copy the log into the database");
            }
            // A writer that has stopped has nothing to finish.
            let _ = writer.send(Command::Copied);
        }
    })?;
    Ok((begin, thread))
}

fn copy(connection: &Connection, database: &File) -> Result<(), Box<dyn std::error::Error>> {
    let mut copied_before = 0;
    for _ in 0..PASSES {
        let copied: i32 = connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| row.get(2))?;
        // SQLite syncs only when it reaches the log's end, which would leave all of this to the writer.
        database.sync_data()?;
        if copied - copied_before <= REST {
            break;
        }
        copied_before = copied;
    }
    Ok(())
}

/// Says whether the next commit will start the log again.
fn empty_log(writer: &Connection, scrub: bool) -> rusqlite::Result<bool> {
    let sql = if scrub { "PRAGMA wal_checkpoint(TRUNCATE)" } else { "PRAGMA wal_checkpoint(RESTART)" };
    writer.busy_timeout(READERS_WAIT)?;
    let busy = writer.query_row(sql, [], |row| row.get::<_, bool>(0));
    writer.busy_timeout(LOCK_WAIT)?;
    Ok(!busy?)
}
