//! The list of all subjects, and what needs the whole list: finding a metric or a label by its name, and the gauges of a
//! session.

use super::descriptor::Descriptor;
use super::recorder::{Gauges, Subject};
use super::series::Sample;
use super::subjects::{
    cache, compaction, context, exporter, genai, injections, model_calls, progress, pushing, requests, sessions, tools,
    usage,
};
use crate::session::{Lineage, SENDER_LABEL, SessionSnapshot};

/// The label that makes the counters of a restored or copied state new series.
pub const GENERATION_LABEL: &str = "generation";

/// In the order of the reference. The GenAI conventions stand apart, since only OTLP carries them.
pub const SUBJECTS: [Subject; 12] = [
    requests::SUBJECT,
    context::SUBJECT,
    sessions::SUBJECT,
    usage::SUBJECT,
    compaction::SUBJECT,
    cache::SUBJECT,
    model_calls::SUBJECT,
    injections::SUBJECT,
    tools::SUBJECT,
    progress::SUBJECT,
    exporter::SUBJECT,
    pushing::SUBJECT,
];

pub fn all() -> impl Iterator<Item = &'static Descriptor> {
    SUBJECTS.into_iter().chain([genai::SUBJECT]).flat_map(|subject| subject.metrics).copied()
}

/// The metric that a state knows by this name.
pub fn by_name(name: &str) -> Option<&'static Descriptor> {
    all().find(|metric| metric.name == name)
}

/// The label that sets the series of one run of `backfill` apart.
pub const RUN_LABEL: &str = "backfill_run";

/// Whether this label name is used by a metric, by Prometheus or by a way of exporting.
pub fn is_own_label(name: &str) -> bool {
    ["job", "instance", "le", "quantile", "slot", "origin", GENERATION_LABEL, RUN_LABEL, SENDER_LABEL].contains(&name)
        || all().flat_map(Descriptor::all_labels).any(|label| label.name == name)
}

/// Appends the gauges of a session.
pub fn session_gauges(session: &SessionSnapshot, label: &str, lineage: &Lineage, samples: &mut Vec<Sample>) {
    let mut gauges = Gauges { shared: &[label, &session.summary.project], store: &session.store, samples };
    for subject in &SUBJECTS {
        (subject.set_gauges)(&mut gauges, &session.summary, lineage);
    }
}
