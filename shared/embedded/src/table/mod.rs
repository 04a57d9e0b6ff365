//! The table, in SQLite.

mod checkpoint;
mod rows;
mod schema;
#[cfg(test)]
pub(crate) mod tests;
mod writer;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use async_trait::async_trait;
use hookspan_core::ports::{
    Durability, Index, IndexEntry, Item, ItemKey, PortError, PortResult, Range, Slice, Table, Write, Written,
};
use hookspan_model::time::Time;
use parking_lot::Mutex;
use rusqlite::Connection;
pub(crate) use schema::{Survey, copy_database, set_installation, survey};
use tokio::sync::{Semaphore, oneshot};

use self::checkpoint::Checkpoints;
use self::writer::{Command, Outcome, Work, Writer};
use crate::data::{DataError, open_private};

/// Reading this many rows takes about as long as handing the work to another thread.
const READ_IN_PLACE: usize = 64;
/// Longer ranges read at once, each on a thread of its own.
const SCANS: usize = 4;

pub struct SqliteTable {
    readers: Arc<Readers>,
    scans: Semaphore,
    commands: Sender<Command>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

/// SQLite's messages name the fault and never quote a row.
fn unavailable(error: impl std::fmt::Display) -> PortError {
    PortError::Unavailable(format!("SQLite: {error}"))
}

fn closed() -> PortError {
    unavailable("the database is closed")
}

impl SqliteTable {
    /// Holds `lock` for as long as it may write.
    pub(crate) fn open(path: PathBuf, lock: File) -> Result<Self, DataError> {
        // Closing any handle on a file drops the process's locks on it, so this one outlives every connection.
        let file = Arc::new(open_private(&path)?);
        let connect = || schema::writer(&path).map_err(DataError::database(&path));
        let mut connection = connect()?;
        schema::prepare(&connection, &path)?;

        let (commands, received) = channel();
        let copier = checkpoint::spawn_copier(connect()?, file.clone(), commands.clone());
        let checkpoints = Checkpoints::watch(&mut connection, copier.map_err(DataError::file(&path))?);
        let writer = Writer::new(connection, checkpoints.map_err(DataError::database(&path))?);
        let thread = std::thread::Builder::new().name("writer".into()).spawn(move || {
            writer.run(&received);
            drop((file, lock));
        });
        Ok(Self {
            writer: Mutex::new(Some(thread.map_err(DataError::file(&path))?)),
            readers: Arc::new(Readers { path, idle: Mutex::new(Some(Vec::new())) }),
            scans: Semaphore::new(SCANS),
            commands,
        })
    }

    /// Deletes what expired before a time, in steps small enough to share commits with other writes.
    pub async fn purge(&self, before: Time) -> PortResult<()> {
        while !matches!(self.submit(Work::Purge(before)).await?, Outcome::Whole(true)) {}
        Ok(())
    }

    /// Commits what was submitted, leaves everything in the one database file, and unlocks the folder.
    pub async fn close(self: &Arc<Self>) {
        let table = self.clone();
        if let Err(error) = tokio::task::spawn_blocking(move || table.stop()).await {
            tracing::error!(%error, "cannot close the database");
        }
    }

    fn stop(&self) {
        self.readers.idle.lock().take();
        if let Some(writer) = self.writer.lock().take()
            && (self.commands.send(Command::Stop).is_err() || writer.join().is_err())
        {
            tracing::error!("the database's writer panicked");
        }
    }

    async fn submit(&self, work: Work) -> PortResult<Outcome> {
        let (reply, outcome) = oneshot::channel();
        self.commands.send(Command::Job((work, reply))).map_err(|_| closed())?;
        outcome.await.map_err(|_| closed())?
    }

    async fn read_in_place<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> PortResult<T> {
        // Without this, a long run of reads would never let other tasks in.
        tokio::task::coop::consume_budget().await;
        self.readers.read(read)
    }

    async fn scan<T: Send + 'static>(
        &self,
        range: &Range,
        scan: impl FnOnce(&Connection, &Range) -> rusqlite::Result<T> + Send + 'static,
    ) -> PortResult<T> {
        if range.limit <= READ_IN_PLACE {
            return self.read_in_place(|connection| scan(connection, range)).await;
        }
        let _permit = self.scans.acquire().await.map_err(unavailable)?;
        let (readers, range) = (self.readers.clone(), range.clone());
        let scan = move || readers.read(|connection| scan(connection, &range));
        tokio::task::spawn_blocking(scan).await.map_err(unavailable)?
    }
}

impl Drop for SqliteTable {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Read-only connections, opened as they are needed. None ever waits for the writer.
struct Readers {
    path: PathBuf,
    /// `None` once the table is closed.
    idle: Mutex<Option<Vec<Connection>>>,
}

impl Readers {
    fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> PortResult<T> {
        let connection = self.idle.lock().as_mut().ok_or_else(closed)?.pop();
        let connection = connection.map_or_else(|| schema::reader(&self.path), Ok).map_err(unavailable)?;
        let result = read(&connection).map_err(unavailable);
        if let Some(idle) = self.idle.lock().as_mut() {
            idle.push(connection);
        }
        result
    }
}

#[async_trait]
impl Table for SqliteTable {
    async fn get(&self, key: &ItemKey) -> PortResult<Option<Item>> {
        self.read_in_place(|connection| rows::get(connection, key)).await
    }

    async fn range(&self, range: &Range) -> PortResult<Slice<Item>> {
        self.scan(range, rows::range).await
    }

    async fn index_range(&self, index: Index, range: &Range) -> PortResult<Slice<IndexEntry>> {
        self.scan(range, move |connection, range| rows::index_range(connection, index, range)).await
    }

    async fn write(&self, write: Write, durability: Durability) -> PortResult<Written> {
        match self.submit(Work::Write(write, durability)).await? {
            Outcome::Written(written) => Ok(written),
            Outcome::Whole(_) => unreachable!("a write's outcome is `Written`"),
        }
    }

    async fn transact(&self, writes: Vec<Write>) -> PortResult<bool> {
        Ok(matches!(self.submit(Work::Transact(writes)).await?, Outcome::Whole(true)))
    }
}
