//! Every message that was ever in the window, with when it entered and left. The view at any request is a filter.

use foldhash::HashMap;
use serde::Serialize;

use crate::model::{Category, Fact, FactKind, Millis, Name, Removal, STALE_PROMPT, Tokens, WindowEntry};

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
    /// How many of the session's own requests have carried it, this one included.
    pub requests: u64,
    /// Its tokens, times those requests.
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
    requests: u64,
    /// The messages with a lower seq were copied from the parent of a fork.
    first_own_seq: u64,
    /// Each change of the system prompt: how many requests came before it, and the new prompt's seq.
    prompts: Vec<(u64, Option<u64>)>,
}

impl Transcript {
    pub(super) fn add(&mut self, fact: Fact) {
        match fact.kind {
            FactKind::SessionStarted => self.first_own_seq = self.messages.last().map_or(0, |last| last.seq + 1),
            FactKind::Request(_) => self.requests += 1,
            FactKind::MessageEntered(entry) => {
                let requests_before = self.requests;
                self.messages.push(Message { seq: fact.seq, time: fact.time, entry, requests_before, successor: None });
            }
            FactKind::MessageLeft { seq } => {
                let successor = self.messages.len().checked_sub(1);
                if let Some(index) = self.index_of(seq) {
                    self.messages[index].successor = successor;
                }
            }
            FactKind::PromptChanged { seq } => self.prompts.push((self.requests, seq)),
            _ => {}
        }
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
        request.unwrap_or(self.requests + 1)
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
        let last_request = replaced_by.map_or(number.min(self.requests), |successor| successor.requests_before);
        let requests = last_request.saturating_sub(message.requests_before);
        MessageView {
            message,
            seq: message.seq,
            time: message.time,
            category: entry.category,
            source: entry.source.clone(),
            form: entry.form.as_deref(),
            failed: entry.failed,
            tokens: entry.tokens,
            requests,
            rent: entry.tokens * requests,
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
            if view.category == Category::System && view.tokens > 0 && Some(view.seq) != prompt {
                view.category = Category::Injected;
                view.source = STALE_PROMPT;
            }
        }
        views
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
