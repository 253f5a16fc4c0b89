//! The metrics, and how facts and sessions become their values.
//!
//! Each file in `subjects` declares the metrics of one subject, such as tools or the cache, and gives them their
//! values. To add a metric, edit the file of its subject.

mod all_subjects;
mod deltas;
mod descriptor;
mod first_sample;
mod label_pool;
mod limiter;
mod recorder;
mod reference;
mod registry;
mod series;
mod slots;
mod subjects;

pub use all_subjects::{RUN_LABEL, by_name, is_own_label, session_gauges};
pub use deltas::Deltas;
pub use descriptor::{Descriptor, Level, MetricKind};
pub use first_sample::{Consumer, Consumers, FirstSample, Total};
pub use label_pool::LabelUse;
pub use limiter::{CardinalityLimiter, SeriesChanges};
pub use reference::reference;
pub use registry::{ActiveSession, Registry, RegistryOptions};
pub use series::{Sample, Series, TimeSeries, Value};
pub use slots::{PendingRequest, RequestChanges};
pub use subjects::requests::RequestSamples;
pub use subjects::{exporter, genai, pushing};
