//! Reads the lines of one log, and decides which of them count.

use super::error::{DecodeError, Retracted};
use super::header;
use super::line::{Line, MAX_SEQ};
use super::payload::Payload;
use super::sequence::{Sequence, Signature};
use super::translator::{Place, Translator};
use super::{header_cache, reread};
use crate::model::{Event, EventKind, Header, Message, Millis, Role, SkipCause, ToolOutcome, TurnOutcome};

/// No turn has as many open calls, so more closers than this are not held back.
const MAX_HELD: usize = 1024;

/// Decodes the lines that follow a header. It skips what it cannot use, says so in an event, and goes on.
///
/// A process that opens a session appends *closers*: events that end the open calls, step and turn, and an end-seed. If
/// the first process is still running, it goes on with the same seqs, and the closers were wrong. So they are held back
/// until the next line shows which it is.
#[derive(Debug)]
pub struct Decoder {
    sequence: Sequence,
    translator: Translator,
    last_time: Millis,
    held: Vec<(Place, Payload<'static>)>,
    /// The latest lines are closers, and were given out since no other line had come yet.
    has_released_early: bool,
    /// Why a part of the header was left out, until that has been reported.
    fault_in_header: Option<SkipCause>,
}

impl Decoder {
    /// Reads the first line of a log.
    pub fn start(line: &[u8]) -> Result<(Self, Header), DecodeError> {
        let (header, seed, fault_in_header) = header::parse(line)?;
        let decoder = Self {
            sequence: Sequence::default(),
            translator: Translator::new(seed, header.key.created_at),
            last_time: header.key.created_at,
            held: Vec::new(),
            has_released_early: false,
            fault_in_header,
        };
        Ok((decoder, header))
    }

    /// The seq that the next event has in a sound log.
    pub fn next_seq(&self) -> u64 {
        self.sequence.next_logged()
    }

    /// Whether [`Self::finish`] would end any model call.
    pub fn is_streaming(&self) -> bool {
        self.translator.is_streaming()
    }

    /// Appends the events of the line with this `number`. Returns whether the line is a new event.
    ///
    /// After an error, the caller reads the log from the top. If it cannot, it passes the same line again.
    pub fn decode(&mut self, number: u64, line: &[u8], events: &mut Vec<Event>) -> Result<bool, Retracted> {
        if let Some(cause) = self.fault_in_header.take() {
            self.report(1, cause, events);
        }
        let Ok(text) = simdutf8::basic::from_utf8(line).map(str::trim_ascii_end) else {
            self.skip_line(number, SkipCause::InvalidLine, events);
            return Ok(false);
        };
        let mut rewritten = None;
        let (line, fault) = match header_cache::parse(text).or_else(|| serde_json::from_str(text).ok()) {
            Some(line) if line.seq <= MAX_SEQ => (line, None),
            _ => match reread::line(text, self.next_seq(), &mut rewritten) {
                Ok(read) => read,
                Err(cause) => {
                    self.skip_line(number, cause, events);
                    return Ok(false);
                }
            },
        };

        let signature = Signature { seq: line.seq, time: line.time, length: text.len() };
        if self.sequence.is_repeat(signature) {
            return Ok(false);
        }
        if line.seq < self.next_seq() {
            if std::mem::take(&mut self.has_released_early) {
                return Err(Retracted);
            }
            self.held.retain(|(place, _)| place.logged_seq < line.seq);
        }
        let previous_time = self.last_time;
        self.last_time = line.time.unwrap_or(previous_time);
        if self.sequence.has_gap_before(line.seq) {
            self.report(number, SkipCause::MissingEvents, events);
        }
        if let Some(cause) = fault {
            self.report(number, cause, events);
        }

        let Line { seq: logged_seq, payload, replaces, .. } = line;
        let replaces = replaces.map(|(first, last)| (self.sequence.resolve(first), self.sequence.resolve(last)));
        let seq = self.sequence.take(signature, payload.event_count());
        if fault.is_some() {
            // A packed row may have lost members.
            self.sequence.lose(0);
        }
        let place = Place { seq, logged_seq, line: number, time: self.last_time };
        if replaces.is_none() && self.held.len() < MAX_HELD && may_be_closer(&payload, place.time == previous_time) {
            self.held.extend(payload.into_owned().map(|payload| (place, payload)));
        } else {
            self.has_released_early = false;
            self.release(events);
            self.translator.translate(place, payload, replaces, events);
        }
        Ok(true)
    }

    /// Notes that the line with this `number` is lost, and perhaps more lines with it.
    pub fn skip_line(&mut self, number: u64, cause: SkipCause, events: &mut Vec<Event>) {
        self.sequence.lose(1);
        self.report(number, cause, events);
    }

    fn report(&mut self, line: u64, cause: SkipCause, events: &mut Vec<Event>) {
        self.release(events);
        self.translator.note_loss();
        let kind = EventKind::Skipped { cause };
        events.push(Event { seq: self.sequence.last_unique(), line, time: self.last_time, kind });
    }

    fn release(&mut self, events: &mut Vec<Event>) {
        for (place, payload) in self.held.drain(..) {
            self.translator.translate(place, payload, None, events);
        }
    }

    /// Appends the events that are held back, because no more lines have come for now.
    pub fn pause(&mut self, events: &mut Vec<Event>) {
        self.has_released_early |= !self.held.is_empty();
        self.release(events);
    }

    /// Also ends the model calls that are still streaming, so that the usage they reported is not lost.
    pub fn finish(&mut self, events: &mut Vec<Event>) {
        self.pause(events);
        self.translator.end_attempts(events);
    }
}

fn may_be_closer(payload: &Payload, has_previous_time: bool) -> bool {
    match payload {
        Payload::Message(Message { role: Role::Tool { outcome, .. }, .. }) => *outcome == ToolOutcome::Interrupted,
        Payload::EndOfCall(_, EventKind::StepEnded) => has_previous_time,
        Payload::Event(EventKind::TurnEnded { outcome, .. }) => *outcome == TurnOutcome::Crashed,
        Payload::SeedEnd { inherited } => !inherited,
        _ => false,
    }
}

/// The seq of an event's line, without decoding the rest.
pub fn seq_of(line: &[u8]) -> Option<u64> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        #[serde(alias = "seq0")]
        seq: u64,
    }
    serde_json::from_slice::<Envelope>(line).ok().map(|envelope| envelope.seq)
}
