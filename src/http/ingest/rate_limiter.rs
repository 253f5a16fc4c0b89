//! The limit on how fast one token may send.

use std::time::{Duration, Instant};

/// Decompressed bytes a second. A small batch counts as a larger one, which allows about 8,000 batches a second.
const BYTES_PER_SECOND: f64 = (128 << 20) as f64;
const MIN_BYTES_PER_BATCH: u64 = 16 << 10;

/// How far a sender may run ahead of that rate.
const BURST: Duration = Duration::from_secs(2);

/// A leaky bucket. It holds the time at which the bucket will be empty.
#[derive(Clone, Copy)]
pub struct RateLimiter(pub Instant);

impl RateLimiter {
    pub fn is_exceeded(self, now: Instant) -> bool {
        self.0 > now + BURST
    }

    pub fn add(&mut self, bytes: u64, now: Instant) {
        self.0 = self.0.max(now) + Duration::from_secs_f64(bytes.max(MIN_BYTES_PER_BATCH) as f64 / BYTES_PER_SECOND);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_once_and_then_earned_back() {
        let now = Instant::now();
        let mut limiter = RateLimiter(now);
        limiter.add(255 << 20, now);
        assert!(!limiter.is_exceeded(now));
        limiter.add(64 << 20, now);
        assert!(limiter.is_exceeded(now));
        assert!(!limiter.is_exceeded(now + Duration::from_secs(1)));
    }
}
