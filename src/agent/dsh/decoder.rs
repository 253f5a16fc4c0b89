//! Turns the lines of one log into events, in order.

use std::collections::BTreeMap;

use super::line::Line;
use super::shapes::Data;
use super::stream::Run;
use super::{Body, Call, DecodeError, Event, Header, Message, Millis, Role, Seed, StepId};

/// Decodes the lines that follow a header.
///
/// The oldest format logs each chunk of a response as an event of its own. The decoder gathers them, so that a
/// call looks the same in every format.
#[derive(Debug)]
pub struct Decoder {
    next_seq: u64,
    last_time: Millis,
    seed: Seed,
    streaming: BTreeMap<StepId, Call>,
}

impl Decoder {
    pub fn new(header: &Header) -> Self {
        Self { next_seq: 0, last_time: header.created_at, seed: header.seed, streaming: BTreeMap::new() }
    }

    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Whether [`Self::flush`] would end any call.
    pub fn is_streaming(&self) -> bool {
        !self.streaming.is_empty()
    }

    /// Appends the line's events to `events`. A line that fails leaves the decoder as it was.
    pub fn decode(&mut self, line: &[u8], events: &mut Vec<Event>) -> Result<(), DecodeError> {
        let Line { seq, time, data, op } = Line::parse(line)?;
        if seq != self.next_seq {
            return Err(DecodeError::Sequence { expected: self.next_seq, found: seq });
        }
        (self.next_seq, self.last_time) = (seq + 1, time);

        let body = match data {
            Data::Chunk(step, chunk) => {
                // A call that finished without a message was an attempt, and this chunk starts the next.
                if self.streaming.get(&step).is_some_and(|call| call.finish.is_some() && call.usage.is_some()) {
                    events.extend(self.end_attempt(step).map(|body| Event { seq, time, body }));
                }
                let call = self.streaming.entry(step).or_default();
                call.add_chunk(time, chunk);
                call.failure.is_some().then(|| self.end_attempt(step)).flatten().unwrap_or(Body::Other)
            }
            Data::Packed(row) => {
                self.next_seq = seq + row.texts.count as u64;
                let run = Run { start: time, gaps: row.dt, members: row.texts, names_a_tool: row.name.is_some() };
                self.streaming.entry(StepId { turn: row.turn, step: row.step }).or_default().add_run(&run);
                Body::Other
            }
            Data::Message(mut message) => {
                self.claim_stream(&mut message);
                Body::Message(message, op)
            }
            Data::Event(Body::ForkCut) if self.seed != Seed::Marked => Body::Other,
            Data::Closing(step, body) => {
                events.extend(self.end_attempt(step).map(|body| Event { seq, time, body }));
                body
            }
            Data::Event(body) => {
                if matches!(body, Body::TurnEnd { .. }) {
                    self.flush(events);
                }
                body
            }
        };
        events.push(Event { seq, time, body });

        if matches!(self.seed, Seed::Length(length) if self.next_seq >= length) {
            self.seed = Seed::None;
            events.push(Event { seq, time, body: Body::ForkCut });
        }
        Ok(())
    }

    /// Ends the calls that are still streaming, so that the usage they reported is not lost.
    pub fn flush(&mut self, events: &mut Vec<Event>) {
        let (seq, time) = (self.next_seq.saturating_sub(1), self.last_time);
        let unfinished = std::mem::take(&mut self.streaming).into_iter();
        events.extend(unfinished.map(|(step, call)| Event { seq, time, body: Body::Attempt(step, call) }));
    }

    fn end_attempt(&mut self, step: StepId) -> Option<Body> {
        self.streaming.remove(&step).map(|call| Body::Attempt(step, call))
    }

    fn claim_stream(&mut self, message: &mut Message) {
        if let Role::Assistant(reply) = &mut message.role
            && let Some(streamed) = self.streaming.remove(&reply.step)
        {
            reply.call = Call { usage: reply.call.usage.or(streamed.usage), ..streamed };
        }
    }
}
