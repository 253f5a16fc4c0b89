//! Turns samples and facts into the bytes of each wire format. These are pure functions: none does any I/O.

mod batch;
pub mod exposition;
mod flat;
mod identity;
pub mod openmetrics;
pub mod otlp;
pub mod remote_write;

pub use batch::{BATCH_SPAN, Batch, BatchEncoder};
pub use identity::{DEFAULT_JOB, Identity};
