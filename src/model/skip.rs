//! Why a part of a log could not be used.

use serde::Serialize;
use strum::IntoStaticStr;

/// Why an event, or a part of one, was skipped. The message quotes nothing from the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum SkipCause {
    #[error("a zstd frame is damaged")]
    DamagedFrame,
    #[error("the line is invalid JSON, or is no event")]
    InvalidLine,
    #[error("events are missing before this line")]
    MissingEvents,
    #[error("the event is past a limit on input")]
    Limit,
    #[error("a field is missing or has the wrong type")]
    InvalidField,
    #[error("the usage holds something that is no count of tokens")]
    InvalidUsage,
    #[error("the message replaces messages that are not in the context")]
    InvalidReplacement,
}

impl SkipCause {
    /// Whether events of an unknown type may be lost, and not just a part of a known one.
    pub fn loses_events(self) -> bool {
        matches!(self, Self::DamagedFrame | Self::InvalidLine | Self::MissingEvents | Self::Limit)
    }
}
