//! The first line of a log.

use serde::Deserialize;

use super::error::{DecodeError, NEWEST_FORMAT};
use super::raw::Raw;
use super::salvage;
use super::scalar::{Lossy, Time, name};
use crate::model::{Agent, Header, SessionKey, SessionKind, SkipCause};

/// How much of a log is a copy of its parent's. The harness calls that part the seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seed {
    None,
    /// This many events.
    Length(u64),
    /// Everything before the last marker. It has ended once a marker of the session's own has come.
    Marked {
        has_ended: bool,
    },
    /// The header names a parent but no seed. Events from before the session existed are one, if an end-seed follows.
    Unmarked,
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

/// It also says why a part of the header was left out, if one was.
pub fn parse(line: &[u8]) -> Result<(Header, Seed, Option<SkipCause>), DecodeError> {
    let line = simdutf8::basic::from_utf8(line).map_err(|_| DecodeError::NotUtf8)?.trim_start_matches('\u{feff}');
    // The version comes first, since a newer format may have changed every other field.
    let format = match serde_json::from_str(line) {
        Ok(Preamble { version: Some(newer), .. }) if newer > NEWEST_FORMAT => Err(DecodeError::Unsupported(newer)),
        Ok(Preamble { kind: Some(kind), version: Some(version) }) if kind.0 == "session" => Ok(version),
        _ => Err(DecodeError::NoHeader),
    }?;
    let (fields, fault) =
        salvage::read(Raw(line), |part| Fields::deserialize(part)).map_err(|_| DecodeError::NoIdentity)?;
    let parent = name(fields.parent_session);
    let kind = match (name(fields.origin).as_deref(), &parent) {
        (Some("subagent"), _) => SessionKind::Subagent,
        (_, Some(_)) => SessionKind::Fork,
        (_, None) => SessionKind::Root,
    };
    let seed = match (fields.seed_length, fields.is_seeded) {
        (Some(length @ 1..), _) => Seed::Length(length),
        (_, Some(true)) => Seed::Marked { has_ended: false },
        (None, _) if parent.is_some() => Seed::Unmarked,
        _ => Seed::None,
    };
    let header = Header {
        key: SessionKey { agent: Agent::Dsh, id: fields.id.0, created_at: fields.created_at.0 },
        kind,
        parent,
        cwd: name(fields.cwd),
        format,
        starts_with_copy: matches!(seed, Seed::Length(_) | Seed::Marked { .. }),
        trigger_counts_input_twice: format < 2,
    };
    Ok((header, seed, fault))
}
