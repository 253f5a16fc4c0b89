//! Sums over facts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::breaks::{BreakGroup, Breaks};
use crate::model::{BreakCause, Composition, Estimate, Fact, FactKind, Purpose, Request, Tokens, Usage};
use crate::price::{Cost, Prices};

/// What some facts add up to: those of a session, a day, a model. The fields are those of `scan --json`.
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
    pub reclaimed_tokens: Tokens,
    /// Each request's estimated context, summed.
    #[serde(rename = "sent")]
    pub sent_estimate: Composition<Estimate>,
    /// Each request's measured context, summed.
    #[serde(rename = "measured_sent")]
    pub sent: Composition,
    /// By how much the provider's counts of those requests exceeded the estimates.
    pub sent_gap: i64,
    /// The part of those counts that belongs to no category.
    #[serde(rename = "measured_sent_gap")]
    pub measured_gap: Tokens,
    pub usage: Usage,
    pub summary_usage: Usage,
    pub preparation_usage: Usage,
    #[serde(flatten)]
    pub cost: Cost,
    /// Tokens on routes without a price of their own, whether or not they have a list cost.
    pub unpriced_tokens: Tokens,
    /// Those of them that have no list cost either.
    pub uncosted_tokens: Tokens,
    pub cache_breaks: BTreeMap<BreakCause, u64>,
    #[serde(rename = "cache_breaks_by_route")]
    pub breaks: Breaks,
    pub timing: Timing,
}

/// Where the time went.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Timing {
    llm_ms: u64,
    ttft_ms: u64,
    ttft_steps: u64,
    decode_ms: u64,
    decode_tokens: Tokens,
    tool_ms: u64,
}

impl Totals {
    pub fn add(&mut self, fact: &Fact, prices: &Prices) {
        match &fact.kind {
            FactKind::TurnStarted => self.turns += 1,
            FactKind::StepStarted => self.steps += 1,
            FactKind::Summary => self.compactions += 1,
            FactKind::Prune => self.prunes += 1,
            FactKind::ModelSwitch(_) => self.model_switches += 1,
            FactKind::Injection { .. } => self.injections += 1,
            FactKind::Cut(cut) => self.reclaimed_tokens += cut.reclaimed(),
            FactKind::ToolCall(call) => {
                self.tool_calls += 1;
                self.timing.tool_ms += millis(call.duration);
            }
            FactKind::Request(request) => {
                self.add_request(request);
                if let Some(cache_break) = request.cache_break {
                    self.breaks.add(&BreakGroup::of_one(cache_break, &fact.route, prices.cost_of_break(fact, request)));
                }
            }
            FactKind::Usage { purpose, usage } => {
                match purpose {
                    Purpose::Request => self.usage += *usage,
                    Purpose::Summary => self.summary_usage += *usage,
                    Purpose::Preparation => self.preparation_usage += *usage,
                }
                self.add_cost(prices.cost(fact, usage), usage.total());
            }
            _ => {}
        }
    }

    fn add_cost(&mut self, cost: Cost, tokens: Tokens) {
        self.cost += cost;
        if cost.known.is_none() {
            self.unpriced_tokens += tokens;
        }
        if cost.total().is_none() {
            self.uncosted_tokens += tokens;
        }
    }

    fn add_request(&mut self, request: &Request) {
        self.requests += 1;
        self.sent_estimate += request.estimate;
        self.sent += request.tokens;
        self.sent_gap += request.estimate_gap().unwrap_or(0);
        self.measured_gap += request.gap().unwrap_or(0);
        if let Some(cache_break) = request.cache_break {
            *self.cache_breaks.entry(cache_break.cause).or_default() += 1;
        }
        self.timing.llm_ms += millis(request.latency);
        self.timing.ttft_ms += millis(request.time_to_first_token);
        self.timing.ttft_steps += u64::from(request.time_to_first_token.is_some());
        self.timing.decode_ms += millis(request.decode_time);
        self.timing.decode_tokens += request.decoded_tokens().unwrap_or(0);
    }
}

fn millis(duration: Option<Duration>) -> u64 {
    duration.unwrap_or_default().as_millis() as u64
}
