//! Sends metrics, spans and log records to remote write and OTLP servers.
//!
//! A [`Sender`] retries and splits requests, for `serve` and `backfill` alike. In `serve`, a [`Worker`] runs one for each
//! queue. It reads the state and the registry, and reports what it did to their owner.

mod backlog;
pub mod client;
mod report;
mod sender;
mod server_errors;
mod snapshot;
mod worker;

pub use report::Report;
pub use sender::{Outcome, Sender};
pub use worker::{LAST_CHANCE, Worker};
