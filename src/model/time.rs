//! Times, and the clock that tells the current one.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

/// Unix milliseconds, or a difference of two such times.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// The time between two events. It is zero if the clock went back between them.
pub fn elapsed(start: Millis, end: Millis) -> Duration {
    Duration::from_millis((end - start).max(0) as u64)
}

/// The time of day. Tests pass a manual clock, so that they can check rules about minutes and days without waiting.
#[derive(Debug, Clone)]
pub enum Clock {
    System,
    Manual(Arc<AtomicI64>),
}

impl Clock {
    pub fn now(&self) -> Millis {
        match self {
            Self::System => jiff::Timestamp::now().as_millisecond(),
            Self::Manual(time) => time.load(Ordering::SeqCst),
        }
    }
}
