//! Notices when a request misses the provider's prefix cache, and names the cause.

use serde::Serialize;

use crate::agent::dsh::{Millis, Usage};

/// Providers cache in blocks, so a shortfall up to this many tokens, or this share, is normal.
const TOLERATED_TOKENS: u64 = 1024;
const TOLERATED_PERCENT: u64 = 5;

/// The shortest time for which common providers keep a prefix.
const IDLE_AFTER: Millis = 5 * 60_000;

super::vocabulary! {
    /// Why a cached prefix was lost. Where several apply, the first is named.
    BreakCause {
        ModelSwitch = "model_switch",
        System = "system",
        Tools = "tools",
        Compaction = "compaction",
        Rewrite = "rewrite",
        Prune = "prune",
        ImageOffload = "image_offload",
        Idle = "idle",
        Unknown = "unknown",
    }
}

/// A request read much less from the cache than it could have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct CacheBreak {
    pub cause: BreakCause,
    pub lost_tokens: u64,
}

#[derive(Debug, Default)]
pub struct CacheWatch {
    /// The prompt size and time of the last request with usage.
    previous: Option<(u64, Millis)>,
    has_read: bool,
    suspect: Option<BreakCause>,
}

impl CacheWatch {
    /// Something changed the start of the prompt.
    pub fn suspect(&mut self, cause: BreakCause) {
        self.suspect = Some(self.suspect.map_or(cause, |earlier| earlier.min(cause)));
    }

    pub fn judge(&mut self, usage: &Usage, sent: Millis, answered: Millis) -> Option<CacheBreak> {
        let suspect = self.suspect.take();
        self.has_read |= usage.cache_read > 0;
        let (previous_prompt, previous_time) = self.previous.replace((usage.prompt(), answered))?;
        let reusable = previous_prompt.min(usage.prompt());
        let lost_tokens = reusable.saturating_sub(usage.cache_read);
        let broke = self.has_read && lost_tokens > TOLERATED_TOKENS && lost_tokens * 100 > reusable * TOLERATED_PERCENT;
        let otherwise = if sent - previous_time > IDLE_AFTER { BreakCause::Idle } else { BreakCause::Unknown };
        broke.then(|| CacheBreak { cause: suspect.unwrap_or(otherwise), lost_tokens })
    }
}
