//! What the fold concludes from events. Every output takes its numbers from facts, and derives none again.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::composition::{Category, Composition};
use super::event::{Provenance, Removal, StepId, ToolOutcome, ToolSchema, schema_tokens};
use super::session::Route;
use super::skip::SkipCause;
use super::text::Name;
use super::time::Millis;
use super::tokens::{Estimate, Tokens, Usage};

/// The producer under which superseded system prompts pay rent.
pub const STALE_PROMPT: Name = Name::const_new("system-prompt");

/// Something that happened in a session, with all of its numbers.
#[derive(Debug, Clone, PartialEq)]
pub struct Fact {
    pub time: Millis,
    /// The time of the first event that the fact rests on. It is the same whenever the fact is concluded.
    pub began_at: Millis,
    /// The fact's number in its [sequence](FactKind::sequence), from 1. Unlike a seq, it survives a log's upgrade.
    pub ordinal: u64,
    /// The seq of the event that concluded the fact.
    pub seq: u64,
    /// The latest step to start. Before a turn's first step, it is step 0.
    pub step: StepId,
    /// The route of the latest request header. A summary call has its own.
    pub route: Arc<Route>,
    pub kind: FactKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FactKind {
    /// In a fork, it follows the facts about the messages that were copied.
    SessionStarted,
    TurnStarted,
    TurnEnded(Box<TurnEnd>),
    StepStarted,
    StepEnded(StepOutcome),
    Request(Box<Request>),
    /// What one model call used, whether or not it succeeded.
    Usage {
        purpose: Purpose,
        usage: Usage,
    },
    /// A model call succeeded without saying what it used.
    UsageMissing,
    FailedAttempt {
        code: Name,
    },
    Retry {
        code: Name,
    },
    ToolCall(ToolCall),
    Injection {
        from: Provenance,
        /// A first guess. The next request has the measured size.
        tokens: Tokens,
    },
    Compaction(Compaction),
    /// A compaction wrote its summary.
    Summary,
    /// The agent announced that it shortens a tool result.
    Prune,
    Cut(Cut),
    ModelSwitch(ModelSwitch),
    Edit {
        mode: Name,
    },
    Preparation {
        strategy: Name,
        outcome: PreparationOutcome,
    },
    /// Something at this line of the log could not be used, so the session's figures may be short.
    Skipped {
        cause: SkipCause,
        line: u64,
    },
    /// A message entered the window. Its seq is the fact's.
    MessageEntered(WindowEntry),
    /// The next request has measured a message, and it has this weight from then on.
    MessageMeasured {
        seq: u64,
        weight: u64,
    },
    /// A message left the window, for the one that entered just before.
    MessageLeft {
        seq: u64,
    },
    /// The message with this seq is now the system prompt. Other system messages are stale.
    PromptChanged {
        seq: Option<u64>,
    },
}

impl FactKind {
    /// How many sequences of ordinals there are. Number 24 is no longer used.
    pub const SEQUENCES: usize = 26;

    pub const SKIPPED_SEQUENCE: usize = 25;

    /// The sequence in which this fact is numbered. States hold these numbers, so add new ones and change none.
    ///
    /// Facts about messages have none. They describe the window, inherited messages included, and are never counted.
    pub fn sequence(&self) -> Option<usize> {
        Some(match self {
            Self::SessionStarted => 0,
            Self::TurnStarted => 1,
            Self::TurnEnded(_) => 2,
            Self::StepStarted => 3,
            Self::StepEnded(_) => 4,
            Self::Request(_) => 5,
            Self::Usage { purpose: Purpose::Request, .. } => 6,
            Self::Usage { purpose: Purpose::Summary, .. } => 7,
            Self::Usage { purpose: Purpose::Preparation, .. } => 8,
            Self::UsageMissing => 9,
            Self::FailedAttempt { .. } => 10,
            Self::Retry { .. } => 11,
            Self::ToolCall(ToolCall { result_tokens: Some(_), .. }) => 12,
            Self::ToolCall(_) => 13,
            Self::Injection { .. } => 14,
            Self::Compaction(_) => 15,
            Self::Summary => 16,
            Self::Prune => 17,
            Self::Cut(Cut { by: ContextEvent::Compaction, .. }) => 18,
            Self::Cut(Cut { by: ContextEvent::Prune, .. }) => 19,
            Self::Cut(_) => 20,
            Self::ModelSwitch(_) => 21,
            Self::Edit { .. } => 22,
            Self::Preparation { .. } => 23,
            Self::Skipped { .. } => Self::SKIPPED_SEQUENCE,
            Self::MessageEntered(_)
            | Self::MessageMeasured { .. }
            | Self::MessageLeft { .. }
            | Self::PromptChanged { .. } => return None,
        })
    }
}

/// A request that the model answered.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub step: StepId,
    /// The reply's time, moved on where needed so that each request of a session has a millisecond of its own.
    pub sample_time: Millis,
    /// What the model saw, by the agent's estimate.
    pub estimate: Composition<Estimate>,
    /// What the model saw, measured. It adds up to the provider's count, unless that is absurdly large.
    pub tokens: Composition,
    /// The tokens that a unit of a message's weight stands for in this request.
    pub scale: f64,
    /// The tool results and injections that came since the request before.
    pub new_messages: Vec<NewMessage>,
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub usage: Option<Usage>,
    /// When the step started.
    pub started: Option<Millis>,
    /// From the step's start to the reply, retries included.
    pub latency: Option<Duration>,
    pub time_to_first_token: Option<Duration>,
    /// From the first token to the reply. It is unknown without usage, since it serves to give tokens a second.
    pub decode_time: Option<Duration>,
    pub interrupted: bool,
    pub finish_reason: Option<Name>,
    pub served_by: Option<Name>,
    /// Whether a summary stands in for part of the conversation.
    pub compacted: bool,
    /// What changed the context since the request before.
    pub events: ContextEvents,
    /// The switch that this is the first reply after.
    pub switch: Option<ModelSwitch>,
    pub cache_break: Option<CacheBreak>,
    /// Who fills the categories `injected` and `tool_results`. The rents add up to those.
    pub rent: Vec<Rent>,
    pub tools: Arc<[ToolSchema]>,
}

impl Request {
    /// The part of the provider's count of the prompt that belongs to no category.
    pub fn gap(&self) -> Option<Tokens> {
        self.usage.map(|usage| usage.prompt().saturating_sub(self.tokens.total()))
    }

    /// The provider's count of the prompt minus the agent's estimate.
    pub fn estimate_gap(&self) -> Option<i64> {
        self.usage.map(|usage| self.estimate.gap_to(usage.prompt()))
    }

    /// Each tool that was offered, with the measured size of its schema.
    pub fn schemas(&self) -> impl Iterator<Item = (&ToolSchema, Tokens)> {
        schema_tokens(&self.tools, self.tokens[Category::ToolSchemas])
    }

    /// The output tokens that were written in `decode_time`.
    pub fn decoded_tokens(&self) -> Option<Tokens> {
        self.decode_time.and(self.usage).map(|usage| usage.output)
    }

    /// The cached tokens that the first request after a model switch sent again. It is unknown without usage.
    pub fn lost_by_switch(&self) -> Option<Tokens> {
        self.usage.and(self.events.get(ContextEvent::ModelSwitch))
    }
}

/// What can change a context between two requests, besides the conversation itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, VariantArray, EnumCount)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ContextEvent {
    Compaction,
    Prune,
    Rewrite,
    Injection,
    ModelSwitch,
}

impl ContextEvent {
    /// The events that take messages out of the context.
    pub const CUTS: [Self; 3] = [Self::Compaction, Self::Prune, Self::Rewrite];
}

/// The tokens that each kind of [`ContextEvent`] moved, for those that happened.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ContextEvents([Option<Tokens>; ContextEvent::COUNT]);

impl ContextEvents {
    pub fn add(&mut self, event: ContextEvent, tokens: Tokens) {
        *self.0[event as usize].get_or_insert(0) += tokens;
    }

    pub fn get(&self, event: ContextEvent) -> Option<Tokens> {
        self.0[event as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (ContextEvent, Tokens)> + use<> {
        ContextEvent::VARIANTS.iter().zip(self.0).filter_map(|(&event, tokens)| Some((event, tokens?)))
    }
}

/// A tool result or an injection, with the size that the first request after it measured.
#[derive(Debug, Clone, PartialEq)]
pub struct NewMessage {
    pub seq: u64,
    pub from: MessageSource,
    pub tokens: Tokens,
}

#[derive(Debug, Clone, PartialEq)]
pub enum MessageSource {
    Tool(Name),
    Producer(Provenance),
}

/// The tokens that one tool or producer has in the context of a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Rent {
    pub category: Category,
    pub source: Name,
    pub tokens: Tokens,
}

/// A request read much less from the provider's cache than it could have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct CacheBreak {
    pub cause: BreakCause,
    pub miss: Miss,
    pub lost_tokens: Tokens,
}

/// How much of the conversation a request that broke the cache still read from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Miss {
    /// Nothing, or only the system prompt and the tools.
    Complete,
    /// An older prefix.
    Partial,
}

/// Why a cached prefix was lost. Where several causes apply, the first in this list is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum BreakCause {
    ModelSwitch,
    System,
    Tools,
    Compaction,
    Rewrite,
    Prune,
    ImageOffload,
    /// The reasoning effort changed.
    Settings,
    ReasoningDropped,
    /// The log does not show whether the start of the prompt changed.
    Unknown,
    Idle,
    /// The start of the prompt had not changed, and the provider did not find it.
    Provider,
}

/// A turn that is over.
#[derive(Debug, Clone, PartialEq)]
pub struct TurnEnd {
    /// The agent's own word for how it ended.
    pub reason: Name,
    /// Set if the turn failed.
    pub error: Option<Name>,
    pub started: Option<Millis>,
    /// Unknown for a turn that the agent ended afterwards.
    pub duration: Option<Duration>,
    /// The turn's last request, if it got no reply.
    pub unanswered: Option<Unanswered>,
}

/// A request that got no reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Unanswered {
    pub started: Millis,
    /// Unknown if the agent ended the turn afterwards.
    pub duration: Option<Duration>,
    pub error: Name,
}

/// A tool call that has its result.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    pub tool: Name,
    pub call_id: Name,
    /// The call's number in its turn. Unlike an id, it is never reused. `None` if the call's start is not logged.
    pub number: Option<u32>,
    /// Set if the call may have started subagents. It lists those that the log names.
    pub spawned: Option<Vec<Name>>,
    pub outcome: ToolOutcome,
    pub started: Option<Millis>,
    /// Unknown for an interrupted call, since nothing says when it stopped.
    pub duration: Option<Duration>,
    /// A first guess. `None` for a call that another tool made, whose result the model does not see.
    pub result_tokens: Option<Tokens>,
}

impl ToolCall {
    /// A call of which only the result is known.
    pub fn without_start(tool: Name, call_id: Name, outcome: ToolOutcome) -> Self {
        Self { tool, call_id, number: None, spawned: None, outcome, started: None, duration: None, result_tokens: None }
    }
}

/// A compaction that is over.
#[derive(Debug, Clone, PartialEq)]
pub struct Compaction {
    pub trigger: Trigger,
    pub outcome: CompactionOutcome,
    pub started: Millis,
    /// Unknown for an interrupted compaction.
    pub duration: Option<Duration>,
    pub reclaimed: Tokens,
}

/// Part of the conversation was replaced by one message.
#[derive(Debug, Clone, PartialEq)]
pub struct Cut {
    /// One of [`ContextEvent::CUTS`].
    pub by: ContextEvent,
    pub removed: Tokens,
    pub added: Tokens,
}

impl Cut {
    pub fn reclaimed(&self) -> Tokens {
        self.removed.saturating_sub(self.added)
    }

    /// By how much the context grew. It is usually negative.
    pub fn growth(&self) -> i64 {
        self.added as i64 - self.removed as i64
    }
}

/// The session left a route. The new route is the fact's.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelSwitch {
    pub from: Arc<Route>,
    pub from_window: Option<u64>,
    pub time: Millis,
    /// The earlier switch to `from`, if that route never gave a reply.
    pub unanswered: Option<Box<ModelSwitch>>,
}

/// A message in the window, without its text.
#[derive(Debug, Clone, PartialEq)]
pub struct WindowEntry {
    /// The model sees the messages in the order of their positions.
    pub position: u64,
    /// The line of the log that holds the text.
    pub line: u64,
    pub category: Category,
    /// The tool or producer. It is empty in the other categories.
    pub source: Name,
    pub form: Option<Name>,
    /// Whether it is a tool result that reports an error.
    pub failed: bool,
    pub estimate: Estimate,
    /// Its tokens in a request are its weight times that request's scale. This is the weight of its first guess.
    pub weight: u64,
    /// Set if it takes the place of other messages.
    pub replaces: Option<Removal>,
}

/// Why a model was called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Request,
    Summary,
    Preparation,
}

/// What became of a step's request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StepOutcome {
    Completed,
    Failed,
    Cancelled,
    Interrupted,
}

/// What started a compaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Trigger {
    Threshold,
    Overflow,
    Manual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum CompactionOutcome {
    Completed,
    Failed,
    /// It started, and the log went on without its end.
    Interrupted,
}

/// What became of a summary that was prepared for review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PreparationOutcome {
    Ready,
    Failed,
    Committed,
    Discarded,
}
