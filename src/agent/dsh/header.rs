//! The first line of a log.

use serde::Deserialize;

use super::scalar::{Lossy, Time, name};
use super::{DecodeError, Millis, Name};

/// The newest log format that this build reads.
pub const NEWEST_FORMAT: u64 = 4;

/// Who a session is. It never changes, but for `format` in an upgrade.
#[derive(Debug, Clone, PartialEq)]
pub struct Header {
    pub format: u64,
    pub id: Name,
    pub created_at: Millis,
    pub cwd: Option<Name>,
    pub parent: Option<Name>,
    pub is_subagent: bool,
    pub seed: Seed,
}

/// How much of a log is a copy of its parent's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seed {
    None,
    /// This many events.
    Length(u64),
    /// Everything before the last marker.
    Marked,
}

#[derive(Deserialize)]
struct Preamble {
    #[serde(rename = "type")]
    kind: Option<Lossy>,
    version: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    id: Lossy,
    created_at: Time,
    cwd: Option<Lossy>,
    parent_session: Option<Lossy>,
    origin: Option<Lossy>,
    is_seeded: Option<bool>,
    seed_length: Option<u64>,
}

impl Header {
    /// Reads a header line.
    pub fn parse(line: &[u8]) -> Result<Self, DecodeError> {
        let line = simdutf8::basic::from_utf8(line).map_err(|_| DecodeError::NotUtf8)?.trim_start_matches('\u{feff}');
        // The version comes first, since a newer format may have changed every other field.
        let format = match serde_json::from_str(line) {
            Ok(Preamble { version: Some(newer), .. }) if newer > NEWEST_FORMAT => Err(DecodeError::Unsupported(newer)),
            Ok(Preamble { kind: Some(kind), version: Some(version) }) if kind.0 == "session" => Ok(version),
            _ => Err(DecodeError::NoHeader),
        }?;
        let fields: Fields = serde_json::from_str(line)?;
        Ok(Self {
            format,
            id: fields.id.0,
            created_at: fields.created_at.0,
            cwd: name(fields.cwd),
            parent: name(fields.parent_session),
            is_subagent: name(fields.origin).is_some_and(|origin| origin == "subagent"),
            seed: match (fields.seed_length, fields.is_seeded) {
                (Some(length @ 1..), _) => Seed::Length(length),
                (_, Some(true)) => Seed::Marked,
                _ => Seed::None,
            },
        })
    }

    /// What tells one session from another. Callers choose ids, so an id alone does not.
    pub fn identity(&self) -> (Name, Millis) {
        (self.id.clone(), self.created_at)
    }

    /// `subagent`, `fork` or `root`.
    pub fn kind(&self) -> &'static str {
        match (self.is_subagent, &self.parent) {
            (true, _) => "subagent",
            (false, Some(_)) => "fork",
            (false, None) => "root",
        }
    }

    /// Whether the release that wrote this format counts a step's new messages twice in its compaction trigger.
    pub fn trigger_recounts_step_input(&self) -> bool {
        self.format < 2
    }

    /// Whether that release keeps room for the reply, and some headroom, above its compaction threshold.
    pub fn threshold_reserves_room(&self) -> bool {
        self.format >= 4
    }
}
