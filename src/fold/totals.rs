//! Sums over facts.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{BreakCause, Composition, Fact, Purpose, What};
use crate::agent::dsh::{Millis, Usage};
use crate::price::Prices;

/// What some facts add up to: those of a session, a day, a model. The field names are those of `scan --json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Totals {
    pub turns: u64,
    pub steps: u64,
    pub requests: u64,
    pub compactions: u64,
    pub prunes: u64,
    pub model_switches: u64,
    pub injections: u64,
    pub tool_calls: u64,
    pub reclaimed_tokens: u64,
    /// Each request's estimated context, summed.
    pub sent: Composition,
    /// By how much the provider's counts of those requests exceeded the estimates.
    pub sent_gap: i64,
    pub usage: Usage,
    pub summary_usage: Usage,
    pub preparation_usage: Usage,
    /// The cost of the calls that have a price; `None` if none has.
    pub cost_usd: Option<f64>,
    pub unpriced_tokens: u64,
    pub cache_breaks: BTreeMap<BreakCause, u64>,
    pub timing: Timing,
}

/// The sums that the harness calls `sessionStats`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Timing {
    pub llm_ms: u64,
    pub ttft_ms: u64,
    pub ttft_steps: u64,
    pub decode_ms: u64,
    pub decode_tokens: u64,
    pub tool_ms: u64,
}

impl Fact {
    /// The milliseconds from `start` until this fact. A clock that went back gives 0.
    pub fn since(&self, start: Millis) -> u64 {
        (self.time - start).max(0) as u64
    }
}

impl super::Request {
    pub fn time_to_first_token(&self) -> Option<u64> {
        Some((self.first_token? - self.started?).max(0) as u64)
    }
}

impl Totals {
    pub fn add(&mut self, fact: &Fact, prices: &Prices) {
        match &fact.what {
            What::TurnStarted => self.turns += 1,
            What::StepStarted => self.steps += 1,
            What::Summarised => self.compactions += 1,
            What::Pruned => self.prunes += 1,
            What::Switch(_) => self.model_switches += 1,
            What::Injection { .. } => self.injections += 1,
            What::Cut(cut) => self.reclaimed_tokens += cut.reclaimed(),
            What::ToolCall(call) => {
                self.tool_calls += 1;
                self.timing.tool_ms += call.started.map_or(0, |started| fact.since(started));
            }
            What::Request(request) => {
                self.requests += 1;
                self.sent += request.context;
                self.sent_gap += request.usage.map_or(0, |usage| request.context.gap_to(usage.prompt()));
                if let Some(cache_break) = request.cache_break {
                    *self.cache_breaks.entry(cache_break.cause).or_default() += 1;
                }
                self.timing.llm_ms += request.started.map_or(0, |started| fact.since(started));
                if let Some(wait) = request.time_to_first_token() {
                    self.timing.ttft_ms += wait;
                    self.timing.ttft_steps += 1;
                }
                if let Some((first_token, usage)) = request.first_token.zip(request.usage) {
                    self.timing.decode_ms += fact.since(first_token);
                    self.timing.decode_tokens += usage.output;
                }
            }
            What::Spend { purpose, usage } => {
                *match purpose {
                    Purpose::Request => &mut self.usage,
                    Purpose::Summary => &mut self.summary_usage,
                    Purpose::Preparation => &mut self.preparation_usage,
                } += *usage;
                match fact.cost(usage, prices) {
                    Some(cost) => *self.cost_usd.get_or_insert(0.0) += cost,
                    None => self.unpriced_tokens += usage.total(),
                }
            }
            _ => {}
        }
    }
}
