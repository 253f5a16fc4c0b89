//! What happens in a session, in terms that no agent owns. A decoder makes events, and the fold takes them.

use std::sync::Arc;

use serde::Serialize;
use strum::IntoStaticStr;

use super::progress::{Graph, TodoCounts};
use super::session::Route;
use super::skip::SkipCause;
use super::text::Name;
use super::time::Millis;
use super::tokens::{Size, Tokens, Usage, share};

/// One thing that happened in a session. It holds no conversation text.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    /// The event's number in its log. Numbers rise, and a message is known by the number of its event.
    pub seq: u64,
    /// The line of the log that holds the event, from 1.
    pub line: u64,
    pub time: Millis,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EventKind {
    TurnStarted {
        turn: u32,
    },
    TurnEnded {
        outcome: TurnOutcome,
        /// The agent's own word for the outcome.
        reason: Name,
        code: Option<Name>,
    },
    StepStarted(StepId),
    StepEnded,
    RequestHeader(RequestHeader),
    /// The size of the model's context window, if the agent knows it.
    WindowSize(Option<u64>),
    Message(Message, Placement),
    /// A model call that left no message.
    Attempt(StepId, ModelCall),
    Retry {
        code: Name,
    },
    ToolCall {
        call_id: Name,
        tool: Name,
        /// Whether a tool of this name starts subagents.
        delegates: bool,
    },
    /// A finished call that another tool made. The model does not see its result.
    NestedToolCall {
        call_id: Name,
        tool: Name,
        outcome: ToolOutcome,
    },
    CompactionStarted {
        is_manual: bool,
    },
    /// A model wrote the summary of a compaction.
    Summary {
        route: Option<Route>,
        usage: Option<Usage>,
        /// The id under which the summary was prepared for review.
        preparation: Option<Name>,
    },
    CompactionEnded {
        failed: bool,
    },
    /// The agent is about to shorten a tool result.
    Prune,
    /// Images were taken out of earlier messages.
    ImageOffload,
    /// All events before this one were copied from the parent.
    CopyEnded {
        /// `false` if this event may itself be part of the copy, as in a fork of a fork.
        is_certain: bool,
    },
    /// A new process has opened the session.
    Resumed,
    SubagentSpawned {
        child: Name,
    },
    Todos(TodoCounts),
    /// The user edited the context.
    Edit {
        mode: Name,
    },
    Preparation {
        id: Name,
        stage: PreparationStage,
    },
    Graph(Box<Graph>),
    /// Something here could not be used. If the rest of the event could, that follows.
    Skipped {
        cause: SkipCause,
    },
    /// Activity that has no bearing on tokens.
    Other,
}

/// Names a step within a session. A step is one request, with its retries and tool calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId {
    pub turn: u32,
    pub step: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TurnOutcome {
    Finished,
    Failed,
    Cancelled,
    /// The agent ended the turn afterwards, because it had crashed.
    Crashed,
    /// The agent ended the turn afterwards, because a fork was made in it.
    Forked,
}

/// A message that enters the context window.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub size: Size,
    pub role: Role,
}

/// Who wrote a [`Message`].
#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    System { fingerprint: u64 },
    User,
    Injected(Provenance),
    Assistant(Reply),
    Tool { call_id: Name, outcome: ToolOutcome },
}

/// Where a [`Message`] goes in the window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Append,
    /// It takes the place of the messages with the seqs `first` and `last`, and of all that stand between them.
    Replace {
        first: u64,
        last: u64,
        cause: Removal,
    },
}

/// Why a message took the place of others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Removal {
    Compaction,
    Prune,
    Rewrite,
    /// It is a newer system prompt or injection.
    Update,
}

/// Where an injected message came from.
#[derive(Debug, Clone, PartialEq)]
pub struct Provenance {
    pub producer: Name,
    /// The kind of message in the producer's words, such as `snapshot`.
    pub form: Option<Name>,
    pub skill: Option<Name>,
}

/// The model's answer to a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub step: StepId,
    pub call: ModelCall,
    /// The user cancelled it, and what had arrived was kept.
    pub interrupted: bool,
    /// The model that really served, where the log records one.
    pub served_by: Option<Name>,
}

/// One attempt to get a reply from a model.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelCall {
    pub first_token: Option<Millis>,
    pub usage: Option<Usage>,
    pub usage_reported_at: Option<Millis>,
    pub finish_reason: Option<Name>,
    pub failure: Option<ModelFailure>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ModelFailure {
    pub code: Name,
    /// Whether the provider refused the prompt as too large.
    pub is_overflow: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ToolOutcome {
    Ok,
    Error,
    /// The agent wrote the result itself, after a crash or at a fork.
    Interrupted,
}

/// Everything in a request besides its messages.
#[derive(Debug, Clone, PartialEq)]
pub struct RequestHeader {
    pub route: Arc<Route>,
    /// The room that the request keeps for the reply.
    pub max_output: Option<u64>,
    /// Set where the agent logs the system prompt here, and not as a message.
    pub system: Option<Size>,
    pub tools: Arc<[ToolSchema]>,
    /// The size of all tool schemas together.
    pub tools_size: Size,
    pub fingerprints: PromptFingerprints,
}

/// Hashes that tell which part of a [`RequestHeader`] changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PromptFingerprints {
    pub settings: u64,
    /// Of the one setting that is part of the prompt.
    pub reasoning_effort: u64,
    pub system: u64,
    pub tools: u64,
}

/// One tool that is offered to the model.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolSchema {
    pub name: Name,
    pub size: Size,
}

/// Splits the measured tokens of all schemas among them, in proportion to their first guesses.
pub fn schema_tokens(tools: &[ToolSchema], mut total: Tokens) -> impl Iterator<Item = (&ToolSchema, Tokens)> {
    let mut guesses: Tokens = tools.iter().map(|tool| tool.size.guess).sum();
    tools.iter().map(move |tool| {
        let tokens = share(total, tool.size.guess, guesses);
        total -= tokens;
        guesses -= tool.size.guess;
        (tool, tokens)
    })
}

/// A step in preparing a summary for review.
#[derive(Debug, Clone, PartialEq)]
pub enum PreparationStage {
    Planned { strategy: Name },
    Call { route: Option<Route>, usage: Option<Usage> },
    Ready,
    Failed,
    Discarded,
}
