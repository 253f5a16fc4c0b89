//! Sends the counters of a run from the record.

use std::ops::Range;

use super::gains::summed_by_time;
use super::record::{Record, Run};
use super::sampling::Sampler;
use super::sink::{Sink, as_backfilled};
use crate::metrics::TimeSeries;
use crate::model::Millis;

/// Sends the samples within `times`. `on_series` gets the number of all series, after each one.
pub fn send_counters(
    record: &Record,
    run: &Run,
    times: &Range<Millis>,
    sink: &Sink,
    on_series: impl Fn(usize),
) -> anyhow::Result<()> {
    let all_series = record.series(run.id)?;
    let count = all_series.len();
    for (id, series) in all_series {
        let mut sampler = Sampler::new(series.metric, times.start..=times.end.min(run.times.end) - 1);
        let series = as_backfilled(series, Some(&run.label));
        let mut start = None;
        let mut send = |sampler: &mut Sampler| {
            let points = std::mem::take(&mut sampler.points);
            let Some((first, _)) = points.first() else { return Ok(()) };
            sink.add_series(&[TimeSeries { series: series.clone(), start: *start.get_or_insert(*first), points }])
        };
        record.for_each_day(id, |gains| {
            summed_by_time(gains).iter().for_each(|(time, gain)| sampler.add(*time, gain));
            send(&mut sampler)
        })?;
        sampler.finish();
        send(&mut sampler)?;
        on_series(count);
    }
    Ok(())
}
