//! The window together with its meter: what is in the context, and how large each part really is.

use super::buffer::FactBuffer;
use super::meter::{Arrival, Meter, Reading};
use super::window::{Span, Window};
use crate::model::{
    Composition, Estimate, FactKind, MessageSource, NewMessage, Rent, Size, Tokens, Usage, WindowEntry,
};

/// What left the window for a new message, and what came.
pub struct Exchange {
    pub removed_estimate: Estimate,
    pub removed: Tokens,
    /// The new message's first guess.
    pub added: Tokens,
}

/// The context of one request, as the provider counted it.
pub struct Measurement {
    pub reading: Reading,
    pub tokens: Composition,
    pub rent: Vec<Rent>,
    pub new_messages: Vec<NewMessage>,
    pub scale: f64,
}

#[derive(Debug, Default)]
pub struct Context {
    pub window: Window,
    pub meter: Meter,
    /// The tool results and injections that no request has carried yet, with their positions.
    new_messages: Vec<(u64, NewMessage)>,
}

impl Context {
    /// Puts the current event's message in place of those in the span.
    pub fn put(
        &mut self,
        span: Span,
        entry: WindowEntry,
        size: Size,
        arrival: Arrival,
        facts: &mut FactBuffer,
    ) -> Exchange {
        let prompt_before = self.window.prompt_seq();
        let removed = self.window.remove(span);
        for (position, item) in &removed {
            self.meter.remove(*position, item.weight);
        }
        let weight = self.meter.add(span.first, size, arrival);
        self.window.insert(span, facts.position.seq, entry.category, &entry.source, size.estimate, weight);

        if facts.wants_messages() && span != Span::TOOLS {
            facts.record(FactKind::MessageEntered(WindowEntry { estimate: size.estimate, weight, ..entry }));
            for (_, item) in &removed {
                facts.record(FactKind::MessageLeft { seq: item.seq });
            }
            if self.window.prompt_seq() != prompt_before {
                facts.record(FactKind::PromptChanged { seq: self.window.prompt_seq() });
            }
        }
        Exchange {
            removed_estimate: removed.iter().map(|(_, item)| item.estimate).sum(),
            removed: self.meter.tokens(removed.iter().map(|(_, item)| item.weight).sum()),
            added: self.meter.tokens(weight),
        }
    }

    /// Has the next request report the size of the message that was just put here.
    pub fn report_size(&mut self, span: Span, seq: u64, from: MessageSource, first_guess: Tokens) {
        self.new_messages.push((span.first, NewMessage { seq, from, tokens: first_guess }));
    }

    /// A fork does not report the messages that it copied.
    pub fn forget_new_messages(&mut self) {
        self.new_messages.clear();
    }

    /// Takes the usage of a request that carried the window as it stands.
    pub fn measure(&mut self, usage: Option<&Usage>, facts: &mut FactBuffer) -> Measurement {
        let reading = self.meter.read(&mut self.window, usage);
        for (seq, weight) in self.window.take_reweighed() {
            if facts.wants_messages() {
                facts.record(FactKind::MessageMeasured { seq, weight });
            }
        }
        // A message that was replaced before any request carried it keeps its first guess.
        let with_size = |(position, message): (u64, NewMessage)| match self.window.weight_of(position, message.seq) {
            Some(weight) => NewMessage { tokens: self.meter.tokens(weight), ..message },
            None => message,
        };
        let new_messages = self.new_messages.drain(..).map(with_size).collect();
        let (tokens, rent) = self.window.split(reading.total);
        Measurement { reading, tokens, rent, new_messages, scale: self.scale_for(reading.total) }
    }

    /// The context as it stands: what the last request carried, and first guesses for what has come since.
    pub fn tokens(&self) -> Composition {
        self.window.split(self.meter.tokens(self.window.weight())).0
    }

    /// The tokens that a unit of weight stands for, where the window holds this total.
    pub fn scale_for(&self, total: Tokens) -> f64 {
        total as f64 / self.window.weight().max(1) as f64
    }
}
