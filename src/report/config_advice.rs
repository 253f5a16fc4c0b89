//! Compares the config with the logs: which routes need a price, and which rules match nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use foldhash::HashMap;

use super::table::{self, Cell, Screen};
use crate::config::Config;
use crate::model::{FactKind, Millis, Name, Route, printable};
use crate::price::PriceSource;
use crate::session::FactBatch;

/// The routes and working directories that some logs hold.
#[derive(Debug, Default)]
pub struct ConfigAdvice {
    /// The time of each route's latest call that used tokens, if it had one.
    routes: HashMap<Route, Option<Millis>>,
    working_directories: BTreeSet<Name>,
}

impl ConfigAdvice {
    pub fn add(&mut self, batch: &FactBatch) {
        self.working_directories.extend(batch.header.cwd.clone());
        for facts in batch.facts.chunk_by(|a, b| a.route == b.route) {
            let calls =
                facts.iter().filter(|fact| matches!(fact.kind, FactKind::Usage { usage, .. } if usage.total() > 0));
            let latest = self.routes.entry(Route::clone(&facts[0].route)).or_default();
            *latest = calls.map(|fact| fact.time).max().max(*latest);
        }
    }

    /// A warning for each price, threshold and project rule that matches nothing. Empty logs give no warnings.
    pub fn warnings(&self, config: &Config) -> Vec<String> {
        if self.routes.is_empty() {
            return Vec::new();
        }
        let routes: Vec<_> = self.routes.keys().collect();
        let working_directories: Vec<_> = self.working_directories.iter().map(Name::as_str).collect();
        config.unmatched_rules(&routes, &working_directories)
    }

    /// Names the routes in use `since` that have no price of their own, with lines to paste into `config_file`.
    pub fn write_missing_prices(
        &self,
        out: &mut impl Write,
        config: &Config,
        config_file: &str,
        since: Millis,
        screen: Screen,
    ) -> io::Result<()> {
        let mut listed = Vec::new();
        let mut unpriced = Vec::new();
        let mut rules = Vec::new();
        for (name, (route, time)) in self.routes_in_use(since) {
            match config.prices.rates(route, time, 0).map(|rates| rates.source) {
                Some(PriceSource::Known) => continue,
                Some(PriceSource::List) => listed.push(name),
                None => unpriced.push(name),
            }
            rules.extend(config.prices.suggested_rule(route, time));
        }
        if rules.is_empty() {
            return Ok(());
        }

        let mut sentences = Vec::new();
        if !listed.is_empty() {
            sentences.push(format!("≈ marks the maker's list price, which stands in on: {}.", listed.join(", ")));
        }
        if !unpriced.is_empty() {
            sentences.push(format!("There is no price for: {}.", unpriced.join(", ")));
        }
        sentences.push(format!("To set what you pay, add these lines to {config_file}"));
        writeln!(out)?;
        for sentence in sentences {
            table::wrap(&Cell::from(sentence).text, screen.width)
                .iter()
                .try_for_each(|line| writeln!(out, "{line}"))?;
        }
        for rule in rules {
            writeln!(out)?;
            rule.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        }
        Ok(())
    }

    /// Each route with the time of its latest call, by its name for people.
    fn routes_in_use(&self, since: Millis) -> BTreeMap<String, (&Route, Millis)> {
        let called = self.routes.iter().filter_map(|(route, latest)| Some((route, (*latest)?)));
        let in_use = called.filter(|(route, latest)| *latest >= since && **route != Route::UNKNOWN);
        in_use.map(|(route, latest)| (format!("{} ({})", route.model, route.provider), (route, latest))).collect()
    }
}
