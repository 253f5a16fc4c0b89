//! The time that a backfill covers, and when its counters are sampled.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::encode::Identity;
use crate::metrics::{Series, TimeSeries, Value};
use crate::model::{DAY, HOUR, MINUTE, Millis};

const STEP: Millis = 5 * MINUTE;

/// The job and instance of a backfill, and where its counters started and ended.
type Run = ((String, String), (Millis, Millis));

/// The record of a run, which has yet to be written to the state's folder.
pub struct PendingRecord {
    file: File,
    line: String,
}

impl PendingRecord {
    pub fn write(mut self) -> anyhow::Result<()> {
        self.file.write_all(self.line.as_bytes()).context("cannot note the backfill's period in the state's folder")
    }
}

/// From `since` up to, but without, `until`.
#[derive(Debug, PartialEq)]
pub struct Period {
    /// Counters are at 0 at each of these. The first may be before `since`.
    starts: Vec<Millis>,
    since: Millis,
    until: Millis,
    /// Counters end here. What follows is for `serve` to count.
    counted_until: Millis,
}

impl Period {
    /// `count_from` is where the state starts counting.
    pub fn new(since: Millis, until: Millis, count_from: Millis) -> Self {
        Self { starts: vec![since], since, until, counted_until: until.min(count_from) }
    }

    /// The period, made to agree with the earlier runs to the same `server`. The record is to be written once the server
    /// has taken something.
    ///
    /// Two runs that counted the same minutes from different starts would give one series two values, and each step
    /// down would look like a reset. That is what `--since 30d` would do the second time. So a run keeps the starts
    /// of those that it overlaps.
    pub fn remembered(
        self,
        folder: &Path,
        server: &str,
        identity: &Identity,
    ) -> anyhow::Result<(Self, Option<PendingRecord>)> {
        if self.counted_until <= self.since {
            return Ok((self, None));
        }
        let path = folder.join(format!("backfills-{:016x}", xxhash_rust::xxh3::xxh3_64(server.as_bytes())));
        let unusable = || format!("cannot note the backfill's period in {}", path.display());
        let file = File::options().create(true).read(true).append(true).open(&path).with_context(unusable)?;
        let text = std::io::read_to_string(&file).with_context(unusable)?;
        let runs: Vec<Run> = text.lines().map(serde_json::from_str).collect::<Result<_, _>>().with_context(unusable)?;

        let sender = (identity.job(), identity.instance.clone());
        for (earlier @ (job, instance), _) in &runs {
            ensure!(
                *earlier == sender,
                "the past went to this server as job {job:?}, instance {instance:?}, and under other names it would \
                 count twice. Use those, or remove {} once the server no longer has that past. Another host's logs \
                 need their own --state-dir",
                path.display()
            );
        }
        let period = self.after(&runs.iter().map(|(_, times)| *times).collect::<Vec<_>>());
        let run = (sender, (period.starts[0], period.counted_until));
        let line = serde_json::to_string(&run)? + "\n";
        Ok((period, (!runs.contains(&run)).then_some(PendingRecord { file, line })))
    }

    fn after(self, earlier: &[(Millis, Millis)]) -> Self {
        let covering = earlier.iter().filter(|(from, to)| (*from..*to).contains(&self.since));
        let first = covering.map(|(from, _)| *from).max().unwrap_or(self.since);
        let mut starts: Vec<_> =
            earlier.iter().map(|(from, _)| *from).filter(|from| (first..self.counted_until).contains(from)).collect();
        starts.push(first);
        starts.sort_unstable();
        starts.dedup();
        Self { starts, ..self }
    }

    /// Whether an event is part of the counters.
    pub fn counts(&self, time: Millis) -> bool {
        (self.starts[0]..self.counted_until).contains(&time)
    }

    pub fn holds(&self, time: Millis) -> bool {
        (self.since..self.until).contains(&time)
    }

    /// The first and last millisecond of the stretch that is counted from one start.
    fn stretch(&self, time: Millis) -> (Millis, Millis) {
        let next = self.starts.partition_point(|start| *start <= time).max(1);
        (self.starts[next - 1], self.starts.get(next).unwrap_or(&self.counted_until) - 1)
    }

    /// The time of the first sample that includes an event.
    pub fn step_end(&self, time: Millis) -> Millis {
        (time - time.rem_euclid(STEP) + STEP).min(self.stretch(time).1)
    }

    /// The samples of a counter with these gains, whose times are the ends of steps.
    pub fn time_series(&self, series: Series, gains: &[(Millis, Value)]) -> Vec<TimeSeries> {
        let time_series = |gains: &[(Millis, Value)]| {
            let times = sample_times(gains, self.stretch(gains[0].0));
            let mut total = Value::default();
            let mut gains = gains.iter().peekable();
            let points = times.iter().map(|&time| {
                while let Some((_, gain)) = gains.next_if(|(end, _)| *end <= time) {
                    total.add(gain);
                }
                (time, Some(total.clone()))
            });
            let points = points.filter(|(time, _)| *time >= self.since - self.since.rem_euclid(STEP)).collect();
            TimeSeries { series: series.clone(), start: times[0], points }
        };
        gains.chunk_by(|a, b| self.stretch(a.0) == self.stretch(b.0)).map(time_series).collect()
    }
}

/// `increase()` guesses at whatever lies between the edges of its window and the nearest samples. So besides both ends
/// of each step with a gain, the edges of its hour and its UTC day are sampled. Prometheus leaves a window's first
/// instant out and VictoriaMetrics starts from it, so a starting edge takes two samples.
fn sample_times(gains: &[(Millis, Value)], (first, last): (Millis, Millis)) -> Vec<Millis> {
    let start_of = |end: Millis, length: Millis| (end - 1) - (end - 1).rem_euclid(length);
    let mut times = Vec::new();
    for &(end, _) in gains {
        times.extend([start_of(end, STEP), end]);
        for length in [HOUR, DAY] {
            let start = start_of(end, length);
            times.extend([start, start + 1, start + length]);
        }
    }
    // VictoriaMetrics takes a small value after a gap for growth from 0, and Prometheus extrapolates a series that ends
    // within its window. So no midnight is left out, up to the very end.
    let (first_day, last_day) = (start_of(gains[0].0, DAY), start_of(gains[gains.len() - 1].0, DAY));
    times.extend((first_day..last).step_by(DAY as usize).chain([last]));
    // A day that is cut short has no edge at its end. Prometheus then adds half the usual gap, so that is kept small.
    if last_day + DAY > last {
        times.extend((last_day..last).step_by(STEP as usize));
    }
    times.iter_mut().for_each(|time| *time = (*time).clamp(first, last));
    times.sort_unstable();
    times.dedup();
    times
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::exporter::ReadBytes;

    fn samples(period: &Period, events: &[Millis]) -> Vec<(Millis, f64)> {
        let gains: Vec<_> = events
            .iter()
            .filter(|time| period.counts(**time))
            .map(|time| (period.step_end(*time), Value::of(1.0)))
            .collect();
        let points =
            period.time_series(Series::of(ReadBytes {}), &gains).into_iter().flat_map(|time_series| time_series.points);
        points.map(|(time, amount)| (time, amount.unwrap().number)).collect()
    }

    #[test]
    fn an_event_at_midnight_belongs_to_the_day_that_starts() {
        let expected = [(DAY, 0.0), (DAY + 1, 0.0), (DAY + STEP, 1.0), (DAY + HOUR, 1.0), (2 * DAY, 1.0)];
        assert_eq!(samples(&Period::new(0, 2 * DAY + 1, Millis::MAX), &[DAY]), expected);
    }

    #[test]
    fn a_counter_that_stops_growing_is_still_sampled_each_midnight_and_at_the_end() {
        let samples = samples(&Period::new(0, 9 * DAY, 4 * DAY + HOUR), &[DAY]);
        assert_eq!(samples[4..], [2 * DAY, 3 * DAY, 4 * DAY, 4 * DAY + HOUR - 1].map(|time| (time, 1.0)));
    }

    #[test]
    fn runs_that_overlap_never_give_one_time_two_values() {
        let events: Vec<_> = (0..400).map(|index| index * 37 * 60_000).collect();
        let (mut runs, mut seen) = (Vec::new(), std::collections::HashMap::new());
        for (since, until) in [(3 * DAY + 7, 6 * DAY + 5), (4 * DAY, 7 * DAY + HOUR), (0, 9 * DAY), (DAY, 10 * DAY)] {
            let period = Period::new(since, until, until).after(&runs);
            for (time, value) in samples(&period, &events) {
                assert!((since - STEP..until).contains(&time));
                assert_eq!(*seen.entry(time).or_insert(value), value, "at {time}");
            }
            runs.push((period.starts[0], until));
        }
        assert!(seen.len() > 800);
    }
}
