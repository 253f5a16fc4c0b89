//! Notices when a request misses the provider's prefix cache, and names the cause.

use std::sync::Arc;

use foldhash::HashSet;

use crate::model::{BreakCause, CacheBreak, MINUTE, Millis, Route, Tokens, Usage};

/// Providers cache in blocks, so a shortfall up to this many tokens, or this share, is normal.
const TOLERATED_TOKENS: Tokens = 1024;
const TOLERATED_PERCENT: u64 = 5;

/// The shortest time for which common providers keep a prefix.
const IDLE_AFTER: Millis = 5 * MINUTE;

/// The last request that reported usage.
#[derive(Debug)]
struct Previous {
    route: Arc<Route>,
    prompt: Tokens,
    answered_at: Millis,
}

#[derive(Debug, Default)]
pub struct CacheObserver {
    previous: Option<Previous>,
    /// The routes that have read from a cache in this session. Others may have no cache to lose.
    routes_with_cache: HashSet<Arc<Route>>,
    change: Option<BreakCause>,
}

impl CacheObserver {
    /// Notes that something changed the start of the prompt.
    pub fn note_change(&mut self, cause: BreakCause) {
        self.change = Some(self.change.map_or(cause, |earlier| earlier.min(cause)));
    }

    pub fn check(
        &mut self,
        route: &Arc<Route>,
        usage: &Usage,
        sent_at: Millis,
        answered_at: Millis,
    ) -> Option<CacheBreak> {
        let change = self.change.take();
        if usage.cache_read > 0 && !self.routes_with_cache.contains(route) {
            self.routes_with_cache.insert(route.clone());
        }
        let previous = self.previous.replace(Previous { route: route.clone(), prompt: usage.prompt(), answered_at })?;

        let reusable = previous.prompt.min(usage.prompt());
        let lost_tokens = reusable.saturating_sub(usage.cache_read);
        let is_normal = lost_tokens <= TOLERATED_TOKENS || lost_tokens * 100 <= reusable * TOLERATED_PERCENT;
        if is_normal || !self.routes_with_cache.contains(&previous.route) {
            return None;
        }
        let was_idle = sent_at - previous.answered_at > IDLE_AFTER;
        let cause = change.unwrap_or(if was_idle { BreakCause::Idle } else { BreakCause::Unknown });
        Some(CacheBreak { cause, lost_tokens })
    }
}
