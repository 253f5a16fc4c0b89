//! Turns the lines that count into neutral events. Some lines mean something only together with earlier ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::header::Seed;
use super::names;
use super::payload::Payload;
use super::stream::{self, Run};
use crate::model::{
    Event, EventKind, Message, Millis, ModelCall, Placement, Removal, Role, StepId, ToolSchema, UNKNOWN,
};

/// Where and when a line stands in its log.
#[derive(Debug, Clone, Copy, Default)]
pub struct Place {
    pub seq: u64,
    pub logged_seq: u64,
    pub line: u64,
    pub time: Millis,
}

impl Place {
    fn event(self, kind: EventKind) -> Event {
        Event { seq: self.seq, line: self.line, time: self.time, kind }
    }
}

#[derive(Debug)]
pub struct Translator {
    created_at: Millis,
    seed: Seed,
    /// Something was lost since the last end-seed, and it may have been the one that ends the copy.
    may_have_lost_seed_end: bool,
    last_place: Place,
    /// The harness logs why it replaces messages in the event just before the replacement.
    announced: Option<Removal>,
    /// The oldest format logs each chunk of a response as an event. They are gathered here, so that a model call
    /// looks the same in every format.
    streaming: BTreeMap<StepId, ModelCall>,
    offered_tools: Arc<[ToolSchema]>,
}

impl Translator {
    pub fn new(seed: Seed, created_at: Millis) -> Self {
        Self {
            created_at,
            seed,
            may_have_lost_seed_end: false,
            last_place: Place::default(),
            announced: None,
            streaming: BTreeMap::new(),
            offered_tools: Arc::default(),
        }
    }

    pub fn is_streaming(&self) -> bool {
        !self.streaming.is_empty()
    }

    pub fn note_loss(&mut self) {
        self.may_have_lost_seed_end = true;
    }

    /// `replaces` holds the seqs of the first and last message that the line's message replaces.
    pub fn translate(&mut self, place: Place, payload: Payload, replaces: Option<(u64, u64)>, events: &mut Vec<Event>) {
        if self.has_missed_end_of_copy(place, &payload) {
            self.end_copy(place, events);
        }
        let next_logged_seq = place.logged_seq + payload.event_count();
        let announced = self.announced.take();
        let kind = match payload {
            Payload::Chunk(step, chunk) => {
                self.end_finished_attempt(step, chunk.is_usage(), place, events);
                let call = self.streaming.entry(step).or_default();
                stream::add_chunk(call, place.time, chunk);
                let has_failed = call.failure.is_some();
                has_failed.then(|| self.end_attempt(step)).flatten().unwrap_or(EventKind::Other)
            }
            Payload::Packed(row) => {
                let step = StepId { turn: row.turn, step: row.step };
                self.end_finished_attempt(step, false, place, events);
                let run = Run { start: place.time, gaps: row.dt, members: row.texts, names_a_tool: row.name.is_some() };
                stream::add_run(self.streaming.entry(step).or_default(), &run);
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
            Payload::SeedEnd { inherited } => self.end_seed(inherited, place.time),
            Payload::EndOfCall(step, kind) => {
                events.extend(self.end_attempt(step).map(|kind| place.event(kind)));
                kind
            }
            Payload::Event(mut kind) => {
                self.last_place = place;
                self.observe(&mut kind, events);
                kind
            }
        };
        self.last_place = place;
        events.push(place.event(kind));

        match self.seed {
            Seed::Length(length) if next_logged_seq >= length => self.end_copy(place, events),
            Seed::Unmarked if place.time >= self.created_at => self.seed = Seed::None,
            _ => {}
        }
    }

    fn observe(&mut self, kind: &mut EventKind, events: &mut Vec<Event>) {
        match kind {
            EventKind::TurnEnded { .. } => self.end_attempts(events),
            EventKind::Summary { .. } => self.announced = Some(Removal::Compaction),
            EventKind::Prune => self.announced = Some(Removal::Prune),
            EventKind::RequestHeader(header) => self.offered_tools = header.tools.clone(),
            // A model can garble a call so that its name holds its arguments, which must not become a label.
            EventKind::ToolCall { tool, .. } | EventKind::NestedToolCall { tool, .. }
                if !names::is_identifier(tool) && self.offered_tools.iter().all(|offered| offered.name != *tool) =>
            {
                *tool = UNKNOWN;
            }
            _ => {}
        }
    }

    /// Whether this line is the session's own, although the line that ends the copy has not been seen.
    fn has_missed_end_of_copy(&self, place: Place, payload: &Payload) -> bool {
        match self.seed {
            Seed::Length(length) => place.logged_seq >= length,
            Seed::Marked { has_ended: false } if !matches!(payload, Payload::SeedEnd { .. }) => {
                self.may_have_lost_seed_end && place.time > self.created_at
            }
            _ => false,
        }
    }

    fn end_copy(&mut self, place: Place, events: &mut Vec<Event>) {
        self.seed = Seed::None;
        events.push(place.event(EventKind::CopyEnded { is_certain: true }));
    }

    fn end_seed(&mut self, inherited: bool, time: Millis) -> EventKind {
        let is_own = time >= self.created_at;
        match &mut self.seed {
            // The session's first end-seed ends the copy, even if it has lost its flag.
            Seed::Marked { has_ended } if inherited || (is_own && !*has_ended) => *has_ended = is_own,
            Seed::Unmarked => {}
            _ => return EventKind::Resumed,
        }
        self.may_have_lost_seed_end = false;
        EventKind::CopyEnded { is_certain: false }
    }

    /// Ends the model calls that are still streaming.
    pub fn end_attempts(&mut self, events: &mut Vec<Event>) {
        let attempts = std::mem::take(&mut self.streaming).into_iter();
        events.extend(attempts.map(|(step, call)| self.last_place.event(EventKind::Attempt(step, call))));
    }

    /// A call that finished without a message was an attempt, and another chunk starts the next. Only its usage may
    /// still follow.
    fn end_finished_attempt(&mut self, step: StepId, is_usage: bool, place: Place, events: &mut Vec<Event>) {
        let is_over = |call: &ModelCall| call.finish_reason.is_some() && (call.usage.is_some() || !is_usage);
        if self.streaming.get(&step).is_some_and(is_over) {
            events.extend(self.end_attempt(step).map(|kind| place.event(kind)));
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
