//! The limit on how fast one token may send.

use std::time::{Duration, Instant};

/// Decompressed bytes a second. A small batch counts as a larger one, which allows about 8,000 batches a second.
const BYTES_PER_SECOND: f64 = (128 << 20) as f64;
const MIN_BYTES_PER_BATCH: u64 = 16 << 10;

/// How far a sender may run ahead of that rate.
const BURST: Duration = Duration::from_secs(2);

/// The time by which what was sent so far is paid for.
#[derive(Clone, Copy)]
pub struct Allowance(pub Instant);

impl Allowance {
    pub fn is_spent(self, now: Instant) -> bool {
        self.0 > now + BURST
    }

    pub fn spend(&mut self, bytes: u64, now: Instant) {
        self.0 = self.0.max(now) + Duration::from_secs_f64(bytes.max(MIN_BYTES_PER_BATCH) as f64 / BYTES_PER_SECOND);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_once_and_then_earned_back() {
        let now = Instant::now();
        let mut allowance = Allowance(now);
        allowance.spend(255 << 20, now);
        assert!(!allowance.is_spent(now));
        allowance.spend(64 << 20, now);
        assert!(allowance.is_spent(now));
        assert!(!allowance.is_spent(now + Duration::from_secs(1)));
    }
}
