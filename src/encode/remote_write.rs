//! The messages of Prometheus remote write 1.0.

use prost::Message;

use super::flat::FlatSeries;
use super::identity::Identity;
use crate::metrics;

/// The value that ends a series.
const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[derive(Clone, PartialEq, Message)]
pub struct WriteRequest {
    #[prost(message, repeated, tag = 1)]
    pub timeseries: Vec<TimeSeries>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TimeSeries {
    #[prost(message, repeated, tag = 1)]
    pub labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    pub samples: Vec<Sample>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Label {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    #[prost(double, tag = 1)]
    pub value: f64,
    #[prost(int64, tag = 2)]
    pub timestamp: i64,
}

/// A write request for these series, and the number of samples in it.
pub fn encode(all_series: &[metrics::TimeSeries], identity: &Identity) -> (Vec<u8>, usize) {
    let mut request = WriteRequest::default();
    for series in all_series {
        for flat in FlatSeries::all_of(&series.series, identity) {
            let samples = series.points.iter().map(|(time, value)| Sample {
                value: value.as_ref().map_or(STALE, |value| flat.number(value)),
                timestamp: *time,
            });
            let samples = samples.collect();
            let mut labels: Vec<_> = flat.labels.into_iter().map(|(name, value)| Label { name, value }).collect();
            // A store's label may start with a capital, which sorts before the underscore.
            let place = labels.partition_point(|label| label.name.as_str() < "__name__");
            labels.insert(place, Label { name: "__name__".into(), value: flat.name });
            request.timeseries.push(TimeSeries { labels, samples });
        }
    }
    (request.encode_to_vec(), request.timeseries.iter().map(|series| series.samples.len()).sum())
}
