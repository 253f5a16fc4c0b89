//! A series as Prometheus stores it, where a histogram is many.

use super::identity::Identity;
use crate::metrics::{MetricKind, Series, Value};

/// Which number of a value a flat series holds.
#[derive(Clone, Copy)]
enum Part {
    Number,
    /// The observations in this many of the lowest buckets.
    Buckets(usize),
}

pub struct FlatSeries {
    pub name: String,
    /// Sorted by name.
    pub labels: Vec<(String, String)>,
    part: Part,
}

impl FlatSeries {
    pub fn all_of(series: &Series, identity: &Identity) -> Vec<Self> {
        let flat = |suffix: &str, bound: Option<String>, part| {
            let own = series.labels.iter().map(|(name, value)| (name.to_string(), value.to_string()));
            let target = [("job".into(), identity.job()), ("instance".into(), identity.instance.clone())];
            let mut labels: Vec<_> = own.chain(target).chain(bound.map(|bound| ("le".into(), bound))).collect();
            labels.sort_unstable();
            Self { name: [series.metric.name, suffix].concat(), labels, part }
        };
        let MetricKind::Histogram(bounds) = series.metric.kind else { return vec![flat("", None, Part::Number)] };
        let buckets = bounds.iter().map(f64::to_string).chain(["+Inf".into()]).zip(1..);
        buckets
            .map(|(bound, count)| flat("_bucket", Some(bound), Part::Buckets(count)))
            .chain([flat("_count", None, Part::Buckets(usize::MAX)), flat("_sum", None, Part::Number)])
            .collect()
    }

    pub fn number(&self, value: &Value) -> f64 {
        match self.part {
            Part::Number => value.number,
            Part::Buckets(count) => value.buckets.iter().take(count).sum::<u64>() as f64,
        }
    }
}
