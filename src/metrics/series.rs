//! The data model that every encoder renders.

use serde::{Deserialize, Serialize};

use super::descriptor::{Descriptor, LabelValue, Metric, MetricKey, text};
use crate::config::StoreLabels;
use crate::model::{Millis, Name};

/// A metric with values for all of its labels. No value is empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Series {
    pub metric: &'static Descriptor,
    pub labels: Vec<(Name, Name)>,
}

impl Series {
    /// `shared` are the values for the labels of the metric's level.
    pub(super) fn new(key: MetricKey, shared: &[&str], store: &StoreLabels) -> Self {
        debug_assert_eq!(shared.len(), key.descriptor.level.labels().len(), "the level of {}", key.descriptor.name);
        let values = shared.iter().map(|value| text(value).into_name()).chain(key.values);
        let labels = key.descriptor.all_labels().zip(values);
        let labels = labels.filter_map(|(label, value)| Some((Name::const_new(label.name), value?)));
        Self { metric: key.descriptor, labels: labels.chain(store.0.iter().cloned()).collect() }
    }

    /// A series about the exporter itself.
    pub fn of(metric: impl Metric) -> Self {
        Self::new(metric.key(), &[], &StoreLabels::default())
    }

    /// Orders series in the same way in every run.
    pub fn sort_key(&self) -> impl Ord + '_ {
        (self.metric.name, &self.labels)
    }
}

/// The value of a gauge or counter, or the sum and buckets of a histogram. States hold its JSON form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Value {
    #[serde(rename = "value")]
    pub number: f64,
    /// The observations in each bucket alone, with those above every bound last. Empty until the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<u64>,
}

impl Value {
    pub fn of(number: f64) -> Self {
        Self { number, buckets: Vec::new() }
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    pub fn observe(&mut self, bounds: &[f64], number: f64) {
        self.number += number;
        self.buckets.resize(bounds.len() + 1, 0);
        self.buckets[bounds.partition_point(|&bound| bound < number)] += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.number += other.number;
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), 0);
        self.buckets.iter_mut().zip(&other.buckets).for_each(|(bucket, more)| *bucket += more);
    }

    /// Takes away an earlier value of the same series.
    pub fn subtract(&mut self, earlier: &Self) {
        self.number -= earlier.number;
        self.buckets.iter_mut().zip(&earlier.buckets).for_each(|(bucket, less)| *bucket -= less);
    }

    /// The number of observations.
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// Each bound with the number of observations up to it.
    pub fn cumulative<'a>(&'a self, bounds: &'a [f64]) -> impl Iterator<Item = (f64, u64)> + 'a {
        bounds.iter().enumerate().scan(0, |count, (index, &bound)| {
            *count += self.buckets.get(index).unwrap_or(&0);
            Some((bound, *count))
        })
    }
}

/// One value of a series.
#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    pub series: Series,
    pub value: Value,
    /// Only a request's samples have a time of their own.
    pub time: Option<Millis>,
}

/// Values of one series, in order of time.
#[derive(Debug, Clone)]
pub struct TimeSeries {
    pub series: Series,
    /// When a counter or histogram stood at 0.
    pub start: Millis,
    /// `None` says that the series has ended.
    pub points: Vec<(Millis, Option<Value>)>,
}
