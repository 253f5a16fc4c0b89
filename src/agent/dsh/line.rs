//! The envelope of a line, read in one pass.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::raw::Raw;
use super::scalar::Time;
use super::shapes::{self, Data};
use super::{DecodeError, Millis, SurfaceOp, repeats};

/// A line after the header.
pub struct Line<'a> {
    pub seq: u64,
    pub time: Millis,
    pub data: Data<'a>,
    pub op: SurfaceOp,
}

impl<'a> Line<'a> {
    #[inline]
    pub fn parse(line: &'a [u8]) -> Result<Self, DecodeError> {
        let text = simdutf8::basic::from_utf8(line).map_err(|_| DecodeError::NotUtf8)?.trim_ascii_end();
        repeats::request_header(text).map_or_else(|| Ok(serde_json::from_str(text)?), Ok)
    }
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
struct Kind<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for &Kind<'_> {
    type Value = Data<'de>;

    fn deserialize<D: Deserializer<'de>>(self, data: D) -> Result<Data<'de>, D::Error> {
        shapes::read(&self.0, data)
    }
}

#[derive(Deserialize)]
struct Replace {
    #[serde(alias = "startSeq")]
    start: u64,
    #[serde(alias = "endSeq")]
    end: u64,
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
        let (mut kind, mut seq, mut time) = (None::<Kind>, None, None::<Time>);
        let (mut data, mut early_data, mut op) = (None, None::<Raw>, None::<Raw>);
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
        let op = match op.map(|raw| raw.0) {
            Some(replace) if replace != r#""append""# && matches!(data, Data::Message(_)) => {
                let Replace { start, end } = serde_json::from_str(replace).map_err(de::Error::custom)?;
                SurfaceOp::Replace { start, end }
            }
            _ => SurfaceOp::Append,
        };
        Ok(Line {
            seq: seq.ok_or_else(|| de::Error::missing_field("seq"))?,
            time: time.ok_or_else(|| de::Error::missing_field("time"))?.0,
            data,
            op,
        })
    }
}
