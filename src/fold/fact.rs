//! What the fold tells: each fact is something to be counted once.

use std::sync::Arc;

use super::{CacheBreak, Category, Composition, vocabulary};
use crate::agent::dsh::{Millis, Name, Provenance, Route, StepId, ToolSchema, Usage};
use crate::price::{PriceSource, Prices};

/// Something that a session did itself, as opposed to inheriting it.
#[derive(Debug, Clone, PartialEq)]
pub struct Fact {
    pub time: Millis,
    /// When the log first showed it. A fact that is concluded early, from a log that then goes on, keeps this time.
    pub first_sign: Millis,
    /// Its place among the session's facts of this kind, from 1. Unlike a seq, it survives an upgrade.
    pub ordinal: u64,
    pub seq: u64,
    /// The latest step to start; step 0 before a turn's first.
    pub step: StepId,
    /// The route of the latest header or, for a summary call, its own.
    pub route: Arc<Route>,
    pub what: What,
}

/// The kinds of fact.
#[derive(Debug, Clone, PartialEq)]
pub enum What {
    SessionStarted,
    TurnStarted,
    TurnEnded {
        reason: Name,
        code: Option<Name>,
        started: Option<Millis>,
        /// The start and end of its last step, if that got no reply.
        unanswered: Option<(Millis, Millis)>,
    },
    StepStarted,
    StepEnded(StepOutcome),
    Request(Box<Request>),
    /// What one model call used, whether or not it succeeded.
    Spend {
        purpose: Purpose,
        usage: Usage,
    },
    /// A call that succeeded without saying what it used.
    UsageMissing(Purpose),
    FailedAttempt {
        code: Name,
    },
    Retry {
        code: Name,
    },
    ToolCall(ToolCall),
    Injection {
        from: Provenance,
        tokens: u64,
    },
    Compaction(Compaction),
    /// A compaction wrote its summary.
    Summarised,
    /// The harness announced that it shortens a tool result.
    Pruned,
    Cut(Cut),
    Switch(Switch),
    Rewrite {
        mode: Name,
    },
    Preparation {
        strategy: Name,
        outcome: &'static str,
    },
    SubagentLaunched {
        child: Name,
    },
}

impl What {
    /// How many sequences of ordinals there are.
    pub const KINDS: usize = 25;

    /// The sequence that this fact is numbered in. States hold these numbers: add new ones, change none.
    pub fn kind(&self) -> usize {
        match self {
            Self::SessionStarted => 0,
            Self::TurnStarted => 1,
            Self::TurnEnded { .. } => 2,
            Self::StepStarted => 3,
            Self::StepEnded(_) => 4,
            Self::Request(_) => 5,
            Self::Spend { purpose: Purpose::Request, .. } => 6,
            Self::Spend { purpose: Purpose::Summary, .. } => 7,
            Self::Spend { purpose: Purpose::Preparation, .. } => 8,
            Self::UsageMissing(_) => 9,
            Self::FailedAttempt { .. } => 10,
            Self::Retry { .. } => 11,
            Self::ToolCall(ToolCall { result_tokens: Some(_), .. }) => 12,
            Self::ToolCall(_) => 13,
            Self::Injection { .. } => 14,
            Self::Compaction(_) => 15,
            Self::Summarised => 16,
            Self::Pruned => 17,
            Self::Cut(Cut { by: ContextEvent::Compaction, .. }) => 18,
            Self::Cut(Cut { by: ContextEvent::Prune, .. }) => 19,
            Self::Cut(_) => 20,
            Self::Switch(_) => 21,
            Self::Rewrite { .. } => 22,
            Self::Preparation { .. } => 23,
            Self::SubagentLaunched { .. } => 24,
        }
    }
}

impl Fact {
    /// What this usage cost in USD on the fact's route, at the fact's time. `None` if the route has no price.
    pub fn cost(&self, usage: &Usage, prices: &Prices) -> Option<f64> {
        let rates =
            prices.rates(&self.route, self.time, usage.prompt()).filter(|rates| rates.source == PriceSource::Known)?;
        let rates = [rates.input, rates.cache_read, rates.cache_write, rates.output];
        Some(usage.counts().into_iter().zip(rates).map(|(tokens, rate)| tokens as f64 * rate).sum::<f64>() / 1e6)
    }

    /// How much more the lost tokens cost than if they had been read from the cache.
    pub fn cost_of_break(&self, cache_break: &CacheBreak, prices: &Prices) -> Option<f64> {
        let paid = self.cost(&Usage { input: cache_break.lost_tokens, ..Usage::default() }, prices)?;
        let cached = self.cost(&Usage { cache_read: cache_break.lost_tokens, ..Usage::default() }, prices)?;
        Some((paid - cached).max(0.0))
    }
}

/// A request that the model answered.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub step: StepId,
    /// The reply's time, moved on where needed so that each request of a session has a millisecond of its own.
    pub sample_time: Millis,
    /// What the model saw.
    pub context: Composition,
    pub window: Option<u64>,
    pub usage: Option<Usage>,
    /// When the step started. Latency runs from here, so it includes retries.
    pub started: Option<Millis>,
    pub first_token: Option<Millis>,
    pub interrupted: bool,
    pub finish: Option<Name>,
    pub served_by: Option<Name>,
    /// Whether a summary stands in for part of the conversation.
    pub compacted: bool,
    /// The tokens moved since the request before, indexed by [`ContextEvent`].
    pub events: [Option<u64>; 5],
    /// The switch that this is the first reply after.
    pub switch: Option<Switch>,
    pub cache_break: Option<CacheBreak>,
    /// Who fills `injected` and `tool_results`. It adds up to them.
    pub rent: Vec<Rent>,
    pub tools: Arc<[ToolSchema]>,
}

impl ContextEvent {
    /// The events in a [`Request::events`], with the tokens that they moved.
    pub fn among(tokens: [Option<u64>; 5]) -> impl Iterator<Item = (Self, u64)> {
        Self::ALL.into_iter().zip(tokens).filter_map(|(event, tokens)| Some((event, tokens?)))
    }
}

/// The tokens that one tool or producer has in the context.
#[derive(Debug, Clone, PartialEq)]
pub struct Rent {
    pub category: Category,
    pub payer: Name,
    pub tokens: u64,
}

/// A tool call that has its result.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    pub tool: Name,
    pub call_id: Name,
    /// Its place among the calls of its turn. Unlike an id, it is never reused. `None` if its start is not logged.
    pub number: Option<u32>,
    /// The subagents that it started. Only logs from v3 on name them.
    pub launched: Vec<Name>,
    pub outcome: ToolOutcome,
    pub started: Option<Millis>,
    /// `None` for a call inside a code tool, whose result the model does not see.
    pub result_tokens: Option<u64>,
}

/// Whether a tool of this name starts subagents. Logs do not say which call started which.
pub fn delegates(tool: &str) -> bool {
    tool.contains("agent") || tool.contains("workflow")
}

/// A compaction that is over.
#[derive(Debug, Clone, PartialEq)]
pub struct Compaction {
    pub trigger: Trigger,
    pub outcome: CompactionOutcome,
    pub started: Millis,
    pub reclaimed: u64,
}

/// Messages were replaced by another.
#[derive(Debug, Clone, PartialEq)]
pub struct Cut {
    pub by: ContextEvent,
    pub removed: u64,
    pub added: u64,
}

impl Cut {
    pub fn reclaimed(&self) -> u64 {
        self.removed.saturating_sub(self.added)
    }
}

/// The session left this route.
#[derive(Debug, Clone, PartialEq)]
pub struct Switch {
    pub from: Arc<Route>,
    pub from_window: Option<u64>,
    pub at: Millis,
    /// The switch to that route, if it never got a reply.
    pub unanswered: Option<Box<Switch>>,
}

vocabulary! {
    /// What can change a context between two requests, besides the conversation itself.
    ContextEvent {
        Compaction = "compaction",
        Prune = "prune",
        Rewrite = "rewrite",
        Injection = "injection",
        ModelSwitch = "model_switch",
    }
}

vocabulary! {
    /// Why a model was called.
    Purpose { Request = "request", Summary = "summary", Preparation = "preparation" }
}

vocabulary! {
    /// What became of a step's request.
    StepOutcome { Completed = "completed", Failed = "failed", Cancelled = "cancelled", Interrupted = "interrupted" }
}

vocabulary! {
    /// How a tool call ended.
    ToolOutcome {
        Ok = "ok",
        Error = "error",
        /// The harness wrote the result itself, after a crash or at a fork.
        Interrupted = "interrupted",
    }
}

vocabulary! {
    /// What started a compaction.
    Trigger { Threshold = "threshold", Overflow = "overflow", Manual = "manual" }
}

vocabulary! {
    /// How a compaction ended.
    CompactionOutcome { Completed = "completed", Failed = "failed", Interrupted = "interrupted" }
}
