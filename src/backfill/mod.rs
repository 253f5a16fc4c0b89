//! Sends the past with its own times.
//!
//! Facts that no backfill has counted yet become a numbered **run**, whose counters are series of their own. The record
//! keeps every run unchanged, and a server gets the runs that it lacks. So runs add up, and sending one twice is harmless.

mod backfiller;
mod counters;
mod file;
mod gains;
mod part;
mod plan;
mod record;
mod released;
mod requests;
mod sampling;
mod server_api;
mod sink;
mod start;
mod target;

pub use backfiller::{Backfill, BackfillReport, Progress};
pub use sink::Sent;
