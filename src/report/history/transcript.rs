//! Every message that was ever in the window, with when it entered and left. The view at any request is a filter.

use foldhash::HashMap;
use serde::Serialize;

use crate::model::{
    Category, Composition, Estimate, Fact, FactKind, Millis, Name, Removal, STALE_PROMPT, Tokens, WindowEntry, share,
};
use crate::session::Summary;

/// A message, without its text.
#[derive(Debug, Clone)]
pub struct Message {
    pub seq: u64,
    pub time: Millis,
    pub entry: WindowEntry,
    /// How many requests the session had made when the message entered.
    requests_before: u64,
    /// The index of the message that replaced it.
    successor: Option<usize>,
    /// Each weight that it has had, with the number of requests that came before that weight.
    weights: Vec<(u64, u64)>,
}

impl Message {
    fn weight_at(&self, request: u64) -> u64 {
        let current = self.weights.iter().rfind(|(requests_before, _)| *requests_before < request);
        current.map_or(self.entry.weight, |(_, weight)| *weight)
    }
}

/// How the weights of the messages turn into tokens, in one request or now.
#[derive(Debug, Clone, Copy, Default)]
struct Measurement {
    tokens: Composition,
    scale: f64,
    /// The sum of the scales of the requests up to this one, from which any rent follows by a subtraction.
    scales_so_far: f64,
}

/// A message as of one request.
#[derive(Debug, Clone, Serialize)]
pub struct MessageView<'a> {
    #[serde(skip)]
    pub message: &'a Message,
    pub seq: u64,
    pub time: Millis,
    pub category: Category,
    /// The tool or producer. It is empty in the other categories.
    pub source: Name,
    pub form: Option<&'a str>,
    pub failed: bool,
    pub tokens: Tokens,
    pub estimate: Estimate,
    /// How many of the session's own requests have carried it, this one included.
    pub requests: u64,
    /// Its tokens in each of those requests, summed.
    pub rent: Tokens,
    /// The request before did not carry it.
    pub new: bool,
    pub replaces: Option<Removal>,
    /// Why it is gone, if it is by then.
    pub removed_by: Option<Removal>,
}

/// The messages of a session, in order of seq. A request of `None` stands for the context as it is now.
#[derive(Debug, Default)]
pub struct Transcript {
    messages: Vec<Message>,
    requests: Vec<Measurement>,
    now: Measurement,
    /// Whether `tokens` and `rent` are the agent's estimates.
    pub by_estimate: bool,
    /// The messages with a lower seq were copied from the parent of a fork.
    first_own_seq: u64,
    /// Each change of the system prompt: how many requests came before it, and the new prompt's seq.
    prompts: Vec<(u64, Option<u64>)>,
}

impl Transcript {
    pub(super) fn add(&mut self, fact: Fact) {
        match fact.kind {
            FactKind::SessionStarted => self.first_own_seq = self.messages.last().map_or(0, |last| last.seq + 1),
            FactKind::Request(request) => {
                let scales_so_far = self.scales_up_to(self.request_count()) + request.scale;
                self.requests.push(Measurement { tokens: request.tokens, scale: request.scale, scales_so_far });
            }
            FactKind::MessageMeasured { seq, weight } => {
                let requests_before = self.request_count();
                if let Some(index) = self.index_of(seq) {
                    self.messages[index].weights.push((requests_before, weight));
                }
            }
            FactKind::MessageEntered(entry) => {
                let requests_before = self.request_count();
                let weights = vec![(requests_before, entry.weight)];
                self.messages.push(Message {
                    seq: fact.seq,
                    time: fact.time,
                    entry,
                    requests_before,
                    successor: None,
                    weights,
                });
            }
            FactKind::MessageLeft { seq } => {
                let successor = self.messages.len().checked_sub(1);
                if let Some(index) = self.index_of(seq) {
                    self.messages[index].successor = successor;
                }
            }
            FactKind::PromptChanged { seq } => self.prompts.push((self.request_count(), seq)),
            _ => {}
        }
    }

    /// Takes the context as it is now, which no fact describes.
    pub fn set_present(&mut self, session: &Summary) {
        self.now = Measurement { tokens: session.tokens, scale: session.scale, scales_so_far: 0.0 };
    }

    fn request_count(&self) -> u64 {
        self.requests.len() as u64
    }

    fn measurement(&self, request: u64) -> &Measurement {
        request.checked_sub(1).and_then(|index| self.requests.get(index as usize)).unwrap_or(&self.now)
    }

    fn scales_up_to(&self, request: u64) -> f64 {
        if request == 0 { 0.0 } else { self.measurement(request).scales_so_far }
    }

    /// A message's tokens in each request that carried it, up to this one, summed.
    fn rent(&self, message: &Message, mut last_request: u64) -> Tokens {
        let mut rent = 0.0;
        for &(requests_before, weight) in message.weights.iter().rev() {
            if requests_before < last_request {
                rent += weight as f64 * (self.scales_up_to(last_request) - self.scales_up_to(requests_before));
                last_request = requests_before;
            }
        }
        rent.round() as Tokens
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    fn index_of(&self, seq: u64) -> Option<usize> {
        self.messages.binary_search_by_key(&seq, |message| message.seq).ok()
    }

    pub fn find(&self, seq: u64) -> Option<&Message> {
        Some(&self.messages[self.index_of(seq)?])
    }

    /// The message that replaced this one.
    pub fn successor(&self, message: &Message) -> Option<&Message> {
        Some(&self.messages[message.successor?])
    }

    /// The first request after this message entered. `None` for a message that a fork has copied.
    pub fn first_request(&self, message: &Message) -> Option<u64> {
        (message.seq >= self.first_own_seq).then_some(message.requests_before + 1)
    }

    /// The context as it is now is that of the next request.
    fn number(&self, request: Option<u64>) -> u64 {
        request.unwrap_or(self.request_count() + 1)
    }

    /// The last request before this message left, if it has left.
    fn last_request(&self, message: &Message) -> Option<u64> {
        self.successor(message).map(|successor| successor.requests_before)
    }

    /// Whether the message had entered by the time of this request.
    pub fn precedes(&self, message: &Message, request: Option<u64>) -> bool {
        message.requests_before < self.number(request)
    }

    pub fn view<'a>(&'a self, message: &'a Message, request: Option<u64>) -> MessageView<'a> {
        let number = self.number(request);
        let entry = &message.entry;
        let replaced_by = self.successor(message).filter(|successor| successor.requests_before < number);
        let last_request = replaced_by.map_or(number.min(self.request_count()), |successor| successor.requests_before);
        let requests = last_request.saturating_sub(message.requests_before);
        // A message that is gone has the size that it had last.
        let measured_at = replaced_by.map_or(number, |_| last_request.max(message.requests_before + 1));
        let (tokens, rent) = if self.by_estimate {
            (entry.estimate.0, entry.estimate.0 * requests)
        } else {
            let tokens = message.weight_at(measured_at) as f64 * self.measurement(measured_at).scale;
            (tokens.round() as Tokens, self.rent(message, last_request))
        };
        MessageView {
            message,
            seq: message.seq,
            time: message.time,
            category: entry.category,
            source: entry.source.clone(),
            form: entry.form.as_deref(),
            failed: entry.failed,
            tokens,
            estimate: entry.estimate,
            requests,
            rent,
            new: self.first_request(message) == Some(number),
            replaces: entry.replaces,
            removed_by: replaced_by.and_then(|successor| successor.entry.replaces),
        }
    }

    fn in_order(&self, request: Option<u64>, is_wanted: impl Fn(&Message) -> bool) -> Vec<MessageView<'_>> {
        let mut messages: Vec<_> = self.messages.iter().filter(|message| is_wanted(message)).collect();
        messages.sort_by_key(|message| message.entry.position);
        messages.into_iter().map(|message| self.view(message, request)).collect()
    }

    /// What the model saw at this request, in its order.
    pub fn visible(&self, request: Option<u64>) -> Vec<MessageView<'_>> {
        let number = self.number(request);
        let mut views = self.in_order(request, |message| {
            message.requests_before < number && self.last_request(message).is_none_or(|last| number <= last)
        });
        let prompt =
            self.prompts.iter().rfind(|(requests_before, _)| *requests_before < number).and_then(|(_, seq)| *seq);
        for view in &mut views {
            if view.category == Category::System && view.estimate > Estimate(0) && Some(view.seq) != prompt {
                view.category = Category::Injected;
                view.source = STALE_PROMPT;
            }
        }
        if !self.by_estimate {
            self.round_to_categories(&mut views, number);
        }
        views
    }

    /// Splits each category's tokens among its messages, so that rounding loses none.
    fn round_to_categories(&self, views: &mut [MessageView], request: u64) {
        let mut tokens = self.measurement(request).tokens;
        let mut weights = Composition::<u64>::default();
        for view in &*views {
            weights[view.category] += view.message.weight_at(request);
        }
        for view in views {
            let weight = view.message.weight_at(request);
            view.tokens = share(tokens[view.category], weight, weights[view.category]);
            tokens[view.category] -= view.tokens;
            weights[view.category] -= weight;
        }
    }

    /// What the request before this one carried, and this one does not.
    pub fn removed(&self, request: Option<u64>) -> Vec<MessageView<'_>> {
        let previous = self.number(request) - 1;
        self.in_order(request, |message| {
            message.requests_before < previous && self.last_request(message) == Some(previous)
        })
    }

    /// The messages that this one stands in for, through nested replacements, each with its depth from 0.
    pub fn originals<'a>(&'a self, message: &'a Message) -> Vec<(usize, &'a Message)> {
        let mut replaced_by = HashMap::<u64, Vec<&Message>>::default();
        for earlier in &self.messages {
            if let Some(successor) = self.successor(earlier) {
                replaced_by.entry(successor.seq).or_default().push(earlier);
            }
        }
        let mut found = Vec::new();
        let mut pending = vec![(0_usize, message)];
        while let Some((depth, next)) = pending.pop() {
            found.extend(depth.checked_sub(1).map(|depth| (depth, next)));
            let mut originals = replaced_by.remove(&next.seq).unwrap_or_default();
            originals.sort_by_key(|original| original.entry.position);
            pending.extend(originals.into_iter().rev().map(|original| (depth + 1, original)));
        }
        found
    }
}
