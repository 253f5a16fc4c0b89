//! The catalog of metrics, and how facts and sessions become their values.

mod bars;
mod board;
mod caps;
pub mod catalog;
mod gauges;
pub mod genai;
mod ledger;
mod lineage;
mod reference;
mod series;
mod slots;
mod tally;

pub use bars::Bar;
pub use board::{Board, Health};
pub use caps::Tenure;
pub use gauges::{ACTIVE_FOR, ActiveSession};
pub use ledger::{Entries, Ledger};
pub use lineage::lineage;
pub use reference::reference;
pub use series::{Amount, Group, Kind, Metric, Sample, Scope, Series, Track, session_label, truncated};
pub use slots::UnseenBar;
pub use tally::Tally;

/// The metric that a state knows by this name.
pub fn by_name(name: &str) -> Option<&'static Metric> {
    catalog::ALL.iter().chain(genai::ALL).copied().find(|metric| metric.name == name)
}

/// Whether this label name is used by a metric, by Prometheus or by a way of exporting.
pub fn is_own_label(name: &str) -> bool {
    ["job", "instance", "le", "quantile", "slot", "origin", "sender"].contains(&name)
        || catalog::ALL.iter().chain(genai::ALL).any(|metric| metric.label_names().any(|label| label == name))
}
