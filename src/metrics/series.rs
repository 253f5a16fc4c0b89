//! The data model that every way of exporting renders.

use std::hash::{Hash, Hasher};
use std::path::Path;

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use crate::agent::dsh::{Header, Millis, Name};
use crate::config::{Config, MAX_LABEL_CHARS, StoreLabels};

/// An entry of the catalog.
#[derive(Debug)]
pub struct Metric {
    pub name: &'static str,
    pub kind: Kind,
    pub group: Group,
    /// Its labels besides those of its group.
    pub labels: &'static [&'static str],
    pub help: &'static str,
    /// What an operator would ask it, and the PromQL that asks.
    pub question: &'static str,
    pub query: &'static str,
}

impl Metric {
    pub fn label_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.group.labels().iter().chain(self.labels).copied()
    }
}

// Each metric is a static of its own, so its address names it.
impl PartialEq for Metric {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Metric {}

impl Hash for Metric {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

/// The type of a metric.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Gauge,
    Counter,
    /// With the upper bounds of its buckets.
    Histogram(&'static [f64]),
}

/// What a metric is about, which decides the labels that it starts with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Request,
    Session,
    Route,
    Project,
    Store,
    Exporter,
}

impl Group {
    pub fn labels(self) -> &'static [&'static str] {
        match self {
            Self::Request => &["session"],
            Self::Session => &["session", "project"],
            Self::Route => &["project", "provider", "model"],
            Self::Project => &["project"],
            Self::Store | Self::Exporter => &[],
        }
    }
}

/// Label names and values. No value is empty.
pub type Labels = Vec<(Name, Name)>;

/// A metric with values for its labels.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Series {
    pub metric: &'static Metric,
    pub labels: Labels,
}

impl Series {
    /// `values` follow the metric's label names. An empty one leaves its label out, as Prometheus would.
    pub fn new<'a>(metric: &'static Metric, values: impl IntoIterator<Item = &'a str>, store: &StoreLabels) -> Self {
        let own = metric.label_names().zip(values).filter(|(_, value)| !value.is_empty());
        let own = own.map(|(name, value)| (Name::const_new(name), Name::new(truncated(value, MAX_LABEL_CHARS))));
        Self { metric, labels: own.chain(store.0.iter().cloned()).collect() }
    }

    /// A series about the exporter itself.
    pub fn own(metric: &'static Metric, values: &[&str]) -> Self {
        Self::new(metric, values.iter().copied(), &StoreLabels::default())
    }

    pub fn with(self, value: f64) -> Sample {
        Sample { series: self, amount: Amount::of(value), time: None }
    }
}

/// The first so many characters.
pub fn truncated(text: &str, chars: usize) -> &str {
    if text.len() <= chars { text } else { text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end]) }
}

/// The value of a gauge or counter, or the sum and buckets of a histogram.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub value: f64,
    /// The observations in each bucket alone, with those above every bound last. Empty until the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<u64>,
}

impl Amount {
    pub fn of(value: f64) -> Self {
        Self { value, buckets: Vec::new() }
    }

    /// Adds to a counter, or makes an observation.
    pub fn record(&mut self, kind: Kind, value: f64) {
        self.value += value;
        if let Kind::Histogram(bounds) = kind {
            self.buckets.resize(bounds.len() + 1, 0);
            self.buckets[bounds.partition_point(|&bound| bound < value)] += 1;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.value += other.value;
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), 0);
        self.buckets.iter_mut().zip(&other.buckets).for_each(|(bucket, more)| *bucket += more);
    }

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

/// A value of a series.
#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    pub series: Series,
    pub amount: Amount,
    /// Only a request's samples have a time of their own.
    pub time: Option<Millis>,
}

/// Values of one series, in order of time.
#[derive(Debug, Clone)]
pub struct Track {
    pub series: Series,
    /// When a counter or histogram stood at 0.
    pub start: Millis,
    /// `None` says that the series has ended.
    pub points: Vec<(Millis, Option<Amount>)>,
}

/// The labels that a session gives to whatever it adds to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub project: Name,
    pub store: StoreLabels,
}

impl Scope {
    pub fn of(header: &Header, log: &Path, config: &Config) -> Self {
        Self { project: config.project_of(header, Some(log)), store: config.labels_of(log) }
    }
}

/// The `session` label. Callers can give two sessions one id, so an id without a UUID gains the time of creation.
pub fn session_label(id: &str, created_at: Millis) -> Name {
    const UUID: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let fits = |(&byte, &shape): (&u8, &u8)| if shape == b'-' { byte == b'-' } else { byte.is_ascii_hexdigit() };
    let short = truncated(id, MAX_LABEL_CHARS - 32);
    if short.len() < id.len() {
        format_compact!("{short}~{:08x}@{created_at}", xxhash_rust::xxh3::xxh3_64(id.as_bytes()) as u32)
    } else if id.as_bytes().windows(UUID.len()).any(|window| window.iter().zip(UUID).all(fits)) {
        id.into()
    } else {
        format_compact!("{id}@{created_at}")
    }
}
