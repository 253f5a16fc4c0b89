//! What identifies a session, and where its requests go.

use std::ops::RangeInclusive;

use compact_str::format_compact;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use strum::{EnumString, IntoStaticStr};

use super::text::{MAX_LABEL_CHARS, Name, UNKNOWN, truncated};
use super::time::Millis;

/// This leaves room in a label for a hash and a time.
const MAX_ID_CHARS: usize = MAX_LABEL_CHARS - 32;

/// The program that wrote a session.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Agent {
    Dsh,
}

/// Tells one session from all others, whichever file or sender it comes from. Callers choose ids, so an id alone does
/// not.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionKey {
    pub agent: Agent,
    pub id: Name,
    pub created_at: Millis,
}

impl SessionKey {
    /// The value of the `session` label: the id if it holds a UUID, and otherwise the id with the time of creation.
    pub fn label(&self) -> Name {
        if holds_uuid(&self.id) && self.id.chars().count() <= MAX_ID_CHARS {
            self.id.clone()
        } else {
            self.dated_label()
        }
    }

    /// The label with the time of creation. It also tells apart two sessions for which a caller chose one UUID.
    pub fn dated_label(&self) -> Name {
        let Self { id, created_at, .. } = self;
        let start = truncated(id, MAX_ID_CHARS);
        if start.len() < id.len() {
            let hash = xxhash_rust::xxh3::xxh3_64(id.as_bytes()) as u32;
            format_compact!("{start}~{hash:08x}@{created_at}")
        } else {
            format_compact!("{id}@{created_at}")
        }
    }

    /// The keys of all sessions that have this one's id.
    pub fn with_same_id(&self) -> RangeInclusive<Self> {
        Self { created_at: Millis::MIN, ..self.clone() }..=Self { created_at: Millis::MAX, ..self.clone() }
    }

    /// Writes the fields by which `scan --json` names a session.
    pub fn serialize_fields<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("SessionKey", 2)?;
        fields.serialize_field("session", &self.id)?;
        fields.serialize_field("created_at", &self.created_at)?;
        fields.end()
    }
}

fn holds_uuid(id: &str) -> bool {
    const SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let fits = |(&byte, &shape): (&u8, &u8)| if shape == b'-' { byte == b'-' } else { byte.is_ascii_hexdigit() };
    id.as_bytes().windows(SHAPE.len()).any(|window| window.iter().zip(SHAPE).all(fits))
}

/// How a session came to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum SessionKind {
    Root,
    /// It goes on from a copy of another session.
    Fork,
    /// Another session delegated a task to it.
    Subagent,
}

/// What a log says about its session before the first event.
#[derive(Debug, Clone, PartialEq)]
pub struct Header {
    pub key: SessionKey,
    pub kind: SessionKind,
    /// The id of the parent. Several sessions may have that id.
    pub parent: Option<Name>,
    /// The working directory.
    pub cwd: Option<Name>,
    /// The version of the agent's log format.
    pub format: u64,
    /// Whether the log starts with a copy of its parent's events.
    pub starts_with_copy: bool,
    /// Whether the agent counts a step's new messages twice when it decides whether to compact.
    pub trigger_counts_input_twice: bool,
}

impl Header {
    /// The id of the parent, if this is a subagent.
    pub fn delegated_by(&self) -> Option<&Name> {
        self.parent.as_ref().filter(|_| self.kind == SessionKind::Subagent)
    }
}

/// A provider and one of its models.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Route {
    pub provider: Name,
    pub model: Name,
}

impl Route {
    /// The route of a session before its first request.
    pub const UNKNOWN: Self = Self { provider: UNKNOWN, model: UNKNOWN };
}
