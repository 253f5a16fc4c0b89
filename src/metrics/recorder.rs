//! What a subject is given to record its values with.

use std::time::Duration;

use foldhash::HashMap;

use super::descriptor::{Counter, Descriptor, Gauge, Histogram, MetricKey, MetricKind};
use super::series::{Sample, Series, Value};
use crate::config::StoreLabels;
use crate::model::{Fact, Header};
use crate::price::Prices;
use crate::session::{Lineage, Summary};

/// The metrics of one subject, and the functions that give them their values.
pub struct Subject {
    pub metrics: &'static [&'static Descriptor],
    /// Adds a new fact to the subject's counters and histograms.
    pub count: fn(&mut Counters, &Fact, FactContext),
    /// Sets the subject's gauges for an active session.
    pub set_gauges: fn(&mut Gauges, &Summary, &Lineage),
}

impl Subject {
    pub const EMPTY: Self = Self { metrics: &[], count: |_, _, _| {}, set_gauges: |_, _, _| {} };
}

/// What a subject may need besides the fact.
#[derive(Clone, Copy)]
pub struct FactContext<'a> {
    pub header: &'a Header,
    pub prices: &'a Prices,
}

/// A value to record. One that is unknown is not recorded, and a duration is recorded in seconds.
pub trait Number {
    fn known(self) -> Option<f64>;
}

macro_rules! numbers {
    ($($type:ty),+) => {
        $(impl Number for $type {
            fn known(self) -> Option<f64> {
                Some(self as f64)
            }
        })+
    };
}
numbers!(f64, i32, i64, u64, usize);

impl Number for bool {
    fn known(self) -> Option<f64> {
        Some(self.into())
    }
}

impl Number for Duration {
    fn known(self) -> Option<f64> {
        Some(self.as_millis() as f64 / 1000.0)
    }
}

impl<T: Number> Number for Option<T> {
    fn known(self) -> Option<f64> {
        self?.known()
    }
}

/// Sums of counters and histograms. The labels of each metric's level are added later.
#[derive(Default)]
pub struct Counters {
    pub(super) sums: HashMap<MetricKey, Value>,
}

impl Counters {
    /// Adding 0 starts a series.
    pub fn add(&mut self, metric: impl Counter, number: impl Number) {
        if let Some(number) = number.known() {
            self.sums.entry(metric.key()).or_default().number += number;
        }
    }

    pub fn observe(&mut self, metric: impl Histogram, number: impl Number) {
        let key = metric.key();
        if let (Some(number), MetricKind::Histogram(bounds)) = (number.known(), key.descriptor.kind) {
            self.sums.entry(key).or_default().observe(bounds, number);
        }
    }
}

/// Collects the gauges of one session, one request or the exporter.
pub struct Gauges<'a> {
    /// The values for the labels of the gauges' level.
    pub(super) shared: &'a [&'a str],
    pub(super) store: &'a StoreLabels,
    pub(super) samples: &'a mut Vec<Sample>,
}

impl Gauges<'_> {
    pub fn set(&mut self, metric: impl Gauge, number: impl Number) {
        if let Some(number) = number.known() {
            let series = Series::new(metric.key(), self.shared, self.store);
            self.samples.push(Sample { series, value: Value::of(number), time: None });
        }
    }
}
