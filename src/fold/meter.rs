//! Measures the true size of each message from the provider's counts.
//!
//! The provider counts every prompt, so the growth from one request to the next is the size of what was added between
//! them. A reply's size is its output count. The rest of the growth is split among the other new messages, in
//! proportion to their first guesses.
//!
//! Each message has a weight, and its size is that weight times one scale for the whole window. Where a count does not
//! fit the new messages, the scale moves instead. So no count has to touch the older messages, and the work for a
//! request does not grow with the window.

use std::collections::BTreeMap;

use super::window::Window;
use crate::model::{Size, Tokens, Usage, share};

/// A count may make new messages up to this many times larger or smaller than their first guess. Beyond that, it more
/// likely reflects a change that the log does not show.
const MAX_ERROR: u64 = 4;

/// A reply's output count may exceed its text by this much, for reasoning that the provider does not return.
const MAX_HIDDEN_REASONING: u64 = 128 << 10;

/// How a message enters the window.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrival {
    /// A reply, with the provider's count of its output.
    Reply(Option<Tokens>),
    /// A message that a user or a plugin wrote. Providers that drop earlier reasoning do so at such a message.
    Input,
    Other,
}

/// The weights that a message may have.
#[derive(Debug, Clone, Copy)]
struct Candidate {
    /// Without reasoning.
    guess: u64,
    /// For a reply, its whole output.
    output: Option<u64>,
    is_input: bool,
}

impl Candidate {
    fn reasoning(&self) -> u64 {
        self.output.map_or(0, |output| output - self.guess)
    }
}

/// Some messages by position, with their sums.
#[derive(Debug, Default)]
struct Candidates {
    by_position: BTreeMap<u64, Candidate>,
    guesses: u64,
    reasoning: u64,
}

impl Candidates {
    fn insert(&mut self, position: u64, candidate: Candidate) {
        self.guesses += candidate.guess;
        self.reasoning += candidate.reasoning();
        self.by_position.insert(position, candidate);
    }

    fn remove(&mut self, position: u64) -> Option<Candidate> {
        let candidate = self.by_position.remove(&position)?;
        self.guesses -= candidate.guess;
        self.reasoning -= candidate.reasoning();
        Some(candidate)
    }
}

/// What a request's count says about its prompt.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// The tokens that the window's messages add up to in this request.
    pub total: Tokens,
    /// Whether the reasoning of earlier replies has left the prompt.
    pub dropped_reasoning: bool,
}

#[derive(Debug)]
pub struct Meter {
    /// So many tokens stand for so much weight.
    scale: (Tokens, u64),
    /// The messages that no credible count has covered, and their weight in the window.
    new: Candidates,
    new_weight: u64,
    /// The measured replies whose weight includes reasoning.
    with_reasoning: Candidates,
    /// Whether the provider leaves a reply's reasoning out of the very next prompt.
    drops_reasoning: bool,
    has_switched: bool,
}

impl Default for Meter {
    fn default() -> Self {
        Self {
            scale: (1, 1),
            new: Candidates::default(),
            new_weight: 0,
            with_reasoning: Candidates::default(),
            drops_reasoning: false,
            has_switched: false,
        }
    }
}

impl Meter {
    pub fn tokens(&self, weight: u64) -> Tokens {
        share(weight, self.scale.0, self.scale.1)
    }

    fn weight(&self, tokens: Tokens) -> u64 {
        share(tokens, self.scale.1, self.scale.0)
    }

    /// The next count comes from another model, and so perhaps from another tokenizer.
    pub fn note_switch(&mut self) {
        self.has_switched = true;
    }

    /// Takes a message that enters the window, and returns its weight until a count covers it.
    pub fn add(&mut self, position: u64, size: Size, arrival: Arrival) -> u64 {
        let mut candidate = Candidate { guess: size.guess, output: None, is_input: arrival == Arrival::Input };
        // A reply without content is never sent.
        if let (Arrival::Reply(counted), 1..) = (arrival, size.guess) {
            let text = size.guess + size.reasoning_guess;
            let is_credible =
                |output: &u64| (text / MAX_ERROR..=text * MAX_ERROR + MAX_HIDDEN_REASONING).contains(output);
            let output = counted.map(|tokens| self.weight(tokens)).filter(is_credible).unwrap_or(text).max(1);
            candidate.output = Some(output);
            candidate.guess = candidate.guess.min(output);
        }
        let weight = candidate.output.filter(|_| !self.drops_reasoning).unwrap_or(candidate.guess);
        self.new.insert(position, candidate);
        self.new_weight += weight;
        weight
    }

    /// Forgets a message that has left the window.
    pub fn remove(&mut self, position: u64, weight: u64) {
        self.with_reasoning.remove(position);
        if self.new.remove(position).is_some() {
            self.new_weight -= weight;
        }
    }

    /// Takes the usage of a request that carried the window, and corrects the weights of the new messages.
    pub fn read(&mut self, window: &mut Window, usage: Option<&Usage>) -> Reading {
        let prompt = usage.map_or(0, Usage::prompt);
        let count = usage.map_or(0, Usage::distinct_prompt);
        let old = window.weight() - self.new_weight;
        let least = old - self.with_reasoning.reasoning + self.new.guesses;
        let most = old + self.new.guesses + self.new.reasoning;
        let is_too_large = count > most.saturating_mul(MAX_ERROR);
        let is_credible = count > 0 && count * MAX_ERROR >= least && !is_too_large;
        let dropped_reasoning = is_credible && self.measure(window, count, old);

        let explained = self.tokens(window.weight());
        let total = match prompt {
            0 => explained,
            // The excess belongs to no category.
            _ if is_too_large => explained.min(prompt),
            _ => prompt,
        };
        Reading { total, dropped_reasoning }
    }

    /// Returns whether earlier reasoning was dropped.
    fn measure(&mut self, window: &mut Window, count: Tokens, old_weight: u64) -> bool {
        let mut growth = self.weight(count) as i64 - old_weight as i64;
        let has_switched = std::mem::take(&mut self.has_switched);
        self.drops_reasoning &= !has_switched;

        let dropped_reasoning = self.lacks_earlier_reasoning(growth, has_switched);
        if dropped_reasoning {
            for (position, reply) in std::mem::take(&mut self.with_reasoning).by_position {
                growth += (reply.guess + reply.reasoning()) as i64;
                self.new.insert(position, reply);
            }
        }
        let keeps_outputs = !dropped_reasoning && (has_switched || self.holds_new_reasoning(growth));

        let mut new = std::mem::take(&mut self.new);
        self.new_weight = 0;
        for (position, reply) in
            new.by_position.extract_if(.., |_, candidate| keeps_outputs && candidate.output.is_some())
        {
            let output = reply.guess + reply.reasoning();
            window.set_weight(position, output);
            growth -= output as i64;
            new.guesses -= reply.guess;
            if reply.reasoning() > 0 {
                self.with_reasoning.insert(position, reply);
            }
        }

        let growth = u64::try_from(growth)
            .ok()
            .filter(|&growth| !has_switched && new.guesses <= growth * MAX_ERROR && growth <= new.guesses * MAX_ERROR);
        let mut left = growth.unwrap_or(new.guesses);
        for (position, candidate) in new.by_position {
            let weight = share(left, candidate.guess, new.guesses);
            window.set_weight(position, weight);
            left -= weight;
            new.guesses -= candidate.guess;
        }
        if growth.is_none() {
            self.scale = (count, window.weight().max(1));
        }
        dropped_reasoning
    }

    /// Whether the prompt is too small for the new messages, by about as much as the earlier reasoning weighs.
    fn lacks_earlier_reasoning(&self, growth: i64, has_switched: bool) -> bool {
        let guesses = self.new.guesses as i64;
        let reasoning = self.with_reasoning.reasoning as i64;
        growth * (MAX_ERROR as i64) < guesses
            && (reasoning / 2 + 1..reasoning * 2).contains(&(guesses - growth))
            && (has_switched || self.new.by_position.values().any(|candidate| candidate.is_input))
    }

    /// Whether the new replies are in the prompt with their reasoning.
    fn holds_new_reasoning(&mut self, growth: i64) -> bool {
        let guesses = self.new.guesses as i64;
        let reasoning = self.new.reasoning as i64;
        // A count can tell only where the reasoning outweighs all else that is new. Otherwise its last answer stands.
        if reasoning > guesses {
            self.drops_reasoning = growth - guesses < (reasoning + 1) / 2;
        }
        let outputs = self.new.by_position.values().filter_map(|candidate| candidate.output).sum::<u64>() as i64;
        let other_guesses = guesses - (outputs - reasoning);
        !self.drops_reasoning && (growth - outputs) * MAX_ERROR as i64 >= other_guesses
    }
}
