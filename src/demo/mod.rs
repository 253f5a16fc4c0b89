//! A seeded generator of made-up agent sessions, written as real v4 logs.
//!
//! It shares no code with the reader, so the totals in [`Written`] are an independent check on it.

mod compaction;
mod finished;
mod fleet;
mod log;
mod playback;
mod reply;
mod request;
mod route;
mod session;
mod store;
mod surface;
mod text;
mod time;
mod toolbox;
mod tools;
mod turn;
mod written;

#[cfg(test)]
mod tests;

pub use finished::write_finished;
pub use fleet::{Fleet, Plan};
pub use written::Written;
