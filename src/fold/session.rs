//! The fold of one session: it passes each event to the window and to those who observe it.

use std::sync::Arc;

use super::buffer::{Detail, FactBuffer};
use super::cache::{CacheObserver, Prompt};
use super::compaction::Compactions;
use super::context::{Context, Measurement};
use super::meter::Arrival;
use super::pressure::Pressure;
use super::turn::Turn;
use super::window::Span;
use crate::model::{
    BreakCause, CacheBreak, Category, CompactionOutcome, ContextEvent, ContextEvents, Cut, Event, EventKind, Fact,
    FactKind, Graph, Header, MINUTE, Message, MessageSource, Millis, ModelCall, ModelSwitch, Name, Placement,
    PromptFingerprints, Purpose, Removal, Reply, Request, RequestHeader, Role, Size, SkipCause, Status, TodoCounts,
    Tokens, ToolCall, ToolOutcome, Trigger, WindowEntry, elapsed,
};

/// Everything that is remembered of a session: a few numbers, and a few more for each visible message.
#[derive(Debug)]
pub struct Fold {
    header: Arc<Header>,
    facts: FactBuffer,
    context: Context,
    turn: Turn,
    pressure: Pressure,
    cache: CacheObserver,
    compactions: Compactions,
    request_header: Option<RequestHeader>,
    window_size: Option<u64>,
    /// The fingerprint of the system message that opens the window.
    opening_prompt: u64,
    events_since_request: ContextEvents,
    switch_since_request: Option<ModelSwitch>,
    /// The part of the provider's last count that belongs to no category.
    gap: Option<Tokens>,
    last_sample_time: Millis,
    last_activity: Millis,
    cuts: u64,
    is_compacted: bool,
    has_lost_events: bool,
    todos: Option<TodoCounts>,
    graph: Option<Box<Graph>>,
}

impl Fold {
    pub fn new(header: Header, detail: Detail) -> Self {
        Self {
            facts: FactBuffer::new(&header, detail),
            context: Context::default(),
            turn: Turn::default(),
            pressure: Pressure::default(),
            cache: CacheObserver::default(),
            compactions: Compactions::default(),
            request_header: None,
            window_size: None,
            opening_prompt: 0,
            events_since_request: ContextEvents::default(),
            switch_since_request: None,
            gap: None,
            last_sample_time: -1,
            last_activity: header.key.created_at,
            cuts: 0,
            is_compacted: false,
            has_lost_events: false,
            todos: None,
            graph: None,
            header: Arc::new(header),
        }
    }

    /// Takes the next event.
    pub fn apply(&mut self, Event { seq, line, time, kind }: Event) {
        let facts = &mut self.facts;
        facts.position.seq = seq;
        facts.position.time = time;
        self.last_activity = self.last_activity.max(time);
        match kind {
            EventKind::TurnStarted { turn } => {
                self.compactions.end_automatic(facts);
                self.turn.start(turn, facts);
            }
            EventKind::TurnEnded { outcome, reason, code } => {
                self.compactions.end_automatic(facts);
                self.turn.end(outcome, reason, code, facts);
            }
            EventKind::StepStarted(step) => {
                self.turn.start_step(step, self.context.window.estimate_of_messages(), facts)
            }
            EventKind::StepEnded => self.turn.end_step(facts),
            EventKind::RequestHeader(header) => self.change_header(header, line),
            EventKind::WindowSize(size) => self.window_size = size,
            EventKind::Message(message, placement) => self.add_message(message, placement, line),
            EventKind::Attempt(step, call) => {
                self.turn.note_attempt(step, &call);
                self.record_usage(&call);
                if let Some(failure) = call.failure {
                    self.facts.record(FactKind::FailedAttempt { code: failure.code });
                }
            }
            EventKind::Retry { code } => facts.record(FactKind::Retry { code }),
            EventKind::ToolCall { call_id, tool, delegates } => {
                self.turn.start_tool_call(call_id, tool, delegates, time)
            }
            EventKind::NestedToolCall { call_id, tool, outcome } => {
                facts.record(FactKind::ToolCall(ToolCall::without_start(tool, call_id, outcome)))
            }
            EventKind::CompactionStarted { is_manual } => {
                let automatic = if self.turn.has_overflowed() { Trigger::Overflow } else { Trigger::Threshold };
                self.compactions.start(if is_manual { Trigger::Manual } else { automatic }, facts);
            }
            EventKind::Summary { route, usage, preparation } => {
                self.compactions.summarise(route, usage, preparation, facts);
            }
            EventKind::CompactionEnded { failed: true } => self.compactions.end(CompactionOutcome::Failed, facts),
            EventKind::CompactionEnded { failed: false } => self.compactions.end(CompactionOutcome::Completed, facts),
            EventKind::Resumed => self.compactions.end(CompactionOutcome::Interrupted, facts),
            EventKind::Prune => facts.record(FactKind::Prune),
            EventKind::ImageOffload => self.cache.note_change(BreakCause::ImageOffload),
            EventKind::CopyEnded { is_certain } => {
                facts.end_copy(is_certain);
                self.compactions.forget_open();
                self.context.forget_new_messages();
                self.events_since_request = ContextEvents::default();
                self.switch_since_request = None;
            }
            EventKind::SubagentSpawned { child } => self.turn.note_subagent(child),
            EventKind::Todos(todos) => self.todos = Some(todos),
            EventKind::Edit { mode } => facts.record(FactKind::Edit { mode }),
            EventKind::Preparation { id, stage } => self.compactions.prepare(id, stage, facts),
            EventKind::Graph(next) => {
                if self.graph.as_ref().is_none_or(|graph| graph.id == next.id && graph.revision < next.revision) {
                    self.graph = Some(next);
                }
            }
            EventKind::Skipped { cause } => self.skip(cause, line),
            EventKind::Other => {}
        }
        self.facts.review_owner();
    }

    /// Says that no more events will come. A fork that has made no event of its own then releases its facts.
    pub fn finish(&mut self) {
        self.facts.release();
    }

    /// Whether [`Self::finish`] would release any facts.
    pub fn is_withholding(&self) -> bool {
        self.facts.is_withholding()
    }

    /// How many facts [`Self::take_facts`] would give.
    pub fn facts_ready(&self) -> usize {
        self.facts.ready()
    }

    /// The facts since the last call. A fork's are withheld until it is certain where its copy ends.
    pub fn take_facts(&mut self) -> Vec<Fact> {
        self.facts.take()
    }

    pub fn header(&self) -> &Arc<Header> {
        &self.header
    }

    pub fn last_activity(&self) -> Millis {
        self.last_activity
    }

    pub fn status(&self) -> Status {
        let request_header = self.request_header.as_ref();
        let estimate = self.context.window.estimate();
        let tokens = self.context.tokens();
        Status {
            last_activity: self.last_activity,
            turn_open: self.turn.is_open(),
            compaction_open: self.compactions.is_open(),
            route: request_header.map(|header| header.route.clone()),
            window: self.window_size,
            max_output: request_header.and_then(|header| header.max_output),
            tools: request_header.map(|header| header.tools.clone()).unwrap_or_default(),
            estimate,
            tokens,
            scale: self.context.scale_for(tokens.total()),
            gap: self.gap,
            messages: self.context.window.message_count() as u64,
            cuts: self.cuts,
            pressure: self.pressure.last_prompt(),
            projected: self.pressure.projected(),
            trigger_measure: self.pressure.trigger_measure(estimate.total(), self.fingerprints()),
            growth_per_request: self.pressure.growth_per_request(),
            todos: self.todos,
            graph: self.graph.clone(),
        }
    }

    fn fingerprints(&self) -> PromptFingerprints {
        self.request_header.as_ref().map(|header| header.fingerprints).unwrap_or_default()
    }

    fn change_header(&mut self, next: RequestHeader, line: u64) {
        let before = self.fingerprints();
        let after = next.fingerprints;
        let had_prompt = self.request_header.as_ref().is_some_and(|header| header.system.is_some());
        if before.system != after.system && (had_prompt || next.system.is_some()) {
            let replaces = had_prompt.then_some(Removal::Update);
            let entry = new_entry(Span::HEADER_PROMPT, line, Category::System, replaces);
            self.context.put(
                Span::HEADER_PROMPT,
                entry,
                next.system.unwrap_or_default(),
                Arrival::Other,
                &mut self.facts,
            );
        }
        if before.tools != after.tools {
            let entry = new_entry(Span::TOOLS, line, Category::ToolSchemas, None);
            self.context.put(Span::TOOLS, entry, next.tools_size, Arrival::Other, &mut self.facts);
        }

        self.facts.position.route = next.route.clone();
        let Some(previous) = self.request_header.replace(next) else { return };
        if before != after {
            self.pressure.skip_growth();
        }
        if previous.route != self.facts.position.route {
            self.context.meter.note_switch();
            let earlier = self.switch_since_request.take();
            let switch = ModelSwitch {
                from: previous.route,
                from_window: self.window_size,
                time: self.facts.position.time,
                unanswered: earlier.map(|earlier| Box::new(ModelSwitch { unanswered: None, ..earlier })),
            };
            self.facts.record(FactKind::ModelSwitch(switch.clone()));
            self.switch_since_request = Some(switch);
        }
    }

    fn skip(&mut self, cause: SkipCause, line: u64) {
        self.facts.record(FactKind::Skipped { cause, line });
        if cause.loses_events() {
            self.has_lost_events = true;
            self.cache.note_change(BreakCause::Unknown);
            self.turn.note_loss();
            self.compactions.note_loss();
        }
    }

    /// Where a message goes, and why it replaces others if it does.
    fn place(&mut self, role: &Role, placement: Placement, line: u64) -> (Span, Option<Removal>) {
        let appended = (Span::appended(self.facts.position.seq), None);
        let Placement::Replace { first, last, cause } = placement else { return appended };
        let found = self.context.window.span(first, last).or_else(|| {
            self.skip(SkipCause::InvalidReplacement, line);
            // The messages at its ends may be lost. Those between them must still leave the window.
            self.context.window.span_between(first, last).filter(|_| self.has_lost_events)
        });
        let Some(span) = found else { return appended };
        match (role, cause) {
            // Only a producer's own messages can be out of date. To replace any others is to rewrite the context.
            (Role::Injected(from), Removal::Update) if !self.context.window.holds_only(span, &from.producer) => {
                (span, Some(Removal::Rewrite))
            }
            _ => (span, Some(cause)),
        }
    }

    fn add_message(&mut self, message: Message, placement: Placement, line: u64) {
        let Message { size, role } = message;
        let seq = self.facts.position.seq;
        let (span, replaces) = self.place(&role, placement, line);
        let mut entry = new_entry(span, line, category(&role), replaces);
        let mut arrival = Arrival::Other;
        let mut tool_call = None;
        match &role {
            Role::System { .. } => {}
            Role::User => arrival = Arrival::Input,
            Role::Injected(from) => {
                arrival = Arrival::Input;
                entry.source = from.producer.clone();
                entry.form = from.form.clone();
            }
            // A plugin can put a reply into the context that no model was asked for.
            Role::Assistant(reply) if reply.call.usage.is_none() && !self.turn.awaits_reply() => {}
            Role::Assistant(reply) => {
                arrival = Arrival::Reply(reply.call.usage.map(|usage| usage.output));
                self.record_request(reply, size);
            }
            Role::Tool { call_id, outcome } => {
                entry.failed = *outcome != ToolOutcome::Ok;
                // A shortened result is no new call.
                tool_call =
                    replaces.is_none().then(|| self.turn.end_tool_call(call_id, *outcome, self.facts.position.time));
                let tool = tool_call.as_ref().map(|call| &call.tool).or(self.context.window.source_at(span.first));
                entry.source = tool.cloned().unwrap_or_default();
            }
        }
        if size.has_images {
            self.cache.note_image();
        }
        let exchange = self.context.put(span, entry, size, arrival, &mut self.facts);
        let tokens = exchange.added;
        if let Some(call) = tool_call {
            self.context.report_size(span, seq, MessageSource::Tool(call.tool.clone()), tokens);
            self.facts.record(FactKind::ToolCall(ToolCall { result_tokens: Some(tokens), ..call }));
        }

        // The agent leaves a rewritten system prompt out of its projection.
        if !(replaces.is_some() && matches!(role, Role::System { .. })) {
            self.pressure.note_change(size.estimate, exchange.removed_estimate);
        }
        let cut = |by| Cut { by, removed: exchange.removed, added: tokens };
        match (role, replaces) {
            (_, Some(Removal::Compaction)) => self.record_cut(cut(ContextEvent::Compaction), BreakCause::Compaction),
            (_, Some(Removal::Prune)) => self.record_cut(cut(ContextEvent::Prune), BreakCause::Prune),
            (_, Some(Removal::Rewrite)) => self.record_cut(cut(ContextEvent::Rewrite), BreakCause::Rewrite),
            (Role::System { fingerprint }, _) if self.context.window.starts_with(seq) => {
                self.opening_prompt = fingerprint
            }
            (role, replaces) => {
                // A message that is appended leaves the cached prefix whole. One that replaces another does not.
                if replaces.is_some() {
                    self.cache.note_change(BreakCause::Rewrite);
                }
                if let Role::Injected(from) = role {
                    self.context.report_size(span, seq, MessageSource::Producer(from.clone()), tokens);
                    self.facts.record(FactKind::Injection { from, tokens });
                }
            }
        }
    }

    fn record_cut(&mut self, cut: Cut, cause: BreakCause) {
        self.cuts += 1;
        self.pressure.skip_growth();
        self.cache.note_change(cause);
        if cut.by == ContextEvent::Compaction {
            self.is_compacted = true;
            self.compactions.reclaim(cut.reclaimed());
        }
        self.events_since_request.add(cut.by, cut.reclaimed());
        self.facts.record(FactKind::Cut(cut));
    }

    fn record_usage(&mut self, call: &ModelCall) {
        let Some(usage) = call.usage else { return };
        self.pressure.note_usage(&usage);
        self.facts.record_with(FactKind::Usage { purpose: Purpose::Request, usage }, |fact| {
            fact.began_at = call.usage_reported_at.unwrap_or(fact.time);
        });
    }

    /// Records the request that this reply answers. The reply is not in the window yet.
    fn record_request(&mut self, reply: &Reply, reply_size: Size) {
        let time = self.facts.position.time;
        let usage = reply.call.usage;
        let estimate = self.context.window.estimate();
        let step = self.turn.note_reply(reply);
        let started = step.map(|step| step.started);
        let first_token = step.and_then(|step| step.first_token);

        let mut covered = estimate.total() + reply_size.estimate;
        if let Some(step) = step.filter(|_| self.header.trigger_counts_input_twice) {
            covered = covered - self.context.window.estimate_of_messages() + step.messages_before;
        }
        self.pressure.note_reply(usage.as_ref(), covered, self.fingerprints());

        let measured = self.context.measure(usage.as_ref(), &mut self.facts);
        let cache_break = self.check_cache(reply, &measured, started.unwrap_or(time));
        let mut events = std::mem::take(&mut self.events_since_request);
        for message in measured.new_messages.iter().filter(|message| matches!(message.from, MessageSource::Producer(_)))
        {
            events.add(ContextEvent::Injection, message.tokens);
        }
        let switch = self.switch_since_request.take();
        if switch.is_some() {
            events.add(ContextEvent::ModelSwitch, cache_break.map_or(0, |lost| lost.lost_tokens));
        }
        // A request that is far behind the one before comes from a clock that was put right, and keeps its time.
        let is_crowded = (0..MINUTE).contains(&self.last_sample_time.saturating_sub(time));
        self.last_sample_time = if is_crowded { self.last_sample_time + 1 } else { time };
        let request_header = self.request_header.as_ref();
        let request = Request {
            step: reply.step,
            sample_time: self.last_sample_time,
            estimate,
            tokens: measured.tokens,
            scale: measured.scale,
            new_messages: measured.new_messages,
            window: self.window_size,
            max_output: request_header.and_then(|header| header.max_output),
            usage,
            started,
            latency: started.map(|started| elapsed(started, time)),
            time_to_first_token: started.zip(first_token).map(|(started, first)| elapsed(started, first)),
            decode_time: usage.and(first_token).map(|first| elapsed(first, time)),
            interrupted: reply.interrupted,
            finish_reason: reply.call.finish_reason.clone(),
            served_by: reply.served_by.clone(),
            compacted: self.is_compacted,
            events,
            switch,
            cache_break,
            rent: measured.rent,
            tools: request_header.map(|header| header.tools.clone()).unwrap_or_default(),
        };
        self.gap = request.gap().or(self.gap);
        self.facts.record(FactKind::Request(Box::new(request)));
        match usage {
            Some(_) => self.record_usage(&reply.call),
            None => self.facts.record(FactKind::UsageMissing),
        }
    }

    fn check_cache(&mut self, reply: &Reply, measured: &Measurement, sent_at: Millis) -> Option<CacheBreak> {
        if measured.reading.dropped_reasoning {
            self.cache.note_change(BreakCause::ReasoningDropped);
        }
        let fingerprints = self.fingerprints();
        let prompt = reply.call.usage.map(|usage| Prompt {
            route: self.facts.position.route.clone(),
            served_by: reply.served_by.clone(),
            system: (fingerprints.system, self.opening_prompt),
            tools: fingerprints.tools,
            effort: fingerprints.reasoning_effort,
            shared_start: measured.tokens[Category::System] + measured.tokens[Category::ToolSchemas],
            usage,
            sent_at,
        });
        self.cache.check(prompt, self.facts.position.time)
    }
}

fn category(role: &Role) -> Category {
    match role {
        Role::System { .. } => Category::System,
        Role::User => Category::User,
        Role::Injected(_) => Category::Injected,
        Role::Assistant(_) => Category::Assistant,
        Role::Tool { .. } => Category::ToolResults,
    }
}

fn new_entry(span: Span, line: u64, category: Category, replaces: Option<Removal>) -> WindowEntry {
    let position = span.first;
    WindowEntry {
        position,
        line,
        category,
        source: Name::default(),
        form: None,
        failed: false,
        estimate: Default::default(),
        weight: 0,
        replaces,
    }
}
