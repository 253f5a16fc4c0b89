//! Sends the past with its own times: requests and spans as each log is read, and then the counters.

mod file;
mod gains;
mod period;
mod run;
mod sink;
mod start;

pub use period::Period;
pub use run::{Backfill, Coverage};
pub use sink::{Sent, Sink};
pub use start::StateStart;
