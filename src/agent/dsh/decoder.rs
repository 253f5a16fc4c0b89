//! Turns the lines of one log into events, in order.

use std::collections::BTreeMap;

use super::error::DecodeError;
use super::header::{self, Seed};
use super::header_cache;
use super::line::Line;
use super::payload::Payload;
use super::stream::{self, Run};
use crate::model::{Event, EventKind, Header, Message, Millis, ModelCall, Placement, Removal, Role, StepId};

/// Decodes the lines that follow a header.
#[derive(Debug)]
pub struct Decoder {
    next_seq: u64,
    last_line: u64,
    last_time: Millis,
    seed: Seed,
    /// The harness logs why it replaces messages in the event just before the replacement.
    announced: Option<Removal>,
    /// The oldest format logs each chunk of a response as an event. They are gathered here, so that a model call
    /// looks the same in every format.
    streaming: BTreeMap<StepId, ModelCall>,
}

impl Decoder {
    /// Reads the first line of a log.
    pub fn start(line: &[u8]) -> Result<(Self, Header), DecodeError> {
        let (header, seed) = header::parse(line)?;
        let decoder = Self {
            next_seq: 0,
            last_line: 0,
            last_time: header.key.created_at,
            seed,
            announced: None,
            streaming: BTreeMap::new(),
        };
        Ok((decoder, header))
    }

    /// The seq that the next event must have.
    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Whether [`Self::flush`] would end any model call.
    pub fn is_streaming(&self) -> bool {
        !self.streaming.is_empty()
    }

    /// Appends the events of the line with this `number`. A line that fails leaves the decoder as it was.
    pub fn decode(&mut self, number: u64, line: &[u8], events: &mut Vec<Event>) -> Result<(), DecodeError> {
        let text = simdutf8::basic::from_utf8(line).map_err(|_| DecodeError::NotUtf8)?.trim_ascii_end();
        let Line { seq, time, payload, replaces } = match header_cache::parse(text) {
            Some(line) => line,
            None => serde_json::from_str(text)?,
        };
        if seq != self.next_seq {
            return Err(DecodeError::Sequence { expected: self.next_seq, found: seq });
        }
        self.next_seq = seq + 1;
        self.last_line = number;
        self.last_time = time;
        let announced = self.announced.take();
        let event = |kind| Event { seq, line: number, time, kind };

        let kind = match payload {
            Payload::Chunk(step, chunk) => {
                // A call that finished without a message was an attempt, and this chunk starts the next.
                if self.streaming.get(&step).is_some_and(|call| call.finish_reason.is_some() && call.usage.is_some()) {
                    events.extend(self.end_attempt(step).map(event));
                }
                let call = self.streaming.entry(step).or_default();
                stream::add_chunk(call, time, chunk);
                let has_failed = call.failure.is_some();
                has_failed.then(|| self.end_attempt(step)).flatten().unwrap_or(EventKind::Other)
            }
            Payload::Packed(row) => {
                self.next_seq = seq + row.texts.count as u64;
                let call = self.streaming.entry(StepId { turn: row.turn, step: row.step }).or_default();
                let run = Run { start: time, gaps: row.dt, members: row.texts, names_a_tool: row.name.is_some() };
                stream::add_run(call, &run);
                EventKind::Other
            }
            Payload::Message(mut message) => {
                self.attach_stream(&mut message);
                let placement = replaces.map_or(Placement::Append, |(first, last)| Placement::Replace {
                    first,
                    last,
                    cause: removal(&message.role, announced),
                });
                EventKind::Message(message, placement)
            }
            Payload::SeedEnd { inherited: true } if self.seed == Seed::Marked => {
                EventKind::CopyEnded { is_certain: false }
            }
            Payload::SeedEnd { .. } => EventKind::Resumed,
            Payload::EndOfCall(step, kind) => {
                events.extend(self.end_attempt(step).map(event));
                kind
            }
            Payload::Event(kind) => {
                match kind {
                    EventKind::TurnEnded { .. } => self.flush(events),
                    EventKind::Summary { .. } => self.announced = Some(Removal::Compaction),
                    EventKind::Prune => self.announced = Some(Removal::Prune),
                    _ => {}
                }
                kind
            }
        };
        events.push(event(kind));

        if matches!(self.seed, Seed::Length(length) if self.next_seq >= length) {
            self.seed = Seed::None;
            events.push(event(EventKind::CopyEnded { is_certain: true }));
        }
        Ok(())
    }

    /// Ends the model calls that are still streaming, so that the usage they reported is not lost.
    pub fn flush(&mut self, events: &mut Vec<Event>) {
        let seq = self.next_seq.saturating_sub(1);
        for (step, call) in std::mem::take(&mut self.streaming) {
            events.push(Event {
                seq,
                line: self.last_line,
                time: self.last_time,
                kind: EventKind::Attempt(step, call),
            });
        }
    }

    fn end_attempt(&mut self, step: StepId) -> Option<EventKind> {
        self.streaming.remove(&step).map(|call| EventKind::Attempt(step, call))
    }

    fn attach_stream(&mut self, message: &mut Message) {
        if let Role::Assistant(reply) = &mut message.role
            && let Some(streamed) = self.streaming.remove(&reply.step)
        {
            reply.call = ModelCall { usage: reply.call.usage.or(streamed.usage), ..streamed };
        }
    }
}

/// Why a message with this role replaces others.
fn removal(role: &Role, announced: Option<Removal>) -> Removal {
    match (role, announced) {
        (Role::System { .. }, _) | (Role::Injected(_), None) => Removal::Update,
        (_, Some(announced)) => announced,
        (_, None) => Removal::Rewrite,
    }
}

/// The seq of an event's line, without decoding the rest.
pub fn seq_of(line: &[u8]) -> Option<u64> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        seq: u64,
    }
    serde_json::from_slice::<Envelope>(line).ok().map(|envelope| envelope.seq)
}
