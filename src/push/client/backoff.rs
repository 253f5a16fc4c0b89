//! The pause between two attempts to send a request.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// A server that asks for a longer pause than this is probably misconfigured.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Exponential backoff. Its jitter keeps a fleet of exporters from retrying at the same moment.
#[derive(Debug, Default)]
pub struct Backoff {
    pub failures: u32,
}

impl Backoff {
    /// Counts a failure and returns the pause before the next attempt, which is at least the server's `retry_after`.
    pub fn pause(&mut self, retry_after: Option<Duration>) -> Duration {
        let exponential = (FIRST_PAUSE * (1 << self.failures.min(16))).min(MAX_PAUSE);
        let with_jitter = exponential.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.failures = self.failures.saturating_add(1);
        with_jitter.max(retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
    }
}
