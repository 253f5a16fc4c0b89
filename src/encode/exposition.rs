//! The Prometheus text format.

use foldhash::HashMap;
use prometheus::proto::{self, MetricFamily, MetricType};
use prometheus::{Encoder, TextEncoder};

use crate::metrics::{Descriptor, MetricKind, Sample, Series};
use crate::model::Name;

/// The media type of what [`encode`] writes.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Writes the samples in a stable order, and then the metrics of the `process`.
pub fn encode(samples: Vec<Sample>, process: &[MetricFamily], out: &mut impl std::io::Write) -> prometheus::Result<()> {
    let mut families = HashMap::<&Descriptor, Vec<Sample>>::default();
    samples.into_iter().for_each(|sample| families.entry(sample.series.metric).or_default().push(sample));
    let mut families = Vec::from_iter(families);
    families.sort_unstable_by_key(|(metric, _)| metric.name);
    for (_, mut samples) in families {
        samples.iter_mut().for_each(|sample| sample.series.labels.sort_unstable());
        samples.sort_by_cached_key(|sample| sort_key(&sample.series));
        TextEncoder.encode(&[family(&samples)], out)?;
    }
    TextEncoder.encode(process, out)
}

/// The labels as one text, which is much quicker to compare than their list.
fn sort_key(series: &Series) -> String {
    let mut key = String::with_capacity(128);
    series.labels.iter().for_each(|(name, value)| key.extend([name, "\0", value, "\0"]));
    key
}

fn family(samples: &[Sample]) -> MetricFamily {
    let metric = samples[0].series.metric;
    let mut family = MetricFamily::default();
    family.set_name(metric.name.into());
    family.set_help(metric.help.into());
    family.set_field_type(match metric.kind {
        MetricKind::Gauge => MetricType::GAUGE,
        MetricKind::Counter => MetricType::COUNTER,
        MetricKind::Histogram(_) => MetricType::HISTOGRAM,
    });
    family.set_metric(samples.iter().map(point).collect());
    family
}

fn point(Sample { series, value, time }: &Sample) -> proto::Metric {
    let label = |(name, value): &(Name, Name)| {
        let mut label = proto::LabelPair::default();
        label.set_name(name.to_string());
        label.set_value(value.to_string());
        label
    };
    let mut point = proto::Metric::from_label(series.labels.iter().map(label).collect());
    point.set_timestamp_ms(time.unwrap_or(0));
    match series.metric.kind {
        MetricKind::Gauge => {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value.number);
            point.set_gauge(gauge);
        }
        MetricKind::Counter => {
            let mut counter = proto::Counter::default();
            counter.set_value(value.number);
            point.set_counter(counter);
        }
        MetricKind::Histogram(bounds) => {
            let bucket = |(bound, count)| {
                let mut bucket = proto::Bucket::default();
                bucket.set_upper_bound(bound);
                bucket.set_cumulative_count(count);
                bucket
            };
            let mut histogram = proto::Histogram::default();
            histogram.set_bucket(value.cumulative(bounds).map(bucket).collect());
            histogram.set_sample_count(value.count());
            histogram.set_sample_sum(value.number);
            point.set_histogram(histogram);
        }
    }
    point
}
