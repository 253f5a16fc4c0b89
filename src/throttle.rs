//! Keeps a fault that repeats from flooding the log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Lets each kind of log line through once a minute. The counters have every occurrence.
#[derive(Debug, Default)]
pub struct Throttle(BTreeMap<String, Instant>);

impl Throttle {
    pub fn allows(&mut self, kind: impl Into<String>) -> bool {
        self.0.retain(|_, last| last.elapsed() < Duration::from_secs(60));
        let kind = kind.into();
        !self.0.contains_key(&kind) && self.0.insert(kind, Instant::now()).is_none()
    }
}
