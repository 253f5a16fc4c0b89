//! When a backfilled counter is sampled.
//!
//! `increase()` guesses at whatever lies between the edges of its window and the nearest samples. So each change has a
//! sample on both sides, and regular samples surround it.

use std::ops::RangeInclusive;

use crate::metrics::{Descriptor, MetricKind, Value};
use crate::model::{DAY, HOUR, MINUTE, Millis};

/// Where no sample is just before its window, VictoriaMetrics takes a value below this for growth from 0.
const SMALL_VALUE: f64 = 10.0;

/// How far before its window VictoriaMetrics looks for a sample.
const LOOKBACK: Millis = 5 * MINUTE;

pub type Point = (Millis, Option<Value>);

pub fn is_money(metric: &Descriptor) -> bool {
    metric.name.ends_with("_usd_total")
}

/// How closely a metric's samples tell when it changed. People bill from requests, usage and money.
fn resolution(metric: &Descriptor) -> Millis {
    match metric.kind {
        MetricKind::Histogram(_) => 5 * MINUTE,
        _ if is_money(metric) || ["dsh_requests_total", "dsh_usage_tokens_total"].contains(&metric.name) => 1,
        _ => MINUTE,
    }
}

/// The time of the first sample that includes an event.
pub fn shown_at(metric: &Descriptor, event: Millis) -> Millis {
    next_multiple(event, resolution(metric))
}

fn next_multiple(time: Millis, step: Millis) -> Millis {
    time - time.rem_euclid(step) + step
}

/// Turns the gains of one series into samples. A sample's value depends on its time alone, whatever `times` is.
pub struct Sampler {
    metric: &'static Descriptor,
    /// No sample is outside these.
    times: RangeInclusive<Millis>,
    total: Value,
    last_gain: Option<Millis>,
    /// The latest sample, even if it is outside `times`.
    previous: Option<(Millis, Value)>,
    /// The samples so far, for the caller to take.
    pub points: Vec<Point>,
}

impl Sampler {
    pub fn new(metric: &'static Descriptor, times: RangeInclusive<Millis>) -> Self {
        Self { metric, times, total: Value::default(), last_gain: None, previous: None, points: Vec::new() }
    }

    /// Takes the gains in order of time, one for each time.
    pub fn add(&mut self, time: Millis, gain: &Value) {
        // A series starts at 0 an hour early, so that a window around its first gain is sampled throughout.
        let from = self.last_gain.unwrap_or(time - HOUR - MINUTE);
        let mut times = self.regular_times(from, time, true);
        times.push(shown_at(self.metric, time - 1) - resolution(self.metric));
        self.sample_all(times);
        self.total.add(gain);
        self.sample(time);
        self.last_gain = Some(time);
    }

    /// Ends the series a day after its last gain.
    pub fn finish(&mut self) {
        let Some(last_gain) = self.last_gain else { return };
        let mut times = self.regular_times(last_gain, last_gain + DAY, false);
        times.push(last_gain + DAY);
        self.sample_all(times);
    }

    /// The times of regular samples between a gain and `to`. They are closest together near a gain.
    fn regular_times(&self, from: Millis, to: Millis, ends_with_gain: bool) -> Vec<Millis> {
        let is_counter = self.metric.kind == MetricKind::Counter;
        let grids = [
            is_counter.then_some((MINUTE, HOUR)),
            (is_counter && self.total.number < SMALL_VALUE).then_some((LOOKBACK, to - from)),
            Some((HOUR, DAY)),
            Some((DAY, to - from)),
        ];
        let mut times = Vec::new();
        for (step, reach) in grids.into_iter().flatten() {
            let multiples = |after: Millis, before: Millis| (next_multiple(after, step)..before).step_by(step as usize);
            times.extend(multiples(from - 1, to.min(from + reach)));
            if ends_with_gain {
                times.extend(multiples(from.max(to - reach), to));
            }
        }
        // Prometheus leaves a window's first instant out. With a sample just after it, whole hours and days are exact.
        let after_hours = Vec::from_iter(times.iter().filter(|time| *time % HOUR == 0).map(|time| time + 1));
        times.extend(after_hours.into_iter().filter(|time| *time < to));
        times
    }

    fn sample_all(&mut self, mut times: Vec<Millis>) {
        times.sort_unstable();
        times.into_iter().for_each(|time| self.sample(time));
    }

    fn sample(&mut self, time: Millis) {
        if let Some((previous, value)) = &self.previous {
            if time <= *previous {
                return;
            }
            // A series that is cut off gets a sample at the cut.
            let mut cuts = vec![*self.times.start(), *self.times.end()];
            cuts.dedup();
            cuts.retain(|cut| (previous + 1..time).contains(cut) && self.times.contains(cut));
            self.points.extend(cuts.into_iter().map(|cut| (cut, Some(value.clone()))));
        }
        if self.times.contains(&time) {
            self.points.push((time, Some(self.total.clone())));
        }
        self.previous = Some((time, self.total.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::by_name;

    fn samples(events: &[Millis], times: RangeInclusive<Millis>) -> Vec<(Millis, f64)> {
        let metric = by_name("dsh_requests_total").unwrap();
        let mut sampler = Sampler::new(metric, times);
        events.iter().for_each(|event| sampler.add(shown_at(metric, *event), &Value::of(1.0)));
        sampler.finish();
        sampler.points.into_iter().map(|(time, value)| (time, value.unwrap().number)).collect()
    }

    /// Bursts of events, with pauses of up to three days.
    fn events(random: &mut fastrand::Rng) -> Vec<Millis> {
        let mut time = 10 * DAY;
        let mut next = || {
            let longest_pause = if random.u8(..40) == 0 { 3 * DAY } else { MINUTE };
            time += random.i64(1..longest_pause);
            time
        };
        (0..400).map(|_| next()).collect()
    }

    /// As `extrapolatedRate` in Prometheus 3 computes it.
    fn increase(samples: &[(Millis, f64)], from: Millis, to: Millis) -> f64 {
        let inside = Vec::from_iter(samples.iter().filter(|(time, _)| (from + 1..=to).contains(time)));
        let [&(first, low), .., &(last, high)] = inside[..] else { return 0.0 };
        let span = (last - first) as f64;
        let usual_gap = span / (inside.len() - 1) as f64;
        let margin = |gap: Millis| if (gap as f64) < 1.1 * usual_gap { gap as f64 } else { usual_gap / 2.0 };
        let before = margin(first - from).min(span * low / (high - low));
        (high - low) * (span + before + margin(to - last)) / span
    }

    #[test]
    fn increase_is_within_two_percent_over_any_hour_day_or_week() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10 {
            let events = events(&mut random);
            let samples = samples(&events, 0..=Millis::MAX);
            for length in [HOUR, DAY, 7 * DAY].repeat(50) {
                let from = events[random.usize(..events.len())] - random.i64(1..length);
                let truth = events.iter().filter(|time| (from + 1..from + length).contains(time)).count() as f64;
                let found = increase(&samples, from, from + length);
                assert!((found / truth - 1.0).abs() <= 0.02, "{found} for {truth} in {length} ms from {from}");
            }
        }
    }

    #[test]
    fn a_sample_counts_the_events_before_it_wherever_the_series_is_cut() {
        let mut random = fastrand::Rng::with_seed(2);
        let events = events(&mut random);
        for _ in 0..20 {
            let (first, last) = (events[random.usize(..200)] + random.i64(-9..9), events[random.usize(201..400)] + 5);
            let samples = samples(&events, first..=last);
            assert!(samples.is_sorted_by(|a, b| a.0 < b.0));
            assert_eq!((samples[0].0, samples[samples.len() - 1].0), (first, last));
            for (time, value) in samples {
                assert_eq!(value, events.partition_point(|event| *event < time) as f64, "at {time}");
            }
        }
    }

    #[test]
    fn a_small_value_is_sampled_every_five_minutes_until_a_day_after_its_last_gain() {
        let samples = samples(&[DAY, 9 * DAY], 0..=Millis::MAX);
        assert!(samples.windows(2).all(|pair| pair[1].0 - pair[0].0 <= LOOKBACK));
        assert_eq!(samples.last(), Some(&(10 * DAY + 1, 2.0)));
    }
}
