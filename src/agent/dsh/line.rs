//! The envelope of a line, read in one pass.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::payload::{self, Payload};
use super::raw::Raw;
use super::scalar::Time;
use crate::model::Millis;

/// The highest seq that JavaScript can write exactly.
pub const MAX_SEQ: u64 = 1 << 53;

/// A line after the header.
pub struct Line<'a> {
    pub seq: u64,
    /// `None` if the logged time is no date.
    pub time: Option<Millis>,
    pub payload: Payload<'a>,
    /// The seqs of the first and last message that this one replaces.
    pub replaces: Option<(u64, u64)>,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Field {
    Type,
    #[serde(alias = "seq0")]
    Seq,
    #[serde(alias = "time0")]
    Time,
    Data,
    SurfaceOp,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct EventType<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for &EventType<'_> {
    type Value = Payload<'de>;

    fn deserialize<D: Deserializer<'de>>(self, data: D) -> Result<Payload<'de>, D::Error> {
        payload::read(&self.0, data)
    }
}

#[derive(Deserialize)]
struct Replace {
    #[serde(alias = "startSeq")]
    start: u64,
    #[serde(alias = "endSeq")]
    end: u64,
}

/// Reads a line's `surfaceOp`, which means something only for a message.
pub fn replaces(op: Option<Raw>, payload: &Payload) -> serde_json::Result<Option<(u64, u64)>> {
    let replace = op.filter(|op| matches!(payload, Payload::Message(_)) && !matches!(op.0, r#""append""# | "null"));
    replace.map(|op| op.parse().map(|Replace { start, end }| (start, end))).transpose()
}

impl<'de> Deserialize<'de> for Line<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Envelope)
    }
}

struct Envelope;

impl<'de> Visitor<'de> for Envelope {
    type Value = Line<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Line<'de>, A::Error> {
        let mut kind: Option<EventType> = None;
        let mut seq = None;
        let mut time: Option<Time> = None;
        let mut data = None;
        // The harness writes the type first. Data that comes before it must be read afterwards.
        let mut early_data: Option<Raw> = None;
        let mut op: Option<Raw> = None;
        while let Some(field) = fields.next_key()? {
            match (field, &kind) {
                (Field::Type, _) => kind = Some(fields.next_value()?),
                (Field::Seq, _) => seq = Some(fields.next_value()?),
                (Field::Time, _) => time = Some(fields.next_value()?),
                (Field::Data, Some(kind)) => data = Some(fields.next_value_seed(kind)?),
                (Field::Data, None) => early_data = Some(fields.next_value()?),
                (Field::SurfaceOp, _) => op = fields.next_value()?,
                (Field::Other, _) => fields.next_value::<IgnoredAny>().map(drop)?,
            }
        }

        let kind = kind.ok_or_else(|| de::Error::missing_field("type"))?;
        let data = match data {
            Some(data) => data,
            // A type that needs no data, as a plugin's may, reads the same from an empty object.
            None => kind
                .deserialize(&mut early_data.unwrap_or(Raw::EMPTY_OBJECT).deserializer())
                .map_err(de::Error::custom)?,
        };
        let replaces = replaces(op, &data).map_err(de::Error::custom)?;
        Ok(Line {
            seq: seq.ok_or_else(|| de::Error::missing_field("seq"))?,
            time: Some(time.ok_or_else(|| de::Error::missing_field("time"))?.0),
            payload: data,
            replaces,
        })
    }
}
