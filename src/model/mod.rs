//! The data model: plain data that all other folders share.
//!
//! Nothing here reads a file or knows an agent's log format.

mod composition;
mod event;
mod fact;
mod progress;
mod queue;
mod session;
mod skip;
mod status;
mod text;
mod time;
mod tokens;

pub use composition::{Category, Composition};
pub use event::{
    Event, EventKind, Message, ModelCall, ModelFailure, Placement, PreparationStage, PromptFingerprints, Provenance,
    Removal, Reply, RequestHeader, Role, StepId, ToolOutcome, ToolSchema, TurnOutcome, schema_tokens,
};
pub use fact::{
    BreakCause, CacheBreak, Compaction, CompactionOutcome, ContextEvent, ContextEvents, Cut, Fact, FactKind,
    MessageSource, Miss, ModelSwitch, NewMessage, PreparationOutcome, Purpose, Rent, Request, STALE_PROMPT,
    StepOutcome, ToolCall, Trigger, TurnEnd, Unanswered, WindowEntry,
};
pub use progress::{Counts, Graph, GraphStatus, TodoCounts};
pub use queue::{Destination, DropCause, Queue, Signal};
pub use session::{Agent, Header, Route, SessionKey, SessionKind};
pub use skip::SkipCause;
pub use status::Status;
pub use text::{MAX_LABEL_CHARS, Name, OTHER, UNKNOWN, printable, truncated};
pub use time::{Clock, DAY, HOUR, MINUTE, Millis, SECOND, elapsed};
pub use tokens::{Estimate, Size, TextLength, TokenType, Tokens, Usage, share};
