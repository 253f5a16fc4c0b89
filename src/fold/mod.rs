//! The fold: it takes a session's events in order, keeps the context window up to date, and gives facts.
//!
//! It is pure. It has no I/O, no clock, no config and no metric names, and knows no agent's log format.

mod buffer;
mod cache;
mod compaction;
mod context;
mod meter;
mod pressure;
mod session;
mod turn;
mod window;

pub use buffer::Detail;
pub use session::Fold;

/// The version of the rules by which events become facts. States record it.
///
/// Raise it whenever the same log would give more or fewer facts of some kind than before.
pub const VERSION: u32 = 2;
