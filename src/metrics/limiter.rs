//! Keeps the number of series bounded. What does not fit is counted under the label value `other`.

use foldhash::{HashMap, HashSet};

use super::descriptor::{Descriptor, Level, MetricKind};
use super::label_pool::{Admission, LabelPool, LabelUse, MAX_PROTECTION};
use super::series::{Series, Value};
use super::subjects::{exporter, tools};
use crate::config::Limits;
use crate::model::{MINUTE, Millis, Name, OTHER};
use crate::session::SENDER_LABEL;

/// What has changed since the last commit.
#[derive(Debug, Default)]
pub struct SeriesChanges {
    pub additions: HashMap<Series, Value>,
    /// Series that are no longer shown. Their totals are kept, so that one that returns goes on where it stopped.
    pub retired: HashSet<Series>,
    /// By pool and value. `None` is for a value that was evicted.
    pub label_uses: HashMap<(Name, Name), Option<LabelUse>>,
}

impl SeriesChanges {
    pub fn is_empty(&self) -> bool {
        self.additions.is_empty() && self.retired.is_empty() && self.label_uses.is_empty()
    }
}

/// Knows which series exist, and decides which series an addition goes to. The totals are in the state.
#[derive(Debug)]
pub struct CardinalityLimiter {
    pub changes: SeriesChanges,
    /// Every consumer has got what was added before this time.
    pub delivered_until: Millis,
    limits: Limits,
    pools: HashMap<Name, LabelPool>,
    /// When each series was last added to.
    live: HashMap<Series, Millis>,
    /// How many series those make in Prometheus, where each bucket is one.
    series_count: usize,
    next_cleanup: Millis,
}

impl CardinalityLimiter {
    /// Takes the series and label values that a state holds.
    pub fn new(limits: Limits, live: HashMap<Series, Millis>, label_uses: Vec<(Name, Name, LabelUse)>) -> Self {
        let mut pools: HashMap<Name, LabelPool> = HashMap::default();
        for (pool, value, used) in label_uses {
            pools.entry(pool).or_default().values.insert(value, used);
        }
        let series_count = live.keys().map(series_count).sum();
        let mut limiter = Self {
            changes: SeriesChanges::default(),
            delivered_until: Millis::MAX,
            limits,
            pools,
            live,
            series_count,
            next_cleanup: 0,
        };
        // The limits may have been lowered since.
        limiter.evict_surplus();
        limiter
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.evict_surplus();
    }

    fn evict_surplus(&mut self) {
        let mut surplus = Vec::new();
        for (name, pool) in &mut self.pools {
            surplus.extend(pool.shrink_to(self.limits.values_of(name)).into_iter().map(|value| (name.clone(), value)));
        }
        surplus.into_iter().for_each(|(pool, value)| self.evict(&pool, value));
    }

    /// Adds to a series, or to one with `other` in place of the values for which there is no room.
    pub fn add(&mut self, series: Series, value: &Value, now: Millis) {
        // A series that was added to since the last commit has passed the limits already.
        if let Some(pending) = self.changes.additions.get_mut(&series) {
            return pending.add(value);
        }
        let series = self.limit(series, now);
        match self.live.get_mut(&series) {
            Some(_) if value.is_zero() => return,
            Some(last_added) => *last_added = now,
            None => {
                self.series_count += series_count(&series);
                self.changes.retired.remove(&series);
                self.live.insert(series.clone(), now);
            }
        }
        self.changes.additions.entry(series).or_default().add(value);
    }

    fn limit(&mut self, mut series: Series, now: Millis) -> Series {
        let metric = series.metric;
        if metric.level == Level::Exporter {
            return series;
        }
        for (label, value) in &mut series.labels {
            if let Some(pool) = pool_of(metric, label, &self.limits)
                && *value != OTHER
                && !self.admit(pool, value, tools::is_minor(metric) && pool == "tool", now)
            {
                *value = OTHER;
                self.count_overflow(pool, now);
            }
        }
        if !self.live.contains_key(&series) && !self.has_room(&series, now) {
            let open = series.labels.iter_mut().filter(|(label, _)| pool_of(metric, label, &self.limits).is_some());
            open.for_each(|(_, value)| *value = OTHER);
            self.count_overflow("series", now);
        }
        series
    }

    fn admit(&mut self, name: &'static str, value: &Name, is_minor: bool, now: Millis) -> bool {
        let pool = self.pools.entry(Name::const_new(name)).or_default();
        match pool.admit(value, is_minor, self.limits.values_of(name), now, self.delivered_until) {
            Admission::Refused => false,
            Admission::Unchanged => true,
            Admission::Admitted { evicted } => {
                self.changes.label_uses.insert((name.into(), value.clone()), pool.values.get(value).copied());
                evicted.into_iter().for_each(|evicted| self.evict(name, evicted));
                true
            }
        }
    }

    fn evict(&mut self, pool: &str, evicted: Name) {
        let limits = self.limits.clone();
        self.retire(|series, _| {
            series
                .labels
                .iter()
                .any(|(label, value)| *value == evicted && pool_of(series.metric, label, &limits) == Some(pool))
        });
        self.changes.label_uses.insert((pool.into(), evicted), None);
    }

    fn has_room(&mut self, series: &Series, now: Millis) -> bool {
        let fits = |limiter: &Self| limiter.series_count + series_count(series) <= limiter.limits.series;
        if !fits(self) && now >= self.next_cleanup {
            self.next_cleanup = now + MINUTE;
            self.retire(|series, last_added| {
                series.metric.level != Level::Exporter && now - last_added > MAX_PROTECTION
            });
        }
        fits(self)
    }

    fn retire(&mut self, should_retire: impl Fn(&Series, Millis) -> bool) {
        for (series, _) in self.live.extract_if(|series, last_added| should_retire(series, *last_added)) {
            self.series_count -= series_count(&series);
            self.changes.retired.insert(series);
        }
    }

    fn count_overflow(&mut self, label: &'static str, now: Millis) {
        self.add(Series::of(exporter::LabelOverflows { label }), &Value::of(1.0), now);
    }
}

/// The pool that limits the values of a metric's label. `None` for a label with a closed set of values.
fn pool_of(metric: &Descriptor, name: &str, limits: &Limits) -> Option<&'static str> {
    match name {
        SENDER_LABEL => Some(SENDER_LABEL),
        "from_model" | "to_model" => Some("model"),
        _ if limits.path_labels.iter().any(|label| label == name) => Some(Limits::PATH),
        _ => metric.all_labels().find(|label| label.is_open && label.name == name).map(|label| label.name),
    }
}

fn series_count(series: &Series) -> usize {
    if let MetricKind::Histogram(bounds) = series.metric.kind { bounds.len() + 3 } else { 1 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::StoreLabels;
    use crate::metrics::descriptor::Metric;
    use crate::metrics::subjects::sessions::Started;
    use crate::model::{DAY, SessionKind};

    fn limiter(limits: Limits) -> CardinalityLimiter {
        CardinalityLimiter::new(limits, HashMap::default(), Vec::new())
    }

    fn series(project: &str) -> Series {
        Series::new(Started { kind: SessionKind::Root }.key(), &[project], &StoreLabels::default())
    }

    /// Adds a session of this project and returns the project that it was counted under.
    fn start_session(limiter: &mut CardinalityLimiter, project: &str, now: Millis) -> Name {
        limiter.changes.additions.clear();
        limiter.add(series(project), &Value::of(1.0), now);
        let added = limiter.changes.additions.keys().find(|series| series.metric == Started::DESCRIPTOR);
        added.unwrap().labels[0].1.clone()
    }

    #[test]
    fn throwaway_folders_neither_evict_a_real_project_nor_keep_a_new_one_out() {
        let mut limiter = limiter(Limits::default());
        start_session(&mut limiter, "shop", 0);
        start_session(&mut limiter, "shop", 5 * DAY);
        let overflowed = (0..1000).filter(|run| start_session(&mut limiter, &format!("ci-{run}"), 7 * DAY) == OTHER);
        assert_eq!(overflowed.count(), 901);

        assert_eq!(start_session(&mut limiter, "billing", 7 * DAY + MINUTE), OTHER);
        assert_eq!(start_session(&mut limiter, "billing", 7 * DAY + 16 * MINUTE), "billing");
        assert_eq!(start_session(&mut limiter, "shop", 7 * DAY + 16 * MINUTE), "shop");
        let retired: Vec<_> = limiter.changes.retired.iter().map(|series| &series.labels[0].1).collect();
        assert!(matches!(retired[..], [project] if project.starts_with("ci-")), "{retired:?}");
    }

    #[test]
    fn a_lowered_limit_takes_effect_at_the_next_start() {
        let used =
            |project: &str, last| ("project".into(), project.into(), LabelUse { first: 0, last, is_minor: false });
        let live = HashMap::from_iter([(series("old"), 1), (series("new"), 2)]);
        let limits = Limits { projects: 1, ..Limits::default() };
        let limiter = CardinalityLimiter::new(limits, live, vec![used("old", 1), used("new", 2)]);
        assert_eq!(Vec::from_iter(limiter.changes.retired), [series("old")]);
    }

    #[test]
    fn the_limit_on_series_sends_additions_to_other_until_old_series_make_room() {
        let mut limiter = limiter(Limits { series: 2, ..Limits::default() });
        let counted = ["a", "b", "c"].map(|project| start_session(&mut limiter, project, 0));
        assert_eq!(counted, ["a", "b", "other"]);
        assert_eq!(start_session(&mut limiter, "c", MAX_PROTECTION + MINUTE), "c");
    }
}
