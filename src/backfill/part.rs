//! Which facts of a session a run has counted, and the figures that the user could change afterwards.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fold;
use crate::model::{Fact, FactKind, Millis};
use crate::session::SessionLabels;

/// The number of a run in the record.
pub type RunId = i64;

/// What each metric of money gained on one route.
pub type Costs = BTreeMap<String, f64>;

/// The facts of one session that one run has counted. A fact belongs to the first part of its session that holds it.
///
/// The record holds the JSON form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub run: RunId,
    /// The latest run to count anything of these facts. It differs from `run` once a missing price was filled in.
    pub last_run: RunId,
    pub since: Millis,
    /// The time of the latest fact.
    pub latest: Millis,
    /// The highest ordinal in each sequence of facts. A log may have ended in the middle of a millisecond.
    pub ordinals: BTreeMap<usize, u64>,
    /// The version of the program that gave the figures below. Another one may count and price differently.
    pub version: String,
    pub labels: String,
    pub requests: u64,
    /// By route. A route without a price is absent.
    pub costs: BTreeMap<String, Costs>,
}

fn current_version() -> String {
    format!("{}/{}", env!("CARGO_PKG_VERSION"), fold::VERSION)
}

impl Part {
    /// A part without any fact.
    pub fn new(run: RunId, since: Millis) -> Self {
        Self {
            run,
            last_run: run,
            since,
            latest: Millis::MIN,
            ordinals: BTreeMap::new(),
            version: current_version(),
            labels: String::new(),
            requests: 0,
            costs: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ordinals.is_empty()
    }

    pub fn is_of_this_version(&self) -> bool {
        self.version == current_version()
    }

    pub fn holds(&self, fact: &Fact) -> bool {
        if fact.time != self.latest {
            return (self.since..self.latest).contains(&fact.time);
        }
        let highest = fact.kind.sequence().and_then(|sequence| self.ordinals.get(&sequence));
        highest.is_some_and(|highest| fact.ordinal <= *highest) || !self.is_of_this_version()
    }

    pub fn add(&mut self, facts: &[Fact], labels: &SessionLabels) {
        if self.labels.is_empty() {
            let store = labels.store.0.iter().map(|(name, value)| format!(", {name}={value:?}"));
            self.labels = format!("project={:?}{}", labels.project, String::from_iter(store));
        }
        for fact in facts {
            let Some(sequence) = fact.kind.sequence() else { continue };
            let highest = self.ordinals.entry(sequence).or_default();
            *highest = fact.ordinal.max(*highest);
            self.latest = self.latest.max(fact.time);
            self.requests += u64::from(matches!(fact.kind, FactKind::Request(_)));
        }
    }

    /// What would have to change on a server for it to show `now`, which is this part as its log gives it today.
    pub fn differences(&self, now: &Self) -> Vec<String> {
        let mut differences = Vec::new();
        if !self.is_of_this_version() || now.is_empty() {
            return differences;
        }
        if now.labels != self.labels {
            differences.push(format!("the labels were {{{}}}, and are now {{{}}}", self.labels, now.labels));
        }
        if now.requests > self.requests {
            differences.push("the log has more requests in the time that was sent".into());
        } else if now.ordinals == self.ordinals && now.requests == self.requests {
            let changed = self.costs.iter().filter(|(route, costs)| !are_same(costs, now.costs.get(*route)));
            differences.extend(changed.map(|(route, _)| format!("the price of {route} has changed")));
        }
        differences
    }
}

/// The order of a sum changes its last digits.
fn are_same(sent: &Costs, now: Option<&Costs>) -> bool {
    let is_close = |(sent, now): (&f64, &f64)| (sent - now).abs() <= sent * 1e-9;
    let no_costs = Costs::new();
    let now = now.unwrap_or(&no_costs);
    sent.keys().eq(now.keys()) && sent.values().zip(now.values()).all(is_close)
}
