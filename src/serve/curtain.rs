//! Keeps totals off the board until they have caught up, so that those of a restored backup never step back.

use foldhash::HashMap;

use crate::metrics::{Amount, Group, Series};
use crate::storage::{Meta, Total};

/// Knows at which amount each series is to be shown first, so that `increase()` sees what was added meanwhile.
pub struct Curtain {
    /// What is being read is no news, and must not look like a burst. Every total is then shown as it stands.
    reads_past: bool,
    /// `None` for a series that was on show before.
    starts: HashMap<Series, Option<Amount>>,
}

impl Curtain {
    /// `unseen` are the starting amounts that scrapers had yet to see at the last stop.
    pub fn new(meta: Meta, totals: Vec<Total>, unseen: Vec<(Series, Amount)>) -> Self {
        let has_counted = meta.caught_up && totals.iter().any(|(series, ..)| series.metric.group != Group::Exporter);
        let known = totals.into_iter().map(|(series, ..)| (series, (!meta.caught_up).then(Amount::default)));
        let starts = known.chain(unseen.into_iter().map(|(series, start)| (series, Some(start)))).collect();
        // An earlier run may have caught up without counting, because it could not read the store.
        Self { reads_past: meta.is_restored || !has_counted && meta.count_from < meta.created, starts }
    }

    /// Notes that a total has moved on from `before`.
    pub fn note(&mut self, series: Series, before: Amount) {
        self.starts.entry(series).or_insert(Some(before));
    }

    /// Each series with its first amount and its total.
    pub fn lift(mut self, totals: Vec<Total>) -> impl Iterator<Item = (Series, Amount, Amount)> {
        totals.into_iter().map(move |(series, total, _)| {
            let start = self.starts.remove(&series).flatten().filter(|_| !self.reads_past);
            (series, start.unwrap_or_else(|| total.clone()), total)
        })
    }
}
