//! A session's figures at one moment. The table, the JSON and the gauges all show these.

use serde::Serialize;

use crate::agent::dsh::{Graph, Millis, Name, TodoCounts, ToolSchema};
use crate::config::{Config, ThresholdSource};
use crate::fold::{Composition, Session, Totals};

/// The field names are those of `scan --json`. What is unknown is `None`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    pub session: Name,
    pub created_at: Millis,
    pub parent: Option<Name>,
    pub kind: &'static str,
    pub format: u64,
    pub project: Name,
    pub provider: Option<Name>,
    pub model: Option<Name>,
    pub last_activity: Millis,
    pub turn_open: bool,
    pub context: Composition,
    pub messages: u64,
    pub context_version: u64,
    pub window: Option<u64>,
    pub pressure: Option<u64>,
    pub projected: Option<u64>,
    /// `projected` minus the estimate.
    pub estimate_gap: Option<i64>,
    pub trigger_measure: u64,
    pub threshold: Option<u64>,
    pub threshold_source: Option<ThresholdSource>,
    pub pressure_ratio: Option<f64>,
    /// The threshold minus the trigger measure, at least 0.
    pub headroom: Option<u64>,
    pub requests_until_compaction: Option<u64>,
    #[serde(flatten)]
    pub totals: Totals,
    pub largest_tools: Vec<ToolSchema>,
    pub todos: Option<TodoCounts>,
    pub graph: Option<Box<Graph>>,
    /// The log is damaged, and the figures cover only what comes before the damage.
    pub incomplete: bool,
}

impl Summary {
    pub fn new(session: &Session, totals: &Totals, project: Name, config: &Config) -> Self {
        let (header, context, measure) = (session.header(), session.context(), session.trigger_measure());
        let (threshold, threshold_source) = config.threshold_of(session).map(|at| (at.tokens, at.source)).unzip();
        let (provider, model) = session.route().map(|route| (route.provider.clone(), route.model.clone())).unzip();
        Self {
            session: header.id.clone(),
            created_at: header.created_at,
            parent: header.parent.clone(),
            kind: header.kind(),
            format: header.format,
            project,
            provider,
            model,
            last_activity: session.latest_time(),
            turn_open: session.turn_is_open(),
            context,
            messages: session.message_count() as u64,
            context_version: session.version(),
            window: session.window(),
            pressure: session.pressure(),
            projected: session.projected(),
            estimate_gap: session.projected().map(|projected| context.gap_to(projected)),
            trigger_measure: measure,
            threshold,
            threshold_source,
            pressure_ratio: threshold.map(|threshold| measure as f64 / threshold as f64),
            headroom: threshold.map(|threshold| threshold.saturating_sub(measure)),
            requests_until_compaction: threshold.and_then(|threshold| session.requests_until(threshold)),
            totals: totals.clone(),
            largest_tools: session.largest_tools().into_iter().cloned().collect(),
            todos: session.todos(),
            graph: session.graph().cloned().map(Box::new),
            incomplete: false,
        }
    }

    /// Of two copies of a session, the one for which this is greater has got further.
    pub fn progress(&self) -> impl Ord + use<> {
        (self.last_activity, self.totals.requests, self.format)
    }
}
