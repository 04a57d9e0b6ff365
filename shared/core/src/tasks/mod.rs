//! Background work. A task is a record with a due time, and a `Task` that moves such a record on by one step.
//! The sweep runs each task when it is due, and a wake message runs it sooner.
//!
//! To add a kind of task: give its record a key in `store::item_keys` and a `due`, implement `Task`, and
//! register that in `engine`.

mod runner;
mod waker;

use hookspan_model::Result;

pub use runner::{Runner, Trigger};
pub use waker::Waker;

use crate::store::Record;

pub enum Progress<R> {
    /// Store the record like this. It runs again at its due time, if it has one.
    Next(R),
    /// Delete the record.
    Finished,
}

pub trait Task: Send + Sync + 'static {
    type Record: Record + 'static;

    /// The words that its records' partitions start with.
    const KINDS: &[&str];

    /// It is never woken, as when it needs rights in the vault that dispatch, which handles wakes, lacks.
    const SWEEP_ONLY: bool = false;

    /// It makes up for lost messages, so it runs ahead of its time when the queues are known to be lost.
    const RECOVERS: bool = false;

    /// A step must be safe to repeat, and to run twice at once. The first to store its result counts.
    fn step(&self, record: Self::Record) -> impl Future<Output = Result<Progress<Self::Record>>> + Send;

    /// What to store if the record became `current` during the step that gave `stepped`. By default the step's
    /// result is dropped, and whoever changed the record runs it from there.
    fn merge(_stepped: &Self::Record, _current: &Self::Record) -> Option<Self::Record> {
        None
    }

    /// Called by each sweep, for a task that is started by the settings and not by a request.
    fn start_if_needed(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}
