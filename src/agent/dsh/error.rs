//! Why a line cannot be decoded.

use crate::model::SkipCause;

/// The newest log format that this build reads.
pub const NEWEST_FORMAT: u64 = 4;

/// How deep tool results may nest. The harness writes one level.
pub const MAX_NESTING: usize = 16;

/// How many members a list may have where each of them is kept, such as a request's tools.
pub const MAX_MEMBERS: usize = 16_384;

/// Our own messages in serde's errors, which can carry nothing else.
pub const TOO_DEEP: &str = "content nested too deeply";
pub const TOO_MANY: &str = "too many members";
pub const NO_COUNT: &str = "not a count of tokens";

pub fn skip_cause(error: &serde_json::Error) -> SkipCause {
    match error.to_string() {
        message if message.starts_with(TOO_DEEP) || message.starts_with(TOO_MANY) => SkipCause::Limit,
        message if message.starts_with(NO_COUNT) => SkipCause::InvalidUsage,
        _ => SkipCause::InvalidField,
    }
}

/// A line shows that events which were already given out did not happen.
#[derive(Debug, thiserror::Error)]
#[error("a second process has ended a turn that still runs")]
pub struct Retracted;

/// Why a header cannot be used. No variant quotes the line, since it may hold conversation text.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum DecodeError {
    #[error("log format v{0} is not supported (this build reads v0 to v{NEWEST_FORMAT}); upgrade dsh-exporter")]
    Unsupported(u64),
    #[error("it does not start with a session header")]
    NoHeader,
    #[error("it is not UTF-8")]
    NotUtf8,
    #[error("its header has no usable `id` or `createdAt`")]
    NoIdentity,
}
