//! The open turn: its step, the step's attempts, and the tool calls that await results.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::journal::Journal;
use super::{StepOutcome, What, delegates};
use crate::agent::dsh::{Call, Millis, Name, Reply, StepId};

#[derive(Debug, Default)]
pub struct Turn {
    started: Option<Millis>,
    step: Option<Step>,
    /// The start and end of a step without a reply. Only the turn's end will say why.
    unanswered: Option<(Millis, Millis)>,
    /// Providers reuse call ids, so one id may have several calls waiting.
    calls: HashMap<Name, VecDeque<OpenCall>>,
    calls_made: u32,
}

#[derive(Debug)]
pub struct OpenCall {
    pub tool: Name,
    pub started: Millis,
    pub number: u32,
    pub launched: Vec<Name>,
}

#[derive(Debug)]
pub struct Step {
    id: StepId,
    pub started: Millis,
    pub first_token: Option<Millis>,
    /// The estimate of the surface when the step started.
    pub surface_before: u64,
    overflowed: bool,
    outcome: Option<StepOutcome>,
}

impl Turn {
    pub fn is_open(&self) -> bool {
        self.started.is_some()
    }

    pub fn start(&mut self, turn: u32, journal: &mut Journal) {
        self.settle_step(StepOutcome::Interrupted, journal);
        *self = Self { started: Some(journal.at.time), ..Self::default() };
        journal.at.step = StepId { turn, step: 0 };
        journal.record(What::TurnStarted);
    }

    pub fn end(&mut self, reason: Name, code: Option<Name>, journal: &mut Journal) {
        let outcome = match reason.as_str() {
            "aborted" => StepOutcome::Cancelled,
            "interrupted" | "forked" => StepOutcome::Interrupted,
            _ => StepOutcome::Failed,
        };
        let unanswered = self.unanswered;
        self.settle_step(outcome, journal);
        journal.record(What::TurnEnded { reason, code, started: std::mem::take(self).started, unanswered });
    }

    pub fn start_step(&mut self, id: StepId, surface_before: u64, journal: &mut Journal) {
        self.settle_step(StepOutcome::Failed, journal);
        let started = journal.at.time;
        self.step = Some(Step { id, started, first_token: None, surface_before, overflowed: false, outcome: None });
        journal.at.step = id;
        journal.record(What::StepStarted);
    }

    pub fn end_step(&mut self, journal: &mut Journal) {
        match self.step.take() {
            Some(Step { outcome: Some(outcome), .. }) => journal.record(What::StepEnded(outcome)),
            Some(Step { started, .. }) => self.unanswered = Some((started, journal.at.time)),
            None => {}
        }
    }

    fn settle_step(&mut self, outcome: StepOutcome, journal: &mut Journal) {
        if self.unanswered.take().is_some() {
            journal.record(What::StepEnded(outcome));
        }
    }

    /// Notes a model call, and returns its step if that is the open one.
    pub fn attempt(&mut self, id: StepId, call: &Call) -> Option<&mut Step> {
        let step = self.step.as_mut().filter(|step| step.id == id)?;
        step.first_token = step.first_token.or(call.first_token);
        step.overflowed = call.failure.as_deref() == Some("CONTEXT_WINDOW_EXCEEDED");
        Some(step)
    }

    pub fn reply(&mut self, reply: &Reply) -> Option<&Step> {
        let step = self.attempt(reply.step, &reply.call)?;
        step.outcome = Some(if reply.interrupted { StepOutcome::Cancelled } else { StepOutcome::Completed });
        Some(step)
    }

    /// Whether the provider has just refused the context as too large.
    pub fn overflowed(&self) -> bool {
        self.step.as_ref().is_some_and(|step| step.overflowed)
    }

    pub fn call_tool(&mut self, call_id: Name, tool: Name, time: Millis) {
        self.calls_made += 1;
        let call = OpenCall { tool, started: time, number: self.calls_made, launched: Vec::new() };
        self.calls.entry(call_id).or_default().push_back(call);
    }

    /// Puts a new subagent down to one of the open calls. Calls launch theirs in the order they were made.
    pub fn launch(&mut self, child: &Name) {
        let open = self.calls.values_mut().flatten();
        if let Some(call) = open.min_by_key(|call| (!delegates(&call.tool), call.launched.len(), call.number)) {
            call.launched.push(child.clone());
        }
    }

    /// The call that this result answers.
    pub fn answer_tool(&mut self, call_id: &Name) -> Option<OpenCall> {
        let waiting = self.calls.get_mut(call_id)?;
        let call = waiting.pop_front();
        if waiting.is_empty() {
            self.calls.remove(call_id);
        }
        call
    }
}
