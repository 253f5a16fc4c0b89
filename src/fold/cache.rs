//! Notices when a request misses the provider's prefix cache, and names the cause.

use std::sync::Arc;

use foldhash::HashSet;

use crate::model::{BreakCause, CacheBreak, MINUTE, Millis, Miss, Name, Route, Tokens, Usage};

/// Providers cache in blocks, so a shortfall up to this many tokens, or this share, is normal.
const TOLERATED_TOKENS: Tokens = 1024;
const TOLERATED_PERCENT: u64 = 5;

/// The shortest time for which common providers keep a prefix.
const IDLE_AFTER: Millis = 5 * MINUTE;

/// What the cache of one request depends on.
#[derive(Debug)]
pub struct Prompt {
    pub route: Arc<Route>,
    pub served_by: Option<Name>,
    /// The fingerprints of the system prompt that opens the context, of the tools, and of the reasoning effort.
    pub system: (u64, u64),
    pub tools: u64,
    pub effort: u64,
    /// The size of the system prompt and the tools. Other sessions keep those in the cache.
    pub shared_start: Tokens,
    pub usage: Usage,
    pub sent_at: Millis,
}

#[derive(Debug, Default)]
pub struct CacheObserver {
    /// The last request that reported usage.
    previous: Option<Prompt>,
    last_reply: Millis,
    has_seen_image: bool,
    /// The routes that have used a cache in this session. Others may have no cache to lose.
    routes_with_cache: HashSet<Arc<Route>>,
    /// What has happened to the earlier messages since that request.
    change: Option<BreakCause>,
}

impl CacheObserver {
    pub fn note_change(&mut self, cause: BreakCause) {
        self.change = Some(self.change.map_or(cause, |earlier| earlier.min(cause)));
    }

    /// A new image can push older ones out of the prompt, and not every log says so.
    pub fn note_image(&mut self) {
        if std::mem::replace(&mut self.has_seen_image, true) {
            self.note_change(BreakCause::Unknown);
        }
    }

    /// Takes a reply. Without usage it shows nothing, but it has kept the cache warm.
    pub fn check(&mut self, prompt: Option<Prompt>, answered_at: Millis) -> Option<CacheBreak> {
        let last_reply = std::mem::replace(&mut self.last_reply, answered_at);
        let prompt = prompt?;
        let usage = prompt.usage;
        if (usage.cache_read > 0 || usage.written() > 0) && !self.routes_with_cache.contains(&prompt.route) {
            self.routes_with_cache.insert(prompt.route.clone());
        }
        let change = self.change.take();
        let previous = self.previous.replace(prompt)?;
        let prompt = self.previous.as_ref()?;

        let reusable = cacheable(&previous.usage).min(cacheable(&usage));
        let lost_tokens = reusable.saturating_sub(usage.cache_read);
        let is_normal = lost_tokens <= TOLERATED_TOKENS || lost_tokens * 100 <= reusable * TOLERATED_PERCENT;
        if is_normal || !self.routes_with_cache.contains(&previous.route) {
            return None;
        }
        let miss = if usage.cache_read <= prompt.shared_start { Miss::Complete } else { Miss::Partial };
        let has_expired = miss == Miss::Complete && prompt.sent_at - last_reply > IDLE_AFTER;
        let otherwise = if has_expired { BreakCause::Idle } else { BreakCause::Provider };
        let cause = differences(&previous, prompt).chain(change).min().unwrap_or(otherwise);
        Some(CacheBreak { cause, miss, lost_tokens })
    }
}

/// What a request leaves in the cache. A provider that reports writes keeps only those, and others keep the input.
fn cacheable(usage: &Usage) -> Tokens {
    usage.cache_read + usage.input.max(usage.cache_write)
}

/// Requests are compared, and not headers, so a change that was undone before any request is no cause.
fn differences(before: &Prompt, after: &Prompt) -> impl Iterator<Item = BreakCause> {
    let is_other_server = before.served_by.as_ref().zip(after.served_by.as_ref()).is_some_and(|(a, b)| a != b);
    let has_shrunk = cacheable(&after.usage) + TOLERATED_TOKENS < cacheable(&before.usage);
    let causes = [
        (BreakCause::ModelSwitch, before.route != after.route || is_other_server),
        (BreakCause::System, before.system != after.system),
        (BreakCause::Tools, before.tools != after.tools),
        (BreakCause::Settings, before.effort != after.effort),
        // Something left the prompt, or the log does not say what its start was. So the provider is not to blame.
        (BreakCause::Unknown, has_shrunk || *after.route == Route::UNKNOWN),
    ];
    causes.into_iter().filter_map(|(cause, applies)| applies.then_some(cause))
}
