//! The one thread that writes. Whatever arrives during one commit shares the next, and its sync.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use hookspan_core::ports::{Durability, Operation, PortResult, Write, Written};
use hookspan_model::time::Time;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::checkpoint::Checkpoints;
use super::rows::Changes;
use super::unavailable;

/// Bounds on a group, so that a write never waits long behind one.
const GROUP_JOBS: usize = 2048;
const GROUP_BYTES: usize = 4 << 20;
/// A commit costs much the same whatever is in it, so after a large group the next is given time to gather.
/// A lone write is over sooner than its share of this, and so never waits.
const GATHER_A_JOB: Duration = Duration::from_micros(50);
const GATHER_AT_MOST: Duration = Duration::from_millis(1);
/// How often an idle writer looks whether a checkpoint is due.
const IDLE: Duration = Duration::from_secs(1);
const PURGE_STEP: u32 = 200;

pub enum Work {
    Write(Write, Durability),
    Transact(Vec<Write>),
    /// One step of deleting what expired before this time.
    Purge(Time),
}

pub enum Outcome {
    Written(Written),
    /// Whether the transaction took effect, or whether the purge has reached its end.
    Whole(bool),
}

pub type Job = (Work, oneshot::Sender<PortResult<Outcome>>);

pub enum Command {
    Job(Job),
    /// The checkpoint thread has copied nearly all of the log.
    Copied,
    Stop,
}

impl Work {
    fn is_synced(&self) -> bool {
        matches!(self, Self::Write(_, Durability::Synced) | Self::Transact(_))
    }

    fn bytes(&self) -> usize {
        let size = |write: &Write| match &write.operation {
            Operation::Put(item, _) => item.body.len() + item.blob.as_ref().map_or(0, |blob| blob.len()),
            Operation::Delete(_) => 0,
        };
        match self {
            Self::Write(write, _) => size(write),
            Self::Transact(writes) => writes.iter().map(size).sum(),
            Self::Purge(_) => 0,
        }
    }

    fn apply(&self, changes: &mut Changes) -> rusqlite::Result<Outcome> {
        Ok(match self {
            Self::Write(write, _) => Outcome::Written(changes.write(write)?),
            Self::Transact(writes) => Outcome::Whole(changes.transact(writes)?),
            Self::Purge(before) => Outcome::Whole(changes.purge(*before, PURGE_STEP)? < PURGE_STEP as usize),
        })
    }
}

pub struct Writer {
    connection: Connection,
    checkpoints: Checkpoints,
    /// Whether the connection is set to sync its commits.
    syncing: Option<bool>,
    /// Whether a commit may not have reached the disk.
    unsynced: bool,
}

impl Writer {
    pub fn new(connection: Connection, checkpoints: Checkpoints) -> Self {
        Self { connection, checkpoints, syncing: None, unsynced: true }
    }

    pub fn run(mut self, commands: &Receiver<Command>) {
        let mut group = Vec::new();
        loop {
            let first = match commands.recv_timeout(IDLE) {
                Ok(command) => Some(command),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => Some(Command::Stop),
            };
            let (mut bytes, mut full, mut copied, mut stop) = (0, false, false, false);
            for command in first.into_iter().chain(commands.try_iter()) {
                match command {
                    Command::Job(job) => {
                        bytes += job.0.bytes();
                        group.push(job);
                    }
                    Command::Copied => copied = true,
                    Command::Stop => stop = true,
                }
                full = group.len() >= GROUP_JOBS || bytes >= GROUP_BYTES;
                if full {
                    break;
                }
            }
            let gather =
                if full { Duration::ZERO } else { GATHER_AT_MOST.min(GATHER_A_JOB * group.len() as u32) };
            let next_commit = Instant::now() + gather;
            if !group.is_empty() {
                self.settle(&mut group);
            }
            if stop {
                // The last connection to close empties the log into the database and removes it.
                return self.checkpoints.stop();
            }
            if copied {
                self.checkpoints.finish(&self.connection);
            }
            self.checkpoints.begin_if_due();
            std::thread::sleep(next_commit.saturating_duration_since(Instant::now()));
        }
    }

    /// Nobody hears of an outcome before the commit, not even of a conflict with another write of the group.
    fn settle(&mut self, group: &mut Vec<Job>) {
        let outcomes: Vec<_> = match self.commit(group).map_err(unavailable) {
            Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
            Err(error) => group.iter().map(|_| Err(error.clone())).collect(),
        };
        for ((_, reply), outcome) in group.drain(..).zip(outcomes) {
            // A caller that has gone away needs no answer.
            let _ = reply.send(outcome);
        }
    }

    fn commit(&mut self, group: &[Job]) -> rusqlite::Result<Vec<Outcome>> {
        let synced = group.iter().any(|(work, _)| work.is_synced());
        if self.syncing != Some(synced) {
            // Under FULL, SQLite syncs the log before it lets readers see the commit.
            self.connection.pragma_update(None, "synchronous", if synced { "FULL" } else { "NORMAL" })?;
            self.syncing = Some(synced);
        }
        let changes_before = self.connection.total_changes();
        let transaction = self.connection.unchecked_transaction()?;
        let mut changes = Changes::new(&transaction)?;
        let outcomes = group.iter().map(|(work, _)| work.apply(&mut changes)).collect::<Result<_, _>>()?;
        let (erased, changed) = (changes.erased, self.connection.total_changes() != changes_before);
        drop(changes);
        if synced && self.unsynced && (erased || !changed) {
            // A synced write vouches for all before it, but SQLite syncs nothing if no page differs.
            transaction.prepare_cached("UPDATE forced_syncs SET count = count + 1")?.execute([])?;
        }
        transaction.commit()?;
        self.unsynced = !synced && (self.unsynced || changed);
        if erased {
            self.checkpoints.note_erasure();
        }
        Ok(outcomes)
    }
}
