//! A series as Prometheus stores it, where a histogram is many.

use super::identity::Identity;
use crate::metrics::{Amount, Kind, Series};

/// Which number of an amount a flat series holds.
#[derive(Clone, Copy)]
enum Part {
    Value,
    /// The observations in this many of the lowest buckets.
    Buckets(usize),
}

pub struct Flat {
    pub name: String,
    /// Sorted by name.
    pub labels: Vec<(String, String)>,
    part: Part,
}

impl Flat {
    pub fn all_of(series: &Series, identity: &Identity) -> Vec<Self> {
        let flat = |suffix: &str, bound: Option<String>, part| {
            let own = series.labels.iter().map(|(name, value)| (name.to_string(), value.to_string()));
            let target = [("job".into(), identity.job()), ("instance".into(), identity.instance.clone())];
            let mut labels: Vec<_> = own.chain(target).chain(bound.map(|bound| ("le".into(), bound))).collect();
            labels.sort_unstable();
            Self { name: [series.metric.name, suffix].concat(), labels, part }
        };
        let Kind::Histogram(bounds) = series.metric.kind else { return vec![flat("", None, Part::Value)] };
        let buckets = bounds.iter().map(f64::to_string).chain(["+Inf".into()]).zip(1..);
        buckets
            .map(|(bound, count)| flat("_bucket", Some(bound), Part::Buckets(count)))
            .chain([flat("_count", None, Part::Buckets(usize::MAX)), flat("_sum", None, Part::Value)])
            .collect()
    }

    pub fn value(&self, amount: &Amount) -> f64 {
        match self.part {
            Part::Value => amount.value,
            Part::Buckets(count) => amount.buckets.iter().take(count).sum::<u64>() as f64,
        }
    }
}
