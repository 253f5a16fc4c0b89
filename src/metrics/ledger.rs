//! Collects additions to counters until they are committed, and keeps the number of series bounded.

use foldhash::{HashMap, HashSet};

use super::caps::{Admission, MAX_PROTECTION, OTHER, Places, pool};
use super::{Amount, Group, Kind, Series, Tenure, catalog};
use crate::config::Limits;
use crate::model::{Millis, Name};

/// What has changed since the last commit.
#[derive(Debug, Default)]
pub struct Entries {
    pub additions: HashMap<Series, Amount>,
    /// Series that are no longer shown. Their totals are kept, so that one that returns goes on where it stopped.
    pub retired: HashSet<Series>,
    /// By label and value; `None` for a value that lost its place.
    pub tenures: HashMap<(&'static str, Name), Option<Tenure>>,
}

impl Entries {
    pub fn is_empty(&self) -> bool {
        self.additions.is_empty() && self.retired.is_empty() && self.tenures.is_empty()
    }
}

/// Knows which series exist, but not their totals: those are the state's.
#[derive(Debug)]
pub struct Ledger {
    pub entries: Entries,
    limits: Limits,
    places: HashMap<&'static str, Places>,
    /// When each series was last added to.
    live: HashMap<Series, Millis>,
    /// How many series they make in Prometheus, where each bucket is one.
    weight: usize,
    next_clearing: Millis,
}

fn weight(series: &Series) -> usize {
    if let Kind::Histogram(bounds) = series.metric.kind { bounds.len() + 3 } else { 1 }
}

impl Ledger {
    pub fn new(
        limits: Limits,
        live: impl Iterator<Item = (Series, Millis)>,
        tenures: Vec<(Name, Name, Tenure)>,
    ) -> Self {
        let live: HashMap<_, _> = live.collect();
        let weight = live.keys().map(weight).sum();
        let mut ledger =
            Self { entries: Entries::default(), limits, places: HashMap::default(), live, weight, next_clearing: 0 };
        for (label, value, tenure) in tenures {
            if let Some((label, _)) = pool(&label, &limits) {
                ledger.places.entry(label).or_default().values.insert(value, tenure);
            }
        }
        // The caps may have been lowered since.
        for label in ledger.places.keys().copied().collect::<Vec<_>>() {
            let cap = pool(label, &limits).map_or(0, |(_, cap)| cap);
            let surplus = ledger.places.get_mut(label).map(|places| places.shrink_to(cap)).unwrap_or_default();
            surplus.into_iter().for_each(|value| ledger.displace(label, value));
        }
        ledger
    }

    /// Adds to a series, or to one with `other` in place of the values for which there is no room.
    pub fn add(&mut self, mut series: Series, amount: &Amount, now: Millis) {
        // A series that was added to since the last commit has passed the caps already.
        if let Some(pending) = self.entries.additions.get_mut(&series) {
            return pending.add(amount);
        }
        for (label, value) in &mut series.labels {
            if let Some((label, cap)) = pool(label, &self.limits)
                && value != OTHER
                && !self.admit(label, value, cap, now)
            {
                *value = OTHER.into();
                self.count_overflow(label, now);
            }
        }
        if series.metric.group != Group::Exporter && !self.live.contains_key(&series) && !self.has_room(&series, now) {
            let open_ended = series.labels.iter_mut().filter(|(label, _)| pool(label, &self.limits).is_some());
            open_ended.for_each(|(_, value)| *value = OTHER.into());
            self.count_overflow("series", now);
        }

        match self.live.get_mut(&series) {
            Some(_) if *amount == Amount::default() => return,
            Some(touched) => *touched = now,
            None => {
                self.weight += weight(&series);
                self.entries.retired.remove(&series);
                self.live.insert(series.clone(), now);
            }
        }
        self.entries.additions.entry(series).or_default().add(amount);
    }

    fn admit(&mut self, label: &'static str, value: &Name, cap: usize, now: Millis) -> bool {
        match self.places.entry(label).or_default().admit(value, cap, now) {
            Admission::Refused => return false,
            Admission::Admitted { renewed: false } => return true,
            Admission::Admitted { renewed: true } => {}
            Admission::Displaced(former) => self.displace(label, former),
        }
        self.entries.tenures.insert((label, value.clone()), self.places[label].values.get(value).copied());
        true
    }

    fn displace(&mut self, label: &'static str, former: Name) {
        let limits = self.limits;
        let is_former = |(name, value): &(Name, Name)| {
            *value == former && pool(name, &limits).is_some_and(|(shared, _)| shared == label)
        };
        self.retire(|series, _| series.labels.iter().any(is_former));
        self.entries.tenures.insert((label, former), None);
    }

    fn has_room(&mut self, series: &Series, now: Millis) -> bool {
        if self.weight + weight(series) > self.limits.series && now >= self.next_clearing {
            self.next_clearing = now + 60_000;
            self.retire(|series, touched| series.metric.group != Group::Exporter && now - touched > MAX_PROTECTION);
        }
        self.weight + weight(series) <= self.limits.series
    }

    fn retire(&mut self, should: impl Fn(&Series, Millis) -> bool) {
        for (series, _) in self.live.extract_if(|series, touched| should(series, *touched)) {
            self.weight -= weight(&series);
            self.entries.retired.insert(series);
        }
    }

    fn count_overflow(&mut self, label: &str, now: Millis) {
        self.add(Series::own(&catalog::OVERFLOWS, &[label]), &Amount::of(1.0), now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Millis = 60_000;

    fn ledger(limits: Limits) -> Ledger {
        Ledger::new(limits, std::iter::empty(), Vec::new())
    }

    /// Adds a session of this project and returns the project that it was counted under.
    fn start_session(ledger: &mut Ledger, project: &str, now: Millis) -> Name {
        ledger.entries.additions.clear();
        ledger.add(Series::own(&catalog::SESSIONS, &[project, "root"]), &Amount::of(1.0), now);
        ledger.entries.additions.keys().find(|series| *series.metric == catalog::SESSIONS).unwrap().labels[0].1.clone()
    }

    #[test]
    fn throwaway_folders_neither_evict_a_real_project_nor_keep_a_new_one_out() {
        let mut ledger = ledger(Limits::default());
        let day = 24 * 60 * MINUTE;
        start_session(&mut ledger, "shop", 0);
        start_session(&mut ledger, "shop", 5 * day);
        let overflowed = (0..1000).filter(|run| start_session(&mut ledger, &format!("ci-{run}"), 7 * day) == OTHER);
        assert_eq!(overflowed.count(), 901);

        assert_eq!(start_session(&mut ledger, "billing", 7 * day + MINUTE), OTHER);
        assert_eq!(start_session(&mut ledger, "billing", 7 * day + 16 * MINUTE), "billing");
        assert_eq!(start_session(&mut ledger, "shop", 7 * day + 16 * MINUTE), "shop");
        let retired: Vec<_> = ledger.entries.retired.iter().map(|series| &series.labels[0].1).collect();
        assert!(matches!(retired[..], [project] if project.starts_with("ci-")), "{retired:?}");
    }

    #[test]
    fn a_lowered_cap_takes_effect_at_the_next_start() {
        let series = |project| Series::own(&catalog::SESSIONS, &[project, "root"]);
        let tenure = |project: &str, last| ("project".into(), project.into(), Tenure { first: 0, last });
        let live = [(series("old"), 1), (series("new"), 2)].into_iter();
        let ledger =
            Ledger::new(Limits { projects: 1, ..Limits::default() }, live, vec![tenure("old", 1), tenure("new", 2)]);
        assert_eq!(Vec::from_iter(ledger.entries.retired), [series("old")]);
    }

    #[test]
    fn the_cap_on_series_sends_additions_to_other_until_old_series_make_room() {
        let mut ledger = ledger(Limits { series: 2, ..Limits::default() });
        let counted = ["a", "b", "c"].map(|project| start_session(&mut ledger, project, 0));
        assert_eq!(counted, ["a", "b", OTHER]);
        assert_eq!(start_session(&mut ledger, "c", MAX_PROTECTION + MINUTE), "c");
    }
}
