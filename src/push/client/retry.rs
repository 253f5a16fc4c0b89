//! How long to wait before trying again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(30);

/// A server that asks for a longer pause than this is more likely wrong than right.
const LONGEST_ASKED: Duration = Duration::from_secs(3600);

/// Exponential, with jitter so that a fleet does not return all at once.
#[derive(Debug, Default)]
pub struct Backoff {
    pub failures: u32,
}

impl Backoff {
    /// The pause after one more failure. It is no shorter than the server `asked`.
    pub fn pause(&mut self, asked: Option<Duration>) -> Duration {
        let own = (FIRST * (1 << self.failures.min(16))).min(LONGEST).mul_f64(0.5 + fastrand::f64() / 2.0);
        self.failures = self.failures.saturating_add(1);
        own.max(asked.unwrap_or_default().min(LONGEST_ASKED))
    }
}
