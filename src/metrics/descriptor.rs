//! How a metric is declared. Each metric is a struct whose fields are its labels, so a wrong label does not compile.

use std::hash::{Hash, Hasher};

use crate::model::{MAX_LABEL_CHARS, Name, truncated};

/// Bucket bounds from a quick tool to a long answer or build. None is a whole number, since Prometheus 3 stores a
/// scraped 1 as `le="1.0"` and a pushed one as `le="1"`.
pub const SECONDS: &[f64] = &[0.04, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92, 327.68, 1310.72];

/// All that is said about a metric.
///
/// States hold the names and labels of counters and the bounds of histograms, so a change to those needs a migration.
#[derive(Debug)]
pub struct Descriptor {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: MetricKind,
    pub level: Level,
    /// The metric's own labels, which follow those of its level.
    pub labels: &'static [Label],
    /// A question that an operator would ask, and the PromQL that asks it.
    pub example: (&'static str, &'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MetricKind {
    Gauge,
    Counter,
    /// With the upper bounds of its buckets.
    Histogram(&'static [f64]),
}

impl MetricKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gauge => "gauge",
            Self::Counter => "counter",
            Self::Histogram(_) => "histogram",
        }
    }
}

/// What a metric has one series for. That decides the labels that it starts with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Request,
    Session,
    Route,
    Project,
    Store,
    Exporter,
}

impl Level {
    pub fn labels(self) -> &'static [Label] {
        const SESSION: Label = Label::of::<Text>("session");
        const PROJECT: Label = Label::of::<Text>("project");
        const PROVIDER: Label = Label::of::<Text>("provider");
        const MODEL: Label = Label::of::<Text>("model");
        match self {
            Self::Request => &[SESSION],
            Self::Session => &[SESSION, PROJECT],
            Self::Route => &[PROJECT, PROVIDER, MODEL],
            Self::Project => &[PROJECT],
            Self::Store | Self::Exporter => &[],
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Label {
    pub name: &'static str,
    /// Whether its values come from logs. The number of such values is limited.
    pub is_open: bool,
}

impl Label {
    /// The label that a field of this type and name stands for. A field that is named like a keyword starts with `r#`.
    pub const fn of<T: LabelValue>(field: &'static str) -> Self {
        let name = if let [b'r', b'#', ..] = field.as_bytes() { field.split_at(2).1 } else { field };
        Self { name, is_open: T::IS_OPEN }
    }
}

impl Descriptor {
    pub fn all_labels(&self) -> impl Iterator<Item = Label> + use<> {
        self.level.labels().iter().chain(self.labels).copied()
    }

    /// Whether it belongs to OpenTelemetry's GenAI conventions. Only OTLP carries those metrics.
    pub fn is_genai(&self) -> bool {
        self.name.starts_with("gen_ai.")
    }
}

// Each descriptor is a static of its own, so its address identifies it.
impl PartialEq for Descriptor {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Descriptor {}

impl Hash for Descriptor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

/// The type of a label: an enum for a closed set of values, or [`Text`].
pub trait LabelValue {
    const IS_OPEN: bool;

    /// `None` leaves the label out.
    fn into_name(self) -> Option<Name>;
}

impl<T: Into<&'static str>> LabelValue for T {
    const IS_OPEN: bool = false;

    fn into_name(self) -> Option<Name> {
        Some(Name::const_new(self.into())).filter(|name| !name.is_empty())
    }
}

/// A label value that comes from a log, such as a tool's name.
pub struct Text(Option<Name>);

/// Makes a label value. An empty text leaves the label out, as Prometheus would.
pub fn text(value: &str) -> Text {
    Text((!value.is_empty()).then(|| truncated(value, MAX_LABEL_CHARS).into()))
}

impl LabelValue for Text {
    const IS_OPEN: bool = true;

    fn into_name(self) -> Option<Name> {
        self.0
    }
}

/// A metric with values for its own labels.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct MetricKey {
    pub descriptor: &'static Descriptor,
    pub values: [Option<Name>; 4],
}

impl MetricKey {
    pub fn new<const N: usize>(descriptor: &'static Descriptor, own: [Option<Name>; N]) -> Self {
        const { assert!(N <= 4, "a metric has at most four labels of its own") };
        let mut own = own.into_iter();
        Self { descriptor, values: std::array::from_fn(|_| own.next().flatten()) }
    }
}

/// A struct that [`metrics`] has declared.
pub trait Metric {
    fn key(self) -> MetricKey;
}

pub trait Counter: Metric {}
pub trait Gauge: Metric {}
pub trait Histogram: Metric {}

/// Declares the metrics of a subject, and their list `METRICS`. The doc comment is the help text.
///
/// ```text
/// /// Tool calls that have a result.
/// Executions: Counter "dsh_tool_executions_total" per Project { tool: Text, outcome: ToolOutcome }
///     "Which tools fail?" => "sum by (tool) (increase(dsh_tool_executions_total[1d]))";
/// ```
macro_rules! metrics {
    ($(
        $(#[doc = $help:literal])+
        $metric:ident: $kind:ident $(($bounds:expr))? $name:literal per $level:ident { $($label:ident: $type:ty),* }
        $($question:literal => $query:literal)?;
    )+) => {
        $(
            $(#[doc = $help])+
            pub struct $metric { $(pub $label: $type),* }

            impl $metric {
                pub const DESCRIPTOR: &$crate::metrics::descriptor::Descriptor = {
                    use $crate::metrics::descriptor as declared;
                    static DESCRIPTOR: declared::Descriptor = declared::Descriptor {
                        name: $name,
                        help: concat!($($help),+).trim_ascii(),
                        kind: declared::MetricKind::$kind $(($bounds))?,
                        level: declared::Level::$level,
                        labels: &[$(declared::Label::of::<$type>(stringify!($label))),*],
                        example: (concat!($($question)?), concat!($($query)?)),
                    };
                    &DESCRIPTOR
                };
            }

            impl $crate::metrics::descriptor::$kind for $metric {}

            impl $crate::metrics::descriptor::Metric for $metric {
                fn key(self) -> $crate::metrics::descriptor::MetricKey {
                    let values = [$($crate::metrics::descriptor::LabelValue::into_name(self.$label)),*];
                    $crate::metrics::descriptor::MetricKey::new(Self::DESCRIPTOR, values)
                }
            }
        )+

        const METRICS: &[&$crate::metrics::descriptor::Descriptor] = &[$($metric::DESCRIPTOR),+];
    };
}
pub(super) use metrics;
