//! Caps on the values of open-ended labels.

use foldhash::HashMap;

use crate::config::Limits;
use crate::model::{Millis, Name};

/// The value that stands for all that have no place.
pub const OTHER: &str = "other";

/// An idle value keeps its place for as long as it was in use, within these bounds. So a throwaway folder soon makes
/// room, and a project that has been at work for weeks outlasts a weekend.
const MIN_PROTECTION: Millis = 15 * 60_000;
pub const MAX_PROTECTION: Millis = 7 * 24 * 3_600_000;

/// When a value was first and last used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tenure {
    pub first: Millis,
    pub last: Millis,
}

impl Tenure {
    fn protected_until(self) -> Millis {
        self.last + (self.last - self.first).clamp(MIN_PROTECTION, MAX_PROTECTION)
    }
}

/// The label whose places this label shares, and their number. `None` for a label with a closed set of values.
pub fn pool(label: &str, limits: &Limits) -> Option<(&'static str, usize)> {
    const OTHERS: [&str; 9] = ["provider", "producer", "form", "skill", "code", "reason", "mode", "strategy", "sender"];
    match label {
        "project" => Some(("project", limits.projects)),
        "model" | "from_model" | "to_model" => Some(("model", limits.models)),
        "tool" => Some(("tool", limits.tools)),
        _ => OTHERS.into_iter().find(|&name| name == label).map(|name| (name, limits.other_values)),
    }
}

/// The places of one label.
#[derive(Debug, Default)]
pub struct Places {
    pub values: HashMap<Name, Tenure>,
    /// No place can fall free before this.
    full_until: Millis,
}

pub enum Admission {
    /// It has a place, whose tenure is worth storing again if `renewed`.
    Admitted {
        renewed: bool,
    },
    /// It took this value's place.
    Displaced(Name),
    Refused,
}

impl Places {
    /// Takes their places from the least protected values beyond the cap, and returns them.
    pub fn shrink_to(&mut self, cap: usize) -> Vec<Name> {
        let mut values: Vec<_> = self.values.drain().collect();
        values.sort_by_key(|(_, tenure)| std::cmp::Reverse(tenure.protected_until()));
        let surplus = values.split_off(cap.min(values.len()));
        self.values.extend(values);
        surplus.into_iter().map(|(value, _)| value).collect()
    }

    pub fn admit(&mut self, value: &Name, cap: usize, now: Millis) -> Admission {
        if let Some(tenure) = self.values.get_mut(value) {
            let renewed = now - tenure.last >= 60_000;
            if renewed {
                tenure.last = now;
            }
            return Admission::Admitted { renewed };
        }
        let mut admission = Admission::Admitted { renewed: true };
        if self.values.len() >= cap {
            let weakest = (now >= self.full_until)
                .then(|| self.values.iter().map(|(value, tenure)| (tenure.protected_until(), value)).min())
                .flatten();
            let Some((protected_until, weakest)) = weakest else { return Admission::Refused };
            if now < protected_until {
                self.full_until = protected_until;
                return Admission::Refused;
            }
            let weakest = weakest.clone();
            self.values.remove(&weakest);
            admission = Admission::Displaced(weakest);
        }
        self.values.insert(value.clone(), Tenure { first: now, last: now });
        admission
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::{Group, Kind, catalog};

    #[test]
    fn every_label_of_a_total_is_capped_or_has_a_closed_set_of_values() {
        let closed = ["by", "category", "cause", "estimate", "kind", "outcome", "purpose", "trigger", "type", "value"];
        let totals = catalog::ALL.iter().filter(|metric| metric.kind != Kind::Gauge && metric.group != Group::Exporter);
        let mut uncapped: Vec<_> = totals.flat_map(|metric| metric.label_names()).collect();
        uncapped.retain(|label| pool(label, &Limits::default()).is_none());
        uncapped.sort_unstable();
        uncapped.dedup();
        assert_eq!(uncapped, closed);
    }
}
