//! Tracks as cumulative OTLP metrics.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, DataPointFlags, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint,
    ScopeMetrics, Sum,
};
use prost::Message;

use super::attributes::Attributes;
use super::nanos;
use crate::metrics::{Amount, Kind, Track, genai};
use crate::model::Millis;

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

/// The body of a parcel, and its number of points.
pub fn encode_tracks(tracks: &[Track]) -> (Vec<u8>, usize) {
    let metrics = tracks.chunk_by(|a, b| a.series.metric == b.series.metric).map(metric).collect();
    (
        ScopeMetrics { metrics, ..Default::default() }.encode_to_vec(),
        tracks.iter().map(|track| track.points.len()).sum(),
    )
}

fn metric(tracks: &[Track]) -> Metric {
    let metric = tracks[0].series.metric;
    let points =
        tracks.iter().flat_map(|track| track.points.iter().map(move |(time, amount)| (track, *time, amount.as_ref())));
    let data = match metric.kind {
        Kind::Gauge => Data::Gauge(Gauge { data_points: points.map(number).collect() }),
        Kind::Counter => Data::Sum(Sum {
            data_points: points.map(number).collect(),
            aggregation_temporality: CUMULATIVE,
            is_monotonic: true,
        }),
        Kind::Histogram(bounds) => Data::Histogram(Histogram {
            data_points: points.map(|point| histogram(point, bounds)).collect(),
            aggregation_temporality: CUMULATIVE,
        }),
    };
    // The catalog's names hold their units already. Without one, every translation to Prometheus leaves them alone.
    let unit = if genai::has(metric) { genai::unit(metric) } else { "" };
    Metric {
        name: metric.name.into(),
        description: metric.help.into(),
        unit: unit.into(),
        data: Some(data),
        ..Default::default()
    }
}

type Point<'a> = (&'a Track, Millis, Option<&'a Amount>);

fn number((track, time, amount): Point) -> NumberDataPoint {
    let is_conventional = genai::has(track.series.metric);
    let attributes = track.series.labels.iter().fold(Attributes::default(), |attributes, (name, value)| {
        attributes.with(if is_conventional { genai::attribute(name) } else { name }, value.as_str())
    });
    NumberDataPoint {
        attributes: attributes.0,
        start_time_unix_nano: if track.series.metric.kind == Kind::Gauge { 0 } else { nanos(track.start.min(time)) },
        time_unix_nano: nanos(time),
        value: Some(Value::AsDouble(amount.map_or(0.0, |amount| amount.value))),
        flags: if amount.is_some() { 0 } else { DataPointFlags::NoRecordedValueMask as u32 },
        ..Default::default()
    }
}

fn histogram(point: Point, bounds: &[f64]) -> HistogramDataPoint {
    let NumberDataPoint { attributes, start_time_unix_nano, time_unix_nano, flags, .. } = number(point);
    let mut amount = point.2.cloned().unwrap_or_default();
    amount.buckets.resize(bounds.len() + 1, 0);
    HistogramDataPoint {
        attributes,
        start_time_unix_nano,
        time_unix_nano,
        flags,
        count: amount.count(),
        sum: Some(amount.value),
        bucket_counts: amount.buckets,
        explicit_bounds: bounds.into(),
        ..Default::default()
    }
}
