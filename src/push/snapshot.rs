//! The totals and gauges at one moment, as a push sends them.
//!
//! A snapshot is never queued. Totals are cumulative, so the next snapshot makes up for one that is lost.

use foldhash::{HashMap, HashSet};

use crate::encode::{Batch, BatchEncoder};
use crate::metrics::{Consumer, Level, Registry, Series, TimeSeries, Value, pushing};
use crate::model::{MINUTE, Millis, Queue};

/// A request is split no further than a batch.
const SERIES_PER_BATCH: usize = 32;

/// Prometheus and Mimir refuse a sample that is further ahead of their clock.
const MAX_AHEAD: Millis = 10 * MINUTE;

/// The values of one snapshot, by the series as they are exported.
pub struct Values {
    all: HashMap<Series, Value>,
    /// The series that are at their first sample, each with the series of its total in the state.
    pub first_samples: HashMap<Series, Series>,
}

/// Makes the snapshots of one queue, and remembers which series the server has.
pub struct Snapshots {
    queue: Queue,
    encoder: BatchEncoder,
    /// When the state's counters stood at 0.
    started: Millis,
    /// The series that the server takes to be going on.
    open_series: HashSet<Series>,
    last_time: Millis,
}

impl Snapshots {
    pub fn new(queue: Queue, encoder: BatchEncoder, started: Millis) -> Self {
        Self { queue, encoder, started, open_series: HashSet::default(), last_time: 0 }
    }

    /// The current values. The last snapshot before a stop ends the heartbeat and the gauges of the sessions.
    pub fn values(&mut self, registry: &Registry, is_last: bool, now: Millis) -> Values {
        self.last_time = next_time(self.last_time, now);
        let mut samples = registry.gauges(self.last_time);
        let mut first_samples = HashMap::default();
        for (series, value, is_first) in registry.totals(Consumer::Push(self.queue.destination)) {
            let sample = registry.sample(series, value);
            if is_first {
                first_samples.insert(sample.series.clone(), series.clone());
            }
            samples.push(sample);
        }
        let heartbeat = if is_last { 0.0 } else { self.last_time as f64 / 1000.0 };
        let all = samples
            .into_iter()
            .map(|sample| (sample.series, sample.value))
            .chain([(Series::of(pushing::Heartbeat {}), Value::of(heartbeat))])
            .filter(|(series, _)| {
                self.queue.takes(series.metric) && !(is_last && series.metric.level == Level::Session)
            })
            .collect();
        Values { all, first_samples }
    }

    /// A sample for each value, and an end for each open series without a value.
    pub fn time_series(&self, values: &mut Values) -> Vec<TimeSeries> {
        let values = std::mem::take(&mut values.all);
        let point = |series, value| TimeSeries { series, start: self.started, points: vec![(self.last_time, value)] };
        let ended = self.open_series.iter().filter(|series| !values.contains_key(series));
        let mut all: Vec<_> = ended.map(|series| point(series.clone(), None)).collect();
        all.extend(values.into_iter().map(|(series, value)| point(series, Some(value))));
        all.sort_unstable_by_key(|time_series| time_series.series.metric.name);
        all
    }

    pub fn encode<'a>(&self, all: &'a [TimeSeries]) -> Vec<(&'a [TimeSeries], Batch)> {
        all.chunks(SERIES_PER_BATCH)
            .map(|some| (some, self.encoder.time_series(self.queue.destination, some)))
            .collect()
    }

    pub fn note_arrival(&mut self, TimeSeries { series, points, .. }: &TimeSeries) {
        if points[0].1.is_none() {
            self.open_series.remove(series);
        } else if !self.open_series.contains(series) {
            self.open_series.insert(series.clone());
        }
    }
}

/// A series must not go back in time. But servers refused what a clock far ahead gave, so that holds nothing up.
fn next_time(last: Millis, now: Millis) -> Millis {
    if last - now > MAX_AHEAD { now } else { now.max(last + 1) }
}

#[cfg(test)]
mod tests {
    use super::next_time;

    #[test]
    fn a_small_step_back_of_the_clock_is_bridged_and_a_large_one_is_followed() {
        assert_eq!([0, 1000, 60_000, 8 * 3_600_000].map(|last| next_time(last, 1000)), [1000, 1001, 60_001, 1000]);
    }
}
