//! Time series as cumulative OTLP metrics.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value::AsDouble;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, DataPointFlags, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint,
    ScopeMetrics, Sum,
};
use prost::Message;

use super::attributes::{Attributes, nanos};
use crate::metrics::{MetricKind, TimeSeries, Value, genai};
use crate::model::Millis;

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

/// The body of a batch, and its number of points.
pub fn encode_metrics(all_series: &[TimeSeries]) -> (Vec<u8>, usize) {
    let metrics = all_series.chunk_by(|a, b| a.series.metric == b.series.metric).map(metric).collect();
    (
        ScopeMetrics { metrics, ..Default::default() }.encode_to_vec(),
        all_series.iter().map(|time_series| time_series.points.len()).sum(),
    )
}

fn metric(all_series: &[TimeSeries]) -> Metric {
    let metric = all_series[0].series.metric;
    let points = all_series.iter().flat_map(|time_series| {
        time_series.points.iter().map(move |(time, value)| (time_series, *time, value.as_ref()))
    });
    let data = match metric.kind {
        MetricKind::Gauge => Data::Gauge(Gauge { data_points: points.map(number).collect() }),
        MetricKind::Counter => Data::Sum(Sum {
            data_points: points.map(number).collect(),
            aggregation_temporality: CUMULATIVE,
            is_monotonic: true,
        }),
        MetricKind::Histogram(bounds) => Data::Histogram(Histogram {
            data_points: points.map(|point| histogram(point, bounds)).collect(),
            aggregation_temporality: CUMULATIVE,
        }),
    };
    // The catalog's names hold their units already. Without one, every translation to Prometheus leaves them alone.
    let unit = if metric.is_genai() { genai::unit(metric) } else { "" };
    Metric {
        name: metric.name.into(),
        description: metric.help.into(),
        unit: unit.into(),
        data: Some(data),
        ..Default::default()
    }
}

type Point<'a> = (&'a TimeSeries, Millis, Option<&'a Value>);

fn number((time_series, time, value): Point) -> NumberDataPoint {
    let is_genai = time_series.series.metric.is_genai();
    let attributes = time_series.series.labels.iter().fold(Attributes::default(), |attributes, (name, value)| {
        attributes.with(if is_genai { genai::attribute(name) } else { name }, value.as_str())
    });
    NumberDataPoint {
        attributes: attributes.0,
        start_time_unix_nano: if time_series.series.metric.kind == MetricKind::Gauge {
            0
        } else {
            nanos(time_series.start.min(time))
        },
        time_unix_nano: nanos(time),
        value: Some(AsDouble(value.map_or(0.0, |value| value.number))),
        flags: if value.is_some() { 0 } else { DataPointFlags::NoRecordedValueMask as u32 },
        ..Default::default()
    }
}

fn histogram(point: Point, bounds: &[f64]) -> HistogramDataPoint {
    let NumberDataPoint { attributes, start_time_unix_nano, time_unix_nano, flags, .. } = number(point);
    let mut value = point.2.cloned().unwrap_or_default();
    value.buckets.resize(bounds.len() + 1, 0);
    HistogramDataPoint {
        attributes,
        start_time_unix_nano,
        time_unix_nano,
        flags,
        count: value.count(),
        sum: Some(value.number),
        bucket_counts: value.buckets,
        explicit_bounds: bounds.into(),
        ..Default::default()
    }
}
