//! Sums over cache breaks.

use serde::Serialize;

use crate::model::{BreakCause, CacheBreak, Name, Route, Tokens};
use crate::price::Cost;

/// The cache breaks that have one cause on one route.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BreakGroup {
    pub cause: BreakCause,
    pub provider: Name,
    pub model: Name,
    pub count: u64,
    pub lost_tokens: Tokens,
    /// What the lost tokens cost beyond the price of a cache read.
    #[serde(flatten)]
    pub cost: Cost,
}

impl BreakGroup {
    pub fn of_one(cache_break: CacheBreak, route: &Route, cost: Cost) -> Self {
        Self {
            cause: cache_break.cause,
            provider: route.provider.clone(),
            model: route.model.clone(),
            count: 1,
            lost_tokens: cache_break.lost_tokens,
            cost,
        }
    }

    fn key(&self) -> (BreakCause, &Name, &Name) {
        (self.cause, &self.provider, &self.model)
    }
}

/// Cache breaks, grouped and ordered by cause and route.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Breaks(Vec<BreakGroup>);

impl Breaks {
    pub fn add(&mut self, more: &BreakGroup) {
        match self.0.binary_search_by(|group| group.key().cmp(&more.key())) {
            Ok(index) => {
                let group = &mut self.0[index];
                group.count += more.count;
                group.lost_tokens += more.lost_tokens;
                group.cost += more.cost;
            }
            Err(index) => self.0.insert(index, more.clone()),
        }
    }

    pub fn groups(&self) -> &[BreakGroup] {
        &self.0
    }

    pub fn cost(&self) -> Cost {
        self.0.iter().map(|group| group.cost).sum()
    }
}

impl<'a> FromIterator<&'a Breaks> for Breaks {
    fn from_iter<I: IntoIterator<Item = &'a Breaks>>(all: I) -> Self {
        let mut sum = Self::default();
        all.into_iter().flat_map(Breaks::groups).for_each(|group| sum.add(group));
        sum
    }
}
