//! The gauges of an active session.

use super::catalog::*;
use super::{Metric, Sample, Series};
use crate::config::StoreLabels;
use crate::model::{Millis, Name};
use crate::summary::Summary;
use crate::tail::PlaceKey;

/// How long a session counts as active after its latest event.
pub const ACTIVE_FOR: Millis = 15 * 60_000;

/// A session whose gauges are shown.
#[derive(Debug, Clone)]
pub struct ActiveSession {
    pub label: Name,
    /// Which copy of the session this is.
    pub place: PlaceKey,
    /// The labels of its parent and, for a subagent, of its root.
    pub parent: Option<Name>,
    pub root: Option<Name>,
    pub store: StoreLabels,
    pub summary: Summary,
    pub active_until: Millis,
}

impl ActiveSession {
    /// How near it is to compaction. Budgets are spent on the highest first.
    pub fn urgency(&self) -> f64 {
        let of_window = || Some(self.summary.trigger_measure as f64 / self.summary.window? as f64);
        self.summary.pressure_ratio.or_else(of_window).unwrap_or(0.0)
    }

    pub fn samples(&self, samples: &mut Vec<Sample>) {
        let Self { summary: session, .. } = self;
        let mut set = |metric: &'static Metric, labels: &[&str], value: Option<f64>| {
            let values = [self.label.as_str(), &session.project].into_iter().chain(labels.iter().copied());
            samples.extend(value.map(|value| Series::new(metric, values, &self.store).with(value)));
        };
        let known = |count: u64| Some(count as f64);

        session.context.iter().for_each(|(category, tokens)| set(&CONTEXT, &[category.name()], known(tokens)));
        set(&ESTIMATE_GAP, &[], session.estimate_gap.map(|gap| gap as f64));
        set(&WINDOW, &[], session.window.and_then(known));
        set(&PROJECTED, &[], session.projected.and_then(known));
        if let Some(source) = session.threshold_source {
            set(&THRESHOLD, &[source.name()], session.threshold.and_then(known));
        }
        set(&PRESSURE, &[], session.pressure_ratio);
        set(&REQUESTS_LEFT, &[], session.requests_until_compaction.and_then(known));
        let names = [&session.provider, &session.model, &self.parent].map(|name| name.as_deref().unwrap_or_default());
        set(&INFO, &names, known(1));
        if let Some(root) = &self.root {
            set(&SUBAGENT_INFO, &[root], known(1));
        }
        set(&MESSAGES, &[], known(session.messages));
        set(&VERSION, &[], known(session.context_version));
        session.largest_tools.iter().for_each(|tool| set(&LARGEST_SCHEMAS, &[&tool.name], known(tool.tokens)));

        set(&LAST_ACTIVITY, &[], Some(session.last_activity as f64 / 1000.0));
        set(&TURN_OPEN, &[], known(session.turn_open.into()));
        let totals = &session.totals;
        set(&SESSION_TURNS, &[], known(totals.turns));
        set(&SESSION_STEPS, &[], known(totals.steps));
        set(&SESSION_COMPACTIONS, &[], known(totals.compactions));
        set(&SESSION_RECLAIMED, &[], known(totals.reclaimed_tokens));
        set(&SESSION_INJECTIONS, &[], known(totals.injections));
        set(&SESSION_SWITCHES, &[], known(totals.model_switches));
        set(&SESSION_COST, &[], totals.cost_usd);
        for (status, count) in session.todos.iter().flat_map(|todos| todos.0) {
            set(&TODOS, &[status], known(count));
        }

        if let Some(graph) = &session.graph {
            set(&GRAPH_INFO, &[graph.status], known(1));
            set(&GRAPH_REVISION, &[], known(graph.revision));
            graph.work.0.into_iter().for_each(|(status, count)| set(&GRAPH_WORK, &[status], known(count)));
            graph.omitted.0.into_iter().for_each(|(kind, count)| set(&GRAPH_OMITTED, &[kind], known(count)));
            set(&GRAPH_PENDING_WAKE, &[], known(graph.pending_wake.into()));
        }
    }
}
