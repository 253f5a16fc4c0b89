//! What each fact adds to the counters and histograms.

use std::sync::Arc;

use foldhash::HashMap;

use super::catalog::*;
use super::{Amount, Group, Metric, Scope, Series};
use crate::agent::dsh::{Header, Name, Route, Usage};
use crate::fold::{Category, Compaction, CompactionOutcome, ContextEvent, Fact, Purpose, Request, ToolCall, What};
use crate::price::Prices;

/// Sums over facts of any sessions. Series are costly to build, so they are built only from the sums.
#[derive(Default)]
pub struct Tally {
    /// In order of first use, so that the earliest to come get the places under a label's cap.
    sheets: Vec<Sheet>,
    index: HashMap<(Scope, Arc<Route>), usize>,
}

/// The sums of one scope on one route, by metric and the values of its own labels.
struct Sheet {
    scope: Scope,
    route: Arc<Route>,
    sums: HashMap<(&'static Metric, [Option<Name>; 2]), Amount>,
}

impl Tally {
    /// Adds some facts of one session.
    pub fn add(&mut self, facts: &[&Fact], header: &Header, scope: &Scope, prices: &Prices) {
        for facts in facts.chunk_by(|a, b| a.route == b.route) {
            let index = *self.index.entry((scope.clone(), facts[0].route.clone())).or_insert_with_key(|key| {
                let (scope, route) = key.clone();
                self.sheets.push(Sheet { scope, route, sums: HashMap::default() });
                self.sheets.len() - 1
            });
            facts.iter().for_each(|fact| self.sheets[index].add(fact, header, prices));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sheets.is_empty()
    }

    /// The sums. A series without a route may come once for each route.
    pub fn into_series(self) -> impl Iterator<Item = (Series, Amount)> {
        self.sheets.into_iter().flat_map(|Sheet { scope, route, sums }| {
            sums.into_iter().map(move |((metric, own), amount)| {
                let shared = match metric.group {
                    Group::Route => &[&scope.project, &route.provider, &route.model][..],
                    Group::Store => &[],
                    _ => &[&scope.project],
                };
                let values = shared.iter().copied().chain(own.iter().flatten()).map(Name::as_str);
                (Series::new(metric, values, &scope.store), amount)
            })
        })
    }
}

impl Sheet {
    fn add(&mut self, fact: &Fact, header: &Header, prices: &Prices) {
        match &fact.what {
            What::SessionStarted => self.count(&SESSIONS, &[header.kind()], 1),
            What::TurnEnded { reason, .. } => self.count(&TURN_ENDS, &[reason], 1),
            What::StepEnded(outcome) => self.count(&STEP_ENDS, &[outcome.name()], 1),
            What::Request(request) => self.add_request(fact, request, prices),
            What::Spend { purpose, usage } => self.add_spend(fact, *purpose, usage, prices),
            What::UsageMissing(_) => self.count(&MISSING, &["usage"], 1),
            What::FailedAttempt { code } => self.count(&FAILED_ATTEMPTS, &[code], 1),
            What::Retry { code } => self.count(&RETRIES, &[code], 1),
            What::ToolCall(call) => self.add_tool_call(fact, call),
            What::Injection { from, tokens } => {
                let labels = [&from.producer, from.form.as_deref().unwrap_or("none")];
                self.count(&INJECTIONS, &labels, 1);
                self.count(&INJECTED, &labels, *tokens);
                if let Some(skill) = &from.skill {
                    self.count(&SKILLS, &[skill], 1);
                    self.count(&SKILL_TOKENS, &[skill], *tokens);
                }
            }
            What::Compaction(compaction) => self.add_compaction(fact, compaction),
            What::Pruned => self.count(&PRUNES, &[], 1),
            What::Cut(cut) => self.count(&RECLAIMED, &[cut.by.name()], cut.reclaimed()),
            What::Switch(switch) => self.count(&SWITCHES, &[&switch.from.model, &fact.route.model], 1),
            What::Rewrite { mode } => self.count(&REWRITES, &[mode], 1),
            What::Preparation { strategy, outcome } => self.count(&PREPARATIONS, &[strategy, outcome], 1),
            What::TurnStarted | What::StepStarted | What::Summarised | What::SubagentLaunched { .. } => {}
        }
    }

    fn add_request(&mut self, fact: &Fact, request: &Request, prices: &Prices) {
        if !self.sums.contains_key(&(&REQUESTS, [None, None])) {
            self.announce_cuts();
        }
        self.count(&REQUESTS, &[], 1);
        request.context.iter().for_each(|(category, tokens)| self.count(&SENT, &[category.name()], tokens));
        for rent in &request.rent {
            let metric = if rent.category == Category::Injected { &INJECTION_RENT } else { &TOOL_RENT };
            self.count(metric, &[&rent.payer], rent.tokens);
        }
        request.tools.iter().for_each(|tool| self.count(&SCHEMAS_SENT, &[&tool.name], tool.tokens));
        if request.window.is_none() {
            self.count(&MISSING, &["window"], 1);
        }
        if let Some(gap) = request.usage.map(|usage| request.context.gap_to(usage.prompt())) {
            self.count(&SENT_GAP, &[if gap < 0 { "high" } else { "low" }], gap.unsigned_abs());
        }
        if let Some(cache_break) = &request.cache_break {
            let cause = [cache_break.cause.name()];
            self.count(&CACHE_BREAKS, &cause, 1);
            self.count(&CACHE_LOST, &cause, cache_break.lost_tokens);
            if let Some(cost) = fact.cost_of_break(cache_break, prices) {
                self.record(&CACHE_BREAK_COST, &cause, cost);
            }
        }

        if let Some(started) = request.started {
            self.time(&LATENCY, &[], fact.since(started));
        }
        if let Some(wait) = request.time_to_first_token() {
            self.time(&FIRST_TOKEN, &[], wait);
        }
        if let Some((first_token, usage)) = request.first_token.zip(request.usage) {
            self.time(&DECODE_SECONDS, &[], fact.since(first_token));
            self.count(&DECODE_TOKENS, &[], usage.output);
        }
    }

    /// Starts the series of rare events at 0, so that ratios have a value and the first event shows at once.
    fn announce_cuts(&mut self) {
        CompactionOutcome::ALL.iter().for_each(|outcome| self.count(&COMPACTIONS, &[outcome.name()], 0));
        self.count(&PRUNES, &[], 0);
        for by in [ContextEvent::Compaction, ContextEvent::Prune, ContextEvent::Rewrite] {
            self.count(&RECLAIMED, &[by.name()], 0);
        }
    }

    fn add_spend(&mut self, fact: &Fact, purpose: Purpose, usage: &Usage, prices: &Prices) {
        for (kind, tokens) in Usage::TYPES.into_iter().zip(usage.counts()) {
            self.count(&USAGE, &[kind, purpose.name()], tokens);
        }
        match fact.cost(usage, prices) {
            Some(cost) => self.record(&COST, &[purpose.name()], cost),
            None => {
                self.count(&UNPRICED, &[], usage.total());
                self.count(&MISSING, &["price"], 1);
            }
        }
    }

    fn add_tool_call(&mut self, fact: &Fact, call: &ToolCall) {
        self.count(&TOOL_CALLS, &[&call.tool, call.outcome.name()], 1);
        if let Some(tokens) = call.result_tokens {
            self.count(&TOOL_RESULTS, &[&call.tool], tokens);
        }
        if let Some(started) = call.started {
            self.time(&TOOL_DURATION, &[&call.tool], fact.since(started));
        }
    }

    fn add_compaction(&mut self, fact: &Fact, compaction: &Compaction) {
        let labels = [compaction.trigger.name(), compaction.outcome.name()];
        self.count(&COMPACTIONS, &labels[1..], 1);
        self.count(&COMPACTION_TRIGGERS, &labels, 1);
        if compaction.outcome != CompactionOutcome::Interrupted {
            self.time(&COMPACTION_DURATION, &labels, fact.since(compaction.started));
        }
    }

    fn count(&mut self, metric: &'static Metric, labels: &[&str], count: u64) {
        self.record(metric, labels, count as f64);
    }

    fn time(&mut self, metric: &'static Metric, labels: &[&str], millis: u64) {
        self.record(metric, labels, millis as f64 / 1000.0);
    }

    fn record(&mut self, metric: &'static Metric, labels: &[&str], value: f64) {
        debug_assert!(labels.len() == metric.labels.len() && labels.len() <= 2, "the labels of {}", metric.name);
        let own = [0, 1].map(|index| labels.get(index).map(Name::new));
        self.sums.entry((metric, own)).or_default().record(metric.kind, value);
    }
}
