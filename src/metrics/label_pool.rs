//! Decides which values of one open-ended label keep their names.
//!
//! Only a limited number of values are admitted. The others are exported as `other`.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::{DAY, MINUTE, Millis, Name};

/// An idle value stays for as long as it was in use, within these bounds. So a throwaway folder soon makes room, and a
/// project that has been at work for weeks outlasts a weekend.
const MIN_PROTECTION: Millis = 15 * MINUTE;
pub const MAX_PROTECTION: Millis = 7 * DAY;

/// How a label value has been used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LabelUse {
    pub first: Millis,
    pub last: Millis,
    /// Only series of low priority have had it, as for a tool that is offered and never called.
    pub is_minor: bool,
}

impl LabelUse {
    /// Until when a new value cannot evict this one.
    fn protected_until(self, against_minor: bool) -> Millis {
        if self.is_minor && !against_minor {
            return Millis::MIN;
        }
        self.last + (self.last - self.first).clamp(MIN_PROTECTION, MAX_PROTECTION)
    }
}

/// The admitted values of one label.
#[derive(Debug, Default)]
pub struct LabelPool {
    pub values: HashMap<Name, LabelUse>,
    /// No value can be evicted before this time, for a major and for a minor value. It spares searching the pool.
    full_until: [Millis; 2],
}

pub enum Admission {
    /// The value was admitted before, and nothing about its use is worth storing.
    Unchanged,
    /// The value is admitted, and may have evicted another.
    Admitted {
        evicted: Option<Name>,
    },
    Refused,
}

impl LabelPool {
    /// Removes the least protected values beyond the limit, and returns them.
    pub fn shrink_to(&mut self, limit: usize) -> Vec<Name> {
        let mut values: Vec<_> = self.values.drain().collect();
        values.sort_by_key(|(value, used)| (Reverse(used.protected_until(false)), value.clone()));
        let surplus = values.split_off(limit.min(values.len()));
        self.values.extend(values);
        surplus.into_iter().map(|(value, _)| value).collect()
    }

    /// A value that was used after `delivered_until` is not evicted, or its last growth would never reach a server.
    pub fn admit(
        &mut self,
        value: &Name,
        is_minor: bool,
        limit: usize,
        now: Millis,
        delivered_until: Millis,
    ) -> Admission {
        if let Some(used) = self.values.get_mut(value) {
            if now - used.last < MINUTE && (is_minor || !used.is_minor) {
                return Admission::Unchanged;
            }
            used.last = now;
            used.is_minor &= is_minor;
            return Admission::Admitted { evicted: None };
        }
        let mut evicted = None;
        if self.values.len() >= limit {
            evicted = self.evict(is_minor, now, delivered_until);
            if evicted.is_none() {
                return Admission::Refused;
            }
        }
        if is_minor {
            self.full_until = Default::default();
        }
        self.values.insert(value.clone(), LabelUse { first: now, last: now, is_minor });
        Admission::Admitted { evicted }
    }

    fn evict(&mut self, for_minor: bool, now: Millis, delivered_until: Millis) -> Option<Name> {
        let full_until = &mut self.full_until[usize::from(for_minor)];
        if now < *full_until {
            return None;
        }
        let protections = self.values.iter().map(|(value, used)| (used.protected_until(for_minor), value));
        let (protected_until, weakest) = protections.min()?;
        if now < protected_until {
            *full_until = protected_until;
            return None;
        }
        // The time of a value's last use is up to a minute behind.
        let used = self.values[weakest];
        if !used.is_minor && used.last + MINUTE > delivered_until {
            return None;
        }
        let weakest = weakest.clone();
        self.values.remove(&weakest);
        Some(weakest)
    }
}
