//! What each fact adds to the counters and histograms.

use foldhash::HashMap;

use super::catalog::*;
use super::{Amount, Group, Metric, Scope, Series};
use crate::event::{Header, Usage};
use crate::fold::{Category, Compaction, CompactionOutcome, ContextEvent, Fact, Purpose, Request, ToolCall, What};
use crate::price::Prices;

/// Unused places are `None` and not `""`, which `memcmp` is very slow to compare on some processors.
pub type Key<'a> = (&'static Metric, [Option<&'a str>; 4]);

/// Sums over some facts of one session. It borrows their names, so that only its results allocate.
pub struct Tally<'a> {
    header: &'a Header,
    prices: &'a Prices,
    /// The provider and model of the fact at hand.
    route: [&'a str; 2],
    sums: HashMap<Key<'a>, Amount>,
}

impl<'a> Tally<'a> {
    pub fn new(header: &'a Header, prices: &'a Prices) -> Self {
        Self { header, prices, route: [""; 2], sums: HashMap::default() }
    }

    pub fn add(&mut self, fact: &'a Fact) {
        self.route = [&fact.route.provider, &fact.route.model];
        match &fact.what {
            What::SessionStarted => self.count(&SESSIONS, &[self.header.kind()], 1),
            What::TurnEnded { reason, .. } => self.count(&TURN_ENDS, &[reason], 1),
            What::StepEnded(outcome) => self.count(&STEP_ENDS, &[outcome.name()], 1),
            What::Request(request) => self.add_request(fact, request),
            What::Spend { purpose, usage } => self.add_spend(fact, *purpose, usage),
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
            What::Rewrite { mode, .. } => self.count(&REWRITES, &[mode], 1),
            What::Preparation { strategy, outcome } => self.count(&PREPARATIONS, &[strategy, outcome], 1),
            What::TurnStarted | What::StepStarted | What::Summarised | What::SubagentLaunched { .. } => {}
        }
    }

    fn add_request(&mut self, fact: &Fact, request: &'a Request) {
        if !self.sums.contains_key(&self.key(&REQUESTS, &[])) {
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
            if let Some(cost) = fact.cost_of_break(cache_break, self.prices) {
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

    fn add_spend(&mut self, fact: &Fact, purpose: Purpose, usage: &Usage) {
        for (kind, tokens) in Usage::TYPES.into_iter().zip(usage.counts()) {
            self.count(&USAGE, &[kind, purpose.name()], tokens);
        }
        match fact.cost(usage, self.prices) {
            Some(cost) => self.record(&COST, &[purpose.name()], cost),
            None => {
                self.count(&UNPRICED, &[], usage.total());
                self.count(&MISSING, &["price"], 1);
            }
        }
    }

    fn add_tool_call(&mut self, fact: &Fact, call: &'a ToolCall) {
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

    fn count(&mut self, metric: &'static Metric, labels: &[&'a str], count: u64) {
        self.record(metric, labels, count as f64);
    }

    fn time(&mut self, metric: &'static Metric, labels: &[&'a str], millis: u64) {
        self.record(metric, labels, millis as f64 / 1000.0);
    }

    fn record(&mut self, metric: &'static Metric, labels: &[&'a str], value: f64) {
        self.sums.entry(self.key(metric, labels)).or_default().record(metric.kind, value);
    }

    fn key(&self, metric: &'static Metric, labels: &[&'a str]) -> Key<'a> {
        let route: &[&str] = if metric.group == Group::Route { &self.route } else { &[] };
        let mut values = route.iter().chain(labels).copied();
        (metric, std::array::from_fn(|_| values.next()))
    }

    /// The sums, labelled for the session's scope.
    pub fn into_series(self, scope: &Scope) -> impl Iterator<Item = (Series, Amount)> {
        self.sums.into_iter().map(move |((metric, values), amount)| {
            let project = (metric.group != Group::Store).then_some(scope.project.as_str());
            (Series::new(metric, project.into_iter().chain(values.into_iter().flatten()), &scope.store), amount)
        })
    }
}
