//! A session's figures at one moment. The tables, the JSON, the page and the gauges all show these.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Serialize;

use super::totals::Totals;
use crate::config::{Config, ThresholdInput, ThresholdSource};
use crate::model::{
    Category, Composition, Estimate, Graph, Header, Millis, Name, SessionKey, SessionKind, SkipCause, Status,
    TodoCounts, Tokens, ToolSchema, schema_tokens,
};

/// How many tool schemas a summary lists.
const LARGEST_TOOLS: usize = 5;

/// The fields are those of `scan --json`. What is unknown is `None`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    #[serde(flatten, serialize_with = "SessionKey::serialize_fields")]
    pub key: SessionKey,
    pub parent: Option<Name>,
    pub kind: SessionKind,
    pub format: u64,
    pub project: Name,
    pub provider: Option<Name>,
    pub model: Option<Name>,
    pub last_activity: Millis,
    pub turn_open: bool,
    pub compaction_open: bool,
    #[serde(rename = "context")]
    pub estimate: Composition<Estimate>,
    #[serde(rename = "measured")]
    pub tokens: Composition,
    /// The tokens that a unit of a message's weight stands for.
    #[serde(skip)]
    pub scale: f64,
    /// The part of the provider's last count that belongs to no category.
    pub gap: Option<Tokens>,
    pub messages: u64,
    pub context_version: u64,
    pub window: Option<u64>,
    pub pressure: Option<Tokens>,
    pub projected: Option<Tokens>,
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
    pub largest_tools: Vec<LargeTool>,
    pub todos: Option<TodoCounts>,
    pub graph: Option<Box<Graph>>,
    /// Something in the log could not be used, so the figures may be short.
    pub incomplete: bool,
    /// How many events were skipped, in whole or in part.
    pub skipped: BTreeMap<SkipCause, u64>,
}

/// One of the largest tool schemas.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LargeTool {
    pub name: Name,
    #[serde(rename = "tokens")]
    pub estimate: Estimate,
    #[serde(rename = "measured")]
    pub tokens: Tokens,
}

impl LargeTool {
    /// The largest of these schemas, largest first. `total` is the measured size of all of them.
    pub fn among(tools: &[ToolSchema], total: Tokens) -> Vec<Self> {
        let mut tools: Vec<_> = schema_tokens(tools, total).collect();
        tools.sort_by_key(|(tool, _)| (Reverse(tool.size.guess), &tool.name));
        // Two tools can have one name, but two samples cannot have one series.
        let mut names = HashSet::default();
        let distinct = tools.into_iter().filter(|(tool, _)| names.insert(&tool.name)).take(LARGEST_TOOLS);
        distinct.map(|(tool, tokens)| Self { name: tool.name.clone(), estimate: tool.size.estimate, tokens }).collect()
    }
}

/// How far a copy of a session has got. Of several copies, the one with the greatest progress stands for the session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    last_activity: Millis,
    requests: u64,
    format: u64,
    messages: u64,
}

impl Summary {
    pub fn new(header: &Header, status: Status, totals: Totals, project: Name, config: &Config) -> Self {
        let threshold = status.route.as_ref().and_then(|route| {
            config.threshold(ThresholdInput { header, route, window: status.window, max_output: status.max_output })
        });
        let headroom = threshold.map(|threshold| threshold.tokens.saturating_sub(status.trigger_measure));
        let requests_left = |(headroom, growth): (u64, f64)| (headroom as f64 / growth).ceil() as u64;
        Self {
            key: header.key.clone(),
            parent: header.parent.clone(),
            kind: header.kind,
            format: header.format,
            project,
            provider: status.route.as_ref().map(|route| route.provider.clone()),
            model: status.route.as_ref().map(|route| route.model.clone()),
            last_activity: status.last_activity,
            turn_open: status.turn_open,
            compaction_open: status.compaction_open,
            estimate: status.estimate,
            tokens: status.tokens,
            scale: status.scale,
            gap: status.gap,
            messages: status.messages,
            context_version: status.cuts,
            window: status.window,
            pressure: status.pressure,
            projected: status.projected,
            estimate_gap: status.projected.map(|projected| status.estimate.gap_to(projected)),
            trigger_measure: status.trigger_measure,
            threshold: threshold.map(|threshold| threshold.tokens),
            threshold_source: threshold.map(|threshold| threshold.source),
            pressure_ratio: threshold.map(|threshold| status.trigger_measure as f64 / threshold.tokens as f64),
            headroom,
            requests_until_compaction: headroom.zip(status.growth_per_request).map(requests_left),
            totals,
            largest_tools: LargeTool::among(&status.tools, status.tokens[Category::ToolSchemas]),
            todos: status.todos,
            graph: status.graph,
            incomplete: false,
            skipped: BTreeMap::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        let Self { last_activity, format, messages, .. } = *self;
        Progress { last_activity, requests: self.totals.requests, format, messages }
    }

    /// How near the session is to compaction. Where there is no room for all sessions, the nearest come first.
    pub fn urgency(&self) -> f64 {
        let share_of_window = || Some(self.trigger_measure as f64 / self.window? as f64);
        self.pressure_ratio.or_else(share_of_window).unwrap_or(0.0)
    }
}
