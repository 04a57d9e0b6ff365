//! The ways in which back ends differ. The engine asks for these, never which back end it runs on.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// No other process writes the table, so this one knows of every change and every open write.
    pub sole_writer: bool,
    /// A transaction costs no more than its writes would alone.
    pub free_transactions: bool,
    /// One item takes any number of writes a second.
    pub unlimited_item_rate: bool,
    /// The table deletes what has expired only when it is told to.
    pub purges_on_request: bool,
    /// The queues keep their messages when the process ends.
    pub lasting_queues: bool,
    /// The vault shows a new version as soon as it is stored.
    pub consistent_vault: bool,
    /// How many calls to the table one piece of work may have open.
    pub parallel_calls: usize,
    /// The longest time from one sweep to the next, with some to spare.
    pub sweep_gap: Duration,
}

impl Capabilities {
    /// Many functions over DynamoDB, SQS and Secrets Manager.
    pub const AWS: Self = Self {
        sole_writer: false,
        free_transactions: false,
        unlimited_item_rate: false,
        purges_on_request: false,
        lasting_queues: true,
        consistent_vault: false,
        parallel_calls: 25,
        sweep_gap: Duration::from_secs(90),
    };

    /// One process over SQLite, memory and a key file.
    pub const EMBEDDED: Self = Self {
        sole_writer: true,
        free_transactions: true,
        unlimited_item_rate: true,
        purges_on_request: true,
        lasting_queues: false,
        consistent_vault: true,
        parallel_calls: 100,
        sweep_gap: Duration::from_secs(3),
    };
}
