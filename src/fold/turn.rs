//! The open turn: its step, the step's attempts, and the tool calls that wait for results.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::buffer::FactBuffer;
use crate::model::{
    Estimate, FactKind, Millis, ModelCall, Name, Reply, StepId, StepOutcome, ToolCall, ToolOutcome, TurnEnd,
    TurnOutcome, UNKNOWN, Unanswered, elapsed,
};

#[derive(Debug, Default)]
pub struct Turn {
    started: Option<Millis>,
    step: Option<Step>,
    /// The start and end of a step without a reply. Only the turn's end will say why it had none.
    unanswered: Option<(Millis, Millis)>,
    /// Providers reuse call ids, so one id may have several calls waiting.
    open_calls: HashMap<Name, VecDeque<OpenCall>>,
    calls_made: u32,
    /// Events were lost since the latest step started, and the turn's end may be among them.
    may_have_ended: bool,
}

#[derive(Debug)]
struct OpenCall {
    tool: Name,
    started: Millis,
    number: u32,
    delegates: bool,
    spawned: Vec<Name>,
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    id: StepId,
    pub started: Millis,
    pub first_token: Option<Millis>,
    /// The estimate of the window's messages when the step started.
    pub messages_before: Estimate,
    overflowed: bool,
    outcome: Option<StepOutcome>,
}

impl Turn {
    pub fn is_open(&self) -> bool {
        self.started.is_some() && !self.may_have_ended
    }

    pub fn note_loss(&mut self) {
        self.may_have_ended = true;
    }

    /// Whether a step may be open that has no reply yet.
    pub fn awaits_reply(&self) -> bool {
        self.may_have_ended || self.step.is_some_and(|step| step.outcome.is_none())
    }

    pub fn start(&mut self, turn: u32, facts: &mut FactBuffer) {
        self.end_unanswered_step(StepOutcome::Interrupted, facts);
        *self = Self { started: Some(facts.position.time), ..Self::default() };
        facts.position.step = StepId { turn, step: 0 };
        facts.record(FactKind::TurnStarted);
    }

    pub fn end(&mut self, outcome: TurnOutcome, reason: Name, code: Option<Name>, facts: &mut FactBuffer) {
        let step_outcome = match outcome {
            TurnOutcome::Cancelled => StepOutcome::Cancelled,
            TurnOutcome::Crashed | TurnOutcome::Forked => StepOutcome::Interrupted,
            TurnOutcome::Finished | TurnOutcome::Failed => StepOutcome::Failed,
        };
        // The time of an end that was written afterwards means nothing.
        let has_true_end = step_outcome != StepOutcome::Interrupted;
        let duration = |start, end| has_true_end.then(|| elapsed(start, end));
        let error = code.unwrap_or_else(|| reason.clone());
        let unanswered = self.unanswered.map(|(started, ended)| Unanswered {
            started,
            duration: duration(started, ended),
            error: error.clone(),
        });
        let end = TurnEnd {
            reason,
            error: matches!(outcome, TurnOutcome::Failed | TurnOutcome::Crashed).then_some(error),
            started: self.started,
            duration: self.started.and_then(|started| duration(started, facts.position.time)),
            unanswered,
        };
        self.end_unanswered_step(step_outcome, facts);
        facts.record(FactKind::TurnEnded(Box::new(end)));
        *self = Self::default();
    }

    pub fn start_step(&mut self, id: StepId, messages_before: Estimate, facts: &mut FactBuffer) {
        self.end_unanswered_step(StepOutcome::Failed, facts);
        let started = facts.position.time;
        self.step = Some(Step { id, started, first_token: None, messages_before, overflowed: false, outcome: None });
        self.may_have_ended = false;
        facts.position.step = id;
        facts.record(FactKind::StepStarted);
    }

    pub fn end_step(&mut self, facts: &mut FactBuffer) {
        match self.step.take() {
            Some(Step { outcome: Some(outcome), .. }) => facts.record(FactKind::StepEnded(outcome)),
            Some(Step { started, .. }) => self.unanswered = Some((started, facts.position.time)),
            None => {}
        }
    }

    fn end_unanswered_step(&mut self, outcome: StepOutcome, facts: &mut FactBuffer) {
        if self.unanswered.take().is_some() {
            facts.record(FactKind::StepEnded(outcome));
        }
    }

    /// Notes a model call, and returns its step if that is the open one.
    pub fn note_attempt(&mut self, id: StepId, call: &ModelCall) -> Option<&mut Step> {
        let step = self.step.as_mut().filter(|step| step.id == id)?;
        step.first_token = step.first_token.or(call.first_token);
        step.overflowed = call.failure.as_ref().is_some_and(|failure| failure.is_overflow);
        Some(step)
    }

    /// Notes a reply, and returns its step if that is the open one.
    pub fn note_reply(&mut self, reply: &Reply) -> Option<Step> {
        let step = self.note_attempt(reply.step, &reply.call)?;
        step.outcome = Some(if reply.interrupted { StepOutcome::Cancelled } else { StepOutcome::Completed });
        Some(*step)
    }

    /// Whether the provider has just refused the context as too large.
    pub fn has_overflowed(&self) -> bool {
        self.step.is_some_and(|step| step.overflowed)
    }

    pub fn start_tool_call(&mut self, call_id: Name, tool: Name, delegates: bool, started: Millis) {
        self.calls_made += 1;
        let call = OpenCall { tool, started, number: self.calls_made, delegates, spawned: Vec::new() };
        self.open_calls.entry(call_id).or_default().push_back(call);
    }

    /// Assigns a new subagent to one of the open calls. Calls spawn theirs in the order in which they were made.
    pub fn note_subagent(&mut self, child: Name) {
        let open = self.open_calls.values_mut().flatten();
        if let Some(call) = open.min_by_key(|call| (!call.delegates, call.spawned.len(), call.number)) {
            call.spawned.push(child);
        }
    }

    /// Ends the oldest open call with this id. The result alone does not name its tool.
    pub fn end_tool_call(&mut self, call_id: &Name, outcome: ToolOutcome, time: Millis) -> ToolCall {
        let mut call = ToolCall::without_start(UNKNOWN, call_id.clone(), outcome);
        if let Some(open) = self.take_open_call(call_id) {
            call.tool = open.tool;
            call.number = Some(open.number);
            call.spawned = (open.delegates || !open.spawned.is_empty()).then_some(open.spawned);
            call.started = Some(open.started);
            call.duration = (outcome != ToolOutcome::Interrupted).then(|| elapsed(open.started, time));
        }
        call
    }

    fn take_open_call(&mut self, call_id: &Name) -> Option<OpenCall> {
        let waiting = self.open_calls.get_mut(call_id)?;
        let call = waiting.pop_front();
        if waiting.is_empty() {
            self.open_calls.remove(call_id);
        }
        call
    }
}
