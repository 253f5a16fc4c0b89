//! A line of any log version becomes one [`Event`], with its text reduced to token counts.
//!
//! Differences between log formats end here.

mod content;
mod decoder;
mod extension;
mod header;
mod line;
mod raw;
mod repeats;
mod scalar;
mod shapes;
mod stream;
pub mod words;

use std::ops::AddAssign;
use std::sync::Arc;

use serde::Serialize;

pub use decoder::Decoder;
pub use extension::{Counts, Graph, PreparationStage, TodoCounts};
pub use header::{Header, NEWEST_FORMAT, Seed};

/// A short identifier from a log, such as a tool, a model or a code.
pub type Name = compact_str::CompactString;

/// Unix milliseconds.
pub type Millis = i64;

/// Why a line could not be decoded. No variant quotes the line, since it may hold conversation text.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum DecodeError {
    #[error("log format v{0} is not supported (this build reads v0 to v{NEWEST_FORMAT}); upgrade dsh-exporter")]
    Unsupported(u64),
    #[error("it does not start with a session header")]
    NoHeader,
    #[error("it is not UTF-8")]
    NotUtf8,
    #[error("invalid JSON at column {0}")]
    Syntax(usize),
    #[error("{problem} at column {column}")]
    Shape { problem: String, column: usize },
    #[error("content is nested more than {} deep", content::MAX_NESTING)]
    TooDeep,
    #[error("event {found} stands where event {expected} should be")]
    Sequence { expected: u64, found: u64 },
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        let (message, column) = (error.to_string(), error.column());
        if message.starts_with(content::TOO_DEEP) {
            return Self::TooDeep;
        }
        if !error.is_data() {
            return Self::Syntax(column);
        }
        // Only the messages about fields are free of the offending value.
        let about_a_field = message.starts_with("missing field") || message.starts_with("duplicate field");
        let problem = match message.split_once(" at line ") {
            Some((problem, _)) if about_a_field => problem,
            None if about_a_field => &message,
            _ => "a value of the wrong type or range",
        };
        Self::Shape { problem: problem.to_owned(), column }
    }
}

/// One thing that happened in a session.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub seq: u64,
    pub time: Millis,
    pub body: Body,
}

/// What an [`Event`] says.
#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    TurnStart {
        turn: u32,
    },
    TurnEnd {
        reason: Name,
        code: Option<Name>,
    },
    StepStart(StepId),
    StepEnd,
    RequestHeader(RequestHeader),
    Window(Option<u64>),
    Message(Message, SurfaceOp),
    /// A model call that left no message.
    Attempt(StepId, Call),
    Retry {
        code: Name,
    },
    ToolCall {
        call_id: Name,
        tool: Name,
    },
    /// A finished call made from inside a code tool. It never reaches the surface.
    NestedToolCall {
        call_id: Name,
        tool: Name,
        failed: bool,
    },
    CompactionStart {
        manual: bool,
    },
    Summary {
        route: Option<Route>,
        usage: Option<Usage>,
        preparation: Option<Name>,
    },
    CompactionEnd {
        failed: bool,
    },
    Prune,
    ImageOffload,
    /// Everything before this was copied from the parent of a fork.
    ForkCut,
    SubagentLaunched {
        child: Name,
    },
    Todos(TodoCounts),
    Rewrite {
        mode: Name,
    },
    Preparation {
        id: Name,
        stage: PreparationStage,
    },
    Graph(Box<Graph>),
    /// A sign of life with no bearing on tokens.
    Other,
}

/// Names a step within a session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId {
    pub turn: u32,
    pub step: u32,
}

/// A message that takes a place on the surface.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub tokens: u64,
    pub role: Role,
}

/// Who wrote a [`Message`].
#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    System { fingerprint: u64 },
    User,
    Injected(Provenance),
    Assistant(Reply),
    Tool { call_id: Name, failed: bool, code: Option<Name> },
}

/// Where an injected message came from, in the vocabulary of the newest format.
#[derive(Debug, Clone, PartialEq)]
pub struct Provenance {
    pub producer: Name,
    pub form: Option<Name>,
    pub skill: Option<Name>,
}

/// The model's answer to a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub step: StepId,
    pub call: Call,
    pub interrupted: bool,
    /// The model that really served, where the adapter records one.
    pub served_by: Option<Name>,
}

/// What the stream of one model call showed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Call {
    pub first_token: Option<Millis>,
    pub usage: Option<Usage>,
    pub usage_reported: Option<Millis>,
    pub finish: Option<Name>,
    /// The failure's code, if the call ended in an error.
    pub failure: Option<Name>,
}

/// How a message enters the surface.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SurfaceOp {
    Append,
    Replace { start: u64, end: u64 },
}

/// A provider and one of its models.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Route {
    pub provider: Name,
    pub model: Name,
}

impl Route {
    /// The route of a session before its first header.
    pub const UNKNOWN: Self = Self { provider: Name::const_new("unknown"), model: Name::const_new("unknown") };
}

/// Everything in a request besides its messages.
#[derive(Debug, Clone, PartialEq)]
pub struct RequestHeader {
    pub route: Arc<Route>,
    pub max_tokens: Option<u64>,
    /// The prompt of the formats that keep it off the surface; 0 otherwise.
    pub system_tokens: u64,
    pub tools_tokens: u64,
    pub tools: Arc<[ToolSchema]>,
    pub fingerprints: Fingerprints,
}

/// Hashes that tell which part of a header changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprints {
    pub config: u64,
    pub system: u64,
    pub tools: u64,
}

/// One tool offered to the model.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ToolSchema {
    pub name: Name,
    pub tokens: u64,
}

/// Tokens as the provider counted them. The first four are disjoint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// Part of `output`.
    #[serde(skip)]
    pub reasoning: u64,
}

impl Usage {
    /// The names of the disjoint counts, in the order of [`Self::counts`].
    pub const TYPES: [&str; 4] = ["input", "cache_read", "cache_write", "output"];

    pub fn counts(&self) -> [u64; 4] {
        [self.input, self.cache_read, self.cache_write, self.output]
    }

    /// The size of the prompt, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    pub fn total(&self) -> u64 {
        self.prompt() + self.output
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.output += other.output;
        self.reasoning += other.reasoning;
    }
}
