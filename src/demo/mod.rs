//! A seeded generator of made-up agent sessions, written as real v4 logs.
//!
//! It shares no code with the reader, so the totals in [`Written`] are an independent check on it.

mod compaction;
mod finished;
mod fleet;
mod log;
mod reply;
mod route;
mod session;
mod store;
mod surface;
mod text;
mod toolbox;
mod tools;
mod turn;

#[cfg(test)]
mod tests;

pub use finished::write_finished;
pub use fleet::{Fleet, Plan};
pub use store::Written;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
