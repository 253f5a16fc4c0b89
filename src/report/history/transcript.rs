//! Every message that was ever in the context, with when it came and went, so that any request's view is a filter.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::agent::dsh::{Body, Event, Millis, Name, Role, SurfaceOp};
use crate::fold::{Category, STALE_PROMPT, vocabulary};

/// Where the formats that keep the system prompt in the request's header have it: before every message.
const HEADER_PLACE: u64 = 0;

vocabulary! {
    /// Why a message took the place of others.
    Removal {
        Compaction = "compaction",
        Prune = "prune",
        Rewrite = "rewrite",
        /// A newer system prompt or injection.
        Update = "update",
    }
}

/// A message, without its text.
#[derive(Debug, Clone, Serialize)]
pub struct Message {
    pub seq: u64,
    pub time: Millis,
    pub tokens: u64,
    /// A tool result that reports an error.
    pub failed: bool,
    /// The form that its producer gave it, such as `snapshot`.
    pub form: Option<Name>,
    /// Set if it stands in for other messages.
    pub replaces: Option<Removal>,
    /// Where the log has it, from 1.
    #[serde(skip)]
    pub line: u64,
    #[serde(skip)]
    category: Category,
    #[serde(skip)]
    source: Name,
    #[serde(skip)]
    place: u64,
    /// How many replies there were when it came.
    #[serde(skip)]
    since: u64,
    /// The index of the message that replaced it.
    #[serde(skip)]
    successor: Option<usize>,
}

impl Message {
    /// A system message that is appended.
    fn new(seq: u64, time: Millis, line: u64, tokens: u64, since: u64) -> Self {
        let (category, source, place) = (Category::System, Name::default(), seq + 1);
        let (failed, form, replaces, successor) = Default::default();
        Self { seq, time, tokens, failed, form, replaces, line, category, source, place, since, successor }
    }
}

/// A message as of one request.
#[derive(Debug, Clone, Serialize)]
pub struct Shown<'a> {
    #[serde(flatten)]
    pub message: &'a Message,
    pub category: Category,
    /// The tool or producer; empty for the other categories.
    pub source: &'a str,
    /// How many requests have carried it, this one included.
    pub requests: u64,
    /// Its tokens, times those requests.
    pub rent: u64,
    /// The request before did not carry it.
    pub new: bool,
    /// Why it is gone, if it is by then.
    pub removed_by: Option<Removal>,
}

/// The messages of a session, in order of seq. A request of `None` stands for the context as it is now.
#[derive(Debug, Default)]
pub struct Transcript {
    messages: Vec<Message>,
    /// The index of each visible message, by place.
    visible: BTreeMap<u64, usize>,
    replies: u64,
    inherited: u64,
    tools: HashMap<Name, Name>,
    /// The cut that the previous event announced.
    announced: Option<Removal>,
    header_prompt: Option<u64>,
}

impl Transcript {
    /// Takes an event that the fold has accepted.
    pub(super) fn note(&mut self, Event { seq, time, body }: Event, line: u64) {
        let announced = self.announced.take();
        match body {
            Body::Message(message, op) => {
                self.replies += u64::from(matches!(message.role, Role::Assistant(_)));
                self.add(Message::new(seq, time, line, message.tokens, self.replies), message.role, op, announced);
            }
            Body::ToolCall { call_id, tool } => drop(self.tools.insert(call_id, tool)),
            Body::Summary { .. } => self.announced = Some(Removal::Compaction),
            Body::Prune => self.announced = Some(Removal::Prune),
            Body::ForkCut => self.inherited = self.replies,
            Body::RequestHeader(header) => {
                let prompt = (header.system_tokens > 0).then_some(header.fingerprints.system);
                let previous = std::mem::replace(&mut self.header_prompt, prompt);
                if previous != prompt {
                    let mut message = Message::new(seq, time, line, header.system_tokens, self.replies);
                    message.replaces = self.visible.contains_key(&HEADER_PLACE).then_some(Removal::Update);
                    self.place(Message { place: HEADER_PLACE, ..message }, HEADER_PLACE);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, plain: Message, role: Role, op: SurfaceOp, announced: Option<Removal>) {
        let replaced = match op {
            SurfaceOp::Append => None,
            SurfaceOp::Replace { start, end } => self.find(start).zip(self.find(end)),
        };
        let mut message = match role {
            Role::System { .. } => plain,
            Role::User => Message { category: Category::User, ..plain },
            Role::Assistant(_) => Message { category: Category::Assistant, ..plain },
            Role::Injected(from) => {
                Message { category: Category::Injected, source: from.producer, form: from.form, ..plain }
            }
            Role::Tool { call_id, failed, .. } => {
                let tool = replaced.map(|(first, _)| &first.source).or_else(|| self.tools.get(&call_id));
                Message {
                    category: Category::ToolResults,
                    source: tool.cloned().unwrap_or("unknown".into()),
                    failed,
                    ..plain
                }
            }
        };
        let mut last_place = message.place;
        if let Some((first, last)) = replaced {
            (message.place, last_place) = (first.place, last.place);
            message.replaces = Some(match (message.category, announced) {
                (Category::System, _) | (Category::Injected, None) => Removal::Update,
                (_, announced) => announced.unwrap_or(Removal::Rewrite),
            });
        }
        self.place(message, last_place);
    }

    fn place(&mut self, message: Message, last_place: u64) {
        let index = self.messages.len();
        for (_, replaced) in self.visible.extract_if(message.place..=last_place, |_, _| true) {
            self.messages[replaced].successor = Some(index);
        }
        self.visible.insert(message.place, index);
        self.messages.push(message);
    }

    pub(super) fn replies(&self) -> u64 {
        self.replies
    }

    /// How many of the replies were copied from the parent of a fork.
    pub(super) fn inherited(&self) -> u64 {
        self.inherited
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn find(&self, seq: u64) -> Option<&Message> {
        self.messages.binary_search_by_key(&seq, |message| message.seq).ok().map(|index| &self.messages[index])
    }

    /// The message that replaced this one.
    pub fn successor(&self, message: &Message) -> Option<&Message> {
        Some(&self.messages[message.successor?])
    }

    /// The first request after this message came. `None` if that was a request of the fork's parent.
    pub fn first_request(&self, message: &Message) -> Option<u64> {
        Some(message.since.checked_sub(self.inherited)? + 1)
    }

    /// The number, among all replies, of the one that answers this request.
    fn reply_to(&self, request: Option<u64>) -> u64 {
        request.map_or(self.replies + 1, |request| self.inherited + request)
    }

    /// The last reply whose request carried this message, if it is gone.
    fn until(&self, message: &Message) -> Option<u64> {
        self.successor(message).map(|successor| successor.since)
    }

    /// Whether the message had come by the time of this request.
    pub fn precedes(&self, message: &Message, request: Option<u64>) -> bool {
        message.since < self.reply_to(request)
    }

    pub fn show<'a>(&'a self, message: &'a Message, request: Option<u64>) -> Shown<'a> {
        let reply = self.reply_to(request);
        let removal = self.successor(message).filter(|successor| successor.since < reply);
        let requests = removal.map_or(reply.min(self.replies), |by| by.since).saturating_sub(message.since);
        Shown {
            message,
            category: message.category,
            source: &message.source,
            requests,
            rent: message.tokens * requests,
            new: message.since + 1 == reply,
            removed_by: removal.and_then(|successor| successor.replaces),
        }
    }

    fn in_order(&self, request: Option<u64>, wanted: impl Fn(&Message) -> bool) -> Vec<Shown<'_>> {
        let mut messages: Vec<_> = self.messages.iter().filter(|message| wanted(message)).collect();
        messages.sort_by_key(|message| message.place);
        messages.into_iter().map(|message| self.show(message, request)).collect()
    }

    /// What the model saw at this request, in its order.
    pub fn visible(&self, request: Option<u64>) -> Vec<Shown<'_>> {
        let reply = self.reply_to(request);
        let mut shown = self
            .in_order(request, |message| message.since < reply && self.until(message).is_none_or(|last| reply <= last));
        let prompts = shown.iter_mut().filter(|shown| shown.category == Category::System && shown.message.tokens > 0);
        for stale in prompts.rev().skip(1) {
            (stale.category, stale.source) = (Category::Injected, STALE_PROMPT);
        }
        shown
    }

    /// What the request before this one carried, and this one does not.
    pub fn removed(&self, request: Option<u64>) -> Vec<Shown<'_>> {
        let previous = self.reply_to(request) - 1;
        self.in_order(request, |message| message.since < previous && self.until(message) == Some(previous))
    }

    /// What a message stands in for, through nested replacements, each with its depth from 0.
    pub fn behind<'a>(&'a self, message: &'a Message) -> Vec<(usize, &'a Message)> {
        let mut replaced_by = HashMap::<u64, Vec<&Message>>::default();
        for earlier in &self.messages {
            if let Some(successor) = self.successor(earlier) {
                replaced_by.entry(successor.seq).or_default().push(earlier);
            }
        }
        let (mut found, mut pending) = (Vec::new(), vec![(0_usize, message)]);
        while let Some((depth, next)) = pending.pop() {
            found.extend(depth.checked_sub(1).map(|depth| (depth, next)));
            let mut originals = replaced_by.remove(&next.seq).unwrap_or_default();
            originals.sort_by_key(|original| original.place);
            pending.extend(originals.into_iter().rev().map(|original| (depth + 1, original)));
        }
        found
    }
}
