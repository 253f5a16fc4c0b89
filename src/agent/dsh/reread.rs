//! The second, slower reading of a line that the first has refused.

use super::line::{self, Line, MAX_SEQ};
use super::members::Object;
use super::normalize::Normalizer;
use super::payload::{self, Payload};
use super::raw::Raw;
use super::salvage;
use super::scalar::{Time, string};
use crate::model::{EventKind, SkipCause};

/// Reads as much of a line as it can, and says why if that is not all. A line without a seq gets `next_seq`.
///
/// The result may borrow from `rewritten`.
pub fn line<'a>(
    text: &'a str,
    next_seq: u64,
    rewritten: &'a mut Option<String>,
) -> Result<(Line<'a>, Option<SkipCause>), SkipCause> {
    let envelope: Object = Raw(text).parse().map_err(|_| SkipCause::InvalidLine)?;
    let event_type = string(envelope.get("type")).ok_or(SkipCause::InvalidLine)?;
    let seq = envelope.get("seq").or(envelope.get("seq0"));
    let seq = seq.and_then(|seq| seq.parse().ok()).filter(|&seq| seq <= MAX_SEQ);
    // The harness accepts any whole number as a time, so one that is no date is no fault.
    let time = envelope.get("time").or(envelope.get("time0")).and_then(|time| time.parse::<i64>().ok());

    let data = envelope.get("data").unwrap_or(Raw::EMPTY_OBJECT);
    let mut normalizer = Normalizer::default();
    *rewritten = normalizer.data(&event_type, data);
    let data = rewritten.as_deref().map_or(data, Raw);
    let (payload, fault_in_data) = salvage::read(data, |data| payload::read(&event_type, data))
        .unwrap_or_else(|cause| (Payload::Event(EventKind::Other), Some(cause)));
    let replaces = line::replaces(envelope.get("surfaceOp"), &payload);

    let fault_in_envelope = (seq.is_none() || time.is_none() || replaces.is_err()).then_some(SkipCause::InvalidField);
    let line = Line {
        seq: seq.unwrap_or(next_seq),
        time: time.and_then(|time| Time::try_from(time).ok()).map(|time| time.0),
        payload,
        replaces: replaces.unwrap_or_default(),
    };
    Ok((line, fault_in_data.or(normalizer.fault).or(fault_in_envelope)))
}
