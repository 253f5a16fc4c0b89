//! Holds the totals back from the registry until the stores have been read, so that those of a restored backup never
//! step back.

use foldhash::HashMap;

use crate::metrics::{Level, Series, Update, Value};
use crate::storage::{Meta, StoredTotal};

/// Knows at which value each series is to be shown first, so that `increase()` sees what was added meanwhile.
pub struct Startup {
    /// Events from before the start must not look like a burst. If such events are being read, every series starts at
    /// its total.
    reads_past: bool,
    /// `None` for a series that was shown before.
    first_values: HashMap<Series, Option<Value>>,
}

impl Startup {
    /// `unseen` are the first samples that scrapers had yet to see at the last stop.
    pub fn new(meta: &Meta, totals: Vec<StoredTotal>, unseen: Vec<(Series, Value)>) -> Self {
        // An earlier run may have caught up without counting, because it could not read the store.
        let has_counted = meta.caught_up && totals.iter().any(|total| total.series.metric.level != Level::Exporter);
        let stored = totals.into_iter().map(|total| (total.series, (!meta.caught_up).then(Value::default)));
        let unseen = unseen.into_iter().map(|(series, value)| (series, Some(value)));
        Self {
            reads_past: meta.is_restored || !has_counted && meta.count_from < meta.created,
            first_values: stored.chain(unseen).collect(),
        }
    }

    pub fn hold_back(&mut self, update: Update) {
        self.first_values.entry(update.series).or_insert(Some(update.before));
    }

    /// Each series with its first value and its total.
    pub fn finish(mut self, totals: Vec<StoredTotal>) -> impl Iterator<Item = Update> {
        totals.into_iter().map(move |StoredTotal { series, value, .. }| {
            let first = self.first_values.remove(&series).flatten().filter(|_| !self.reads_past);
            Update { series, before: first.unwrap_or_else(|| value.clone()), after: value }
        })
    }
}
