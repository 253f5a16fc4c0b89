//! What facts add to the counters and histograms.

use std::sync::Arc;

use foldhash::HashMap;

use super::all_subjects::SUBJECTS;
use super::descriptor::Level;
use super::recorder::{Counters, FactContext};
use super::series::{Series, Value};
use super::subjects::genai;
use crate::model::{Fact, Header, Route};
use crate::price::Prices;
use crate::session::SessionLabels;

/// Sums over the facts of any sessions. A series is costly to build, so series are built from the sums alone.
pub struct Deltas {
    with_genai: bool,
    /// In order of first use, so that the first label values to come are those that fit under a limit.
    groups: Vec<Group>,
    group_ids: HashMap<(SessionLabels, Arc<Route>), usize>,
}

/// The sums of the sessions that share their labels, on one route.
struct Group {
    labels: SessionLabels,
    route: Arc<Route>,
    counters: Counters,
}

impl Deltas {
    /// The GenAI metrics are counted only for a destination that takes them.
    pub fn new(with_genai: bool) -> Self {
        Self { with_genai, groups: Vec::new(), group_ids: HashMap::default() }
    }

    /// Adds some facts of one session.
    pub fn add(&mut self, facts: &[Fact], header: &Header, labels: &SessionLabels, prices: &Prices) {
        let context = FactContext { header, prices };
        for facts in facts.chunk_by(|a, b| a.route == b.route) {
            let route = &facts[0].route;
            let id = *self.group_ids.entry((labels.clone(), route.clone())).or_insert_with(|| {
                self.groups.push(Group { labels: labels.clone(), route: route.clone(), counters: Counters::default() });
                self.groups.len() - 1
            });
            let counters = &mut self.groups[id].counters;
            for subject in SUBJECTS.iter().chain(self.with_genai.then_some(&genai::SUBJECT)) {
                facts.iter().for_each(|fact| (subject.count)(counters, fact, context));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Takes the sums, in the same order in every run. A series without a route may come once for each route.
    pub fn take(&mut self) -> impl Iterator<Item = (Series, Value)> + use<> {
        self.group_ids.clear();
        std::mem::take(&mut self.groups).into_iter().flat_map(Group::into_series)
    }
}

impl Group {
    fn into_series(self) -> impl Iterator<Item = (Series, Value)> {
        let Self { labels, route, counters } = self;
        let mut sums = Vec::from_iter(counters.sums);
        sums.sort_unstable_by(|(a, _), (b, _)| (a.descriptor.name, &a.values).cmp(&(b.descriptor.name, &b.values)));
        sums.into_iter().map(move |(key, value)| {
            let shared: &[&str] = match key.descriptor.level {
                Level::Route => &[&labels.project, &route.provider, &route.model],
                Level::Project => &[&labels.project],
                _ => &[],
            };
            (Series::new(key, shared, &labels.store), value)
        })
    }
}
