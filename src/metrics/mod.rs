//! The catalog of metrics, and how facts and sessions become their values.

mod bars;
mod board;
mod caps;
pub mod catalog;
mod gauges;
mod ledger;
mod reference;
mod series;
mod slots;
mod tally;

pub use bars::Bar;
pub use board::{Board, Health};
pub use caps::Tenure;
pub use gauges::{ACTIVE_FOR, ActiveSession};
pub use ledger::{Entries, Ledger};
pub use reference::reference;
pub use series::{Amount, Group, Kind, Labels, Metric, Sample, Scope, Series, session_label};
pub use tally::Tally;

/// Whether this label name is used by a metric, by Prometheus or by a way of exporting.
pub fn is_own_label(name: &str) -> bool {
    ["job", "instance", "le", "quantile", "slot", "origin"].contains(&name)
        || catalog::ALL.iter().any(|metric| metric.label_names().any(|label| label == name))
}
