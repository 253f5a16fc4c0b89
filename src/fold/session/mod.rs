//! One session, folded event by event.

mod figures;

use super::cache::CacheWatch;
use super::compaction::Compactions;
use super::journal::Journal;
use super::occupancy::Occupancy;
use super::surface::Surface;
use super::turn::Turn;
use super::{
    BreakCause, BrokenSurface, Category, CompactionOutcome, ContextEvent, Cut, Fact, Purpose, Request, Switch,
    ToolCall, ToolOutcome, Trigger, Visible, What,
};
use crate::agent::dsh::{
    Body, Call, Event, Fingerprints, Graph, Header, Message, Millis, Name, Reply, RequestHeader, Role, Seed, SurfaceOp,
    TodoCounts,
};

/// Everything that is remembered of a session: a few numbers, and a few more for each visible message.
#[derive(Debug)]
pub struct Session {
    header: Header,
    journal: Journal,
    surface: Surface,
    turn: Turn,
    occupancy: Occupancy,
    cache: CacheWatch,
    compactions: Compactions,
    request_header: Option<RequestHeader>,
    window: Option<u64>,
    /// The fingerprint of the system message that opens the surface.
    first_prompt: u64,
    /// The cut that the previous event announced, which the next replacement carries out.
    announced: Option<ContextEvent>,
    events_since_request: [Option<u64>; 5],
    switch_since_request: Option<Switch>,
    last_sample_time: Millis,
    latest_time: Millis,
    cuts: u64,
    compacted: bool,
    todos: Option<TodoCounts>,
    graph: Option<Box<Graph>>,
}

impl Session {
    pub fn new(header: Header) -> Self {
        Self {
            journal: Journal::new(&header),
            surface: Surface::default(),
            turn: Turn::default(),
            occupancy: Occupancy::default(),
            cache: CacheWatch::default(),
            compactions: Compactions::default(),
            request_header: None,
            window: None,
            first_prompt: 0,
            announced: None,
            events_since_request: [None; 5],
            switch_since_request: None,
            last_sample_time: -1,
            latest_time: header.created_at,
            cuts: 0,
            compacted: false,
            todos: None,
            graph: None,
            header,
        }
    }

    /// Takes the next event.
    pub fn apply(&mut self, Event { seq, time, body }: Event) -> Result<(), BrokenSurface> {
        let (journal, announced) = (&mut self.journal, self.announced.take());
        (journal.at.seq, journal.at.time) = (seq, time);
        self.latest_time = self.latest_time.max(time);
        match body {
            Body::TurnStart { turn } => {
                self.compactions.end_automatic(journal);
                self.turn.start(turn, journal);
            }
            Body::TurnEnd { reason, code } => {
                self.compactions.end_automatic(journal);
                self.turn.end(reason, code, journal);
            }
            Body::StepStart(step) => self.turn.start_step(step, self.surface.composition().total(), journal),
            Body::StepEnd => self.turn.end_step(journal),
            Body::RequestHeader(header) => self.change_header(header),
            Body::Window(window) => self.window = window,
            Body::Message(message, op) => self.add_message(message, op, announced)?,
            Body::Attempt(step, call) => {
                self.turn.attempt(step, &call);
                self.spend(&call);
                if let Some(code) = call.failure {
                    self.journal.record(What::FailedAttempt { code });
                }
            }
            Body::Retry { code } => journal.record(What::Retry { code }),
            Body::ToolCall { call_id, tool } => self.turn.call_tool(call_id, tool, time),
            Body::NestedToolCall { call_id, tool, failed } => {
                let outcome = if failed { ToolOutcome::Error } else { ToolOutcome::Ok };
                let call = ToolCall {
                    tool,
                    call_id,
                    number: None,
                    launched: Vec::new(),
                    outcome,
                    started: None,
                    result_tokens: None,
                };
                journal.record(What::ToolCall(call));
            }
            Body::CompactionStart { manual } => {
                let automatic = if self.turn.overflowed() { Trigger::Overflow } else { Trigger::Threshold };
                self.compactions.start(if manual { Trigger::Manual } else { automatic }, journal);
            }
            Body::Summary { route, usage, preparation } => {
                self.announced = Some(ContextEvent::Compaction);
                self.compactions.summarise(route, usage, preparation, journal);
            }
            Body::CompactionEnd { failed: true } => self.compactions.end(CompactionOutcome::Failed, journal),
            Body::CompactionEnd { failed: false } => self.compactions.end(CompactionOutcome::Completed, journal),
            Body::Prune => {
                self.announced = Some(ContextEvent::Prune);
                journal.record(What::Pruned);
            }
            Body::ImageOffload => self.cache.suspect(BreakCause::ImageOffload),
            Body::ForkCut => {
                journal.start_own(self.header.seed != Seed::Marked);
                self.compactions.disown();
                (self.events_since_request, self.switch_since_request) = ([None; 5], None);
            }
            Body::SubagentLaunched { child } => {
                self.turn.launch(&child);
                journal.record(What::SubagentLaunched { child });
            }
            Body::Todos(todos) => self.todos = Some(todos),
            Body::Rewrite { mode } => journal.record(What::Rewrite { mode }),
            Body::Preparation { id, stage } => self.compactions.prepare(id, stage, journal),
            Body::Graph(next) => {
                if self.graph.as_ref().is_none_or(|graph| graph.id == next.id && graph.revision < next.revision) {
                    self.graph = Some(next);
                }
            }
            Body::Other => {}
        }
        self.journal.note_own_time();
        Ok(())
    }

    /// Concludes what is still open, for a log that is not expected to go on. Fold it anew if it does.
    pub fn settle(&mut self) {
        self.compactions.end(CompactionOutcome::Interrupted, &mut self.journal);
        self.journal.end_doubt();
    }

    /// How many facts [`Self::take_facts`] would give.
    pub fn facts_ready(&self) -> usize {
        self.journal.ready()
    }

    /// The facts since the last call. A fork's are withheld until it is certain where its copy ends.
    pub fn take_facts(&mut self) -> Vec<Fact> {
        self.journal.take()
    }

    fn change_header(&mut self, next: RequestHeader) {
        self.journal.at.route = next.route.clone();
        let now = next.fingerprints;
        let Some(previous) = self.request_header.replace(next) else { return };
        if previous.fingerprints != now {
            self.occupancy.skip_growth();
        }
        if previous.fingerprints.system != now.system {
            self.cache.suspect(BreakCause::System);
        }
        if previous.fingerprints.tools != now.tools {
            self.cache.suspect(BreakCause::Tools);
        }
        if previous.route != self.journal.at.route {
            self.cache.suspect(BreakCause::ModelSwitch);
            let unanswered = self.switch_since_request.take().map(|last| Box::new(Switch { unanswered: None, ..last }));
            let switch =
                Switch { from: previous.route, from_window: self.window, at: self.journal.at.time, unanswered };
            self.journal.record(What::Switch(switch.clone()));
            self.switch_since_request = Some(switch);
        }
    }

    fn add_message(
        &mut self,
        Message { tokens, role }: Message,
        op: SurfaceOp,
        announced: Option<ContextEvent>,
    ) -> Result<(), BrokenSurface> {
        let (category, source) = match &role {
            Role::System { .. } => (Category::System, Name::default()),
            Role::User => (Category::User, Name::default()),
            Role::Injected(from) => (Category::Injected, from.producer.clone()),
            Role::Assistant(reply) => {
                self.answer_request(reply, tokens);
                (Category::Assistant, Name::default())
            }
            Role::Tool { call_id, failed, code } => match op {
                SurfaceOp::Append => {
                    (Category::ToolResults, self.answer_tool(call_id, *failed, code.as_deref(), tokens))
                }
                SurfaceOp::Replace { start, .. } => {
                    (Category::ToolResults, self.surface.source_of(start).unwrap_or_default())
                }
            },
        };
        let seq = self.journal.at.seq;
        let removed = self.surface.place(Visible { seq, category, source: &source, tokens }, op)?;

        let replaces = op != SurfaceOp::Append;
        if !(replaces && category == Category::System) {
            self.occupancy.shift(tokens, removed);
        }
        match (role, announced.filter(|_| replaces)) {
            (Role::System { fingerprint }, _) => {
                // A prompt that is appended leaves the cached prefix whole; one that opens the context does not.
                if self.surface.starts_with(seq)
                    && std::mem::replace(&mut self.first_prompt, fingerprint) != fingerprint
                {
                    self.cache.suspect(BreakCause::System);
                }
            }
            (_, Some(by)) => self.cut(Cut { by, removed, added: tokens }),
            (Role::Injected(from), None) => {
                if replaces {
                    self.cache.suspect(BreakCause::Rewrite);
                }
                *self.events_since_request[ContextEvent::Injection as usize].get_or_insert(0) += tokens;
                self.journal.record(What::Injection { from, tokens });
            }
            (_, None) if replaces => self.cut(Cut { by: ContextEvent::Rewrite, removed, added: tokens }),
            (_, None) => {}
        }
        Ok(())
    }

    fn cut(&mut self, cut: Cut) {
        self.cuts += 1;
        self.occupancy.skip_growth();
        self.cache.suspect(match cut.by {
            ContextEvent::Compaction => BreakCause::Compaction,
            ContextEvent::Prune => BreakCause::Prune,
            _ => BreakCause::Rewrite,
        });
        if cut.by == ContextEvent::Compaction {
            self.compacted = true;
            self.compactions.reclaim(cut.reclaimed());
        }
        *self.events_since_request[cut.by as usize].get_or_insert(0) += cut.reclaimed();
        self.journal.record(What::Cut(cut));
    }

    fn spend(&mut self, call: &Call) {
        let Some(usage) = call.usage else { return };
        self.occupancy.sample(&usage);
        self.journal.record_with(What::Spend { purpose: Purpose::Request, usage }, |fact| {
            fact.first_sign = call.usage_reported.unwrap_or(fact.time);
        });
    }

    fn answer_request(&mut self, reply: &Reply, reply_tokens: u64) {
        let (context, time, usage) = (self.context(), self.journal.at.time, reply.call.usage);
        let (surface, fingerprints) = (self.surface.composition().total(), self.fingerprints());
        let step = self.turn.reply(reply);
        let (started, first_token) = (step.map(|step| step.started), step.and_then(|step| step.first_token));

        let recounted = step.filter(|_| self.header.trigger_recounts_step_input());
        let anchored_surface = recounted.map_or(surface, |step| step.surface_before);
        self.occupancy.anchor(
            usage.as_ref(),
            context.total() - surface + anchored_surface + reply_tokens,
            fingerprints,
        );

        let cache_break = usage.and_then(|usage| self.cache.judge(&usage, started.unwrap_or(time), time));
        let (mut events, switch) = (std::mem::take(&mut self.events_since_request), self.switch_since_request.take());
        if switch.is_some() {
            events[ContextEvent::ModelSwitch as usize] = Some(cache_break.map_or(0, |lost| lost.lost_tokens));
        }
        self.last_sample_time = time.max(self.last_sample_time + 1);
        let request = Request {
            step: reply.step,
            sample_time: self.last_sample_time,
            context,
            window: self.window,
            usage,
            started,
            first_token,
            interrupted: reply.interrupted,
            finish: reply.call.finish.clone(),
            served_by: reply.served_by.clone(),
            compacted: self.compacted,
            events,
            switch,
            cache_break,
            rent: self.surface.rent(),
            tools: self.request_header.as_ref().map(|header| header.tools.clone()).unwrap_or_default(),
        };
        self.journal.record(What::Request(Box::new(request)));
        match usage {
            Some(_) => self.spend(&reply.call),
            None => self.journal.record(What::UsageMissing(Purpose::Request)),
        }
    }

    /// Records a tool's result and returns the tool's name, which only its call has.
    fn answer_tool(&mut self, call_id: &Name, failed: bool, code: Option<&str>, tokens: u64) -> Name {
        let open = self.turn.answer_tool(call_id);
        let (number, started) = open.as_ref().map(|call| (call.number, call.started)).unzip();
        let (tool, launched) = open.map_or((Name::const_new("unknown"), Vec::new()), |call| (call.tool, call.launched));
        let outcome = match code {
            Some("TOOL_OUTCOME_UNKNOWN" | "TOOL_NOT_STARTED") => ToolOutcome::Interrupted,
            _ if failed => ToolOutcome::Error,
            _ => ToolOutcome::Ok,
        };
        let call = ToolCall {
            tool: tool.clone(),
            call_id: call_id.clone(),
            number,
            launched,
            outcome,
            started,
            result_tokens: Some(tokens),
        };
        self.journal.record(What::ToolCall(call));
        tool
    }

    fn fingerprints(&self) -> Fingerprints {
        self.request_header.as_ref().map(|header| header.fingerprints).unwrap_or_default()
    }
}
