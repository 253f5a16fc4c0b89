//! Compares the config with the logs: which routes need a price, and which rules match nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anstyle::Style;
use foldhash::HashMap;

use super::table::{self, Screen};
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

/// How a route that is in use is priced.
pub struct RoutePrice {
    /// The route's name for people.
    pub name: String,
    /// `None` if it has neither a price nor a list price.
    pub source: Option<PriceSource>,
    /// A `[[price]]` table for a route that has no price of its own.
    pub suggested_rule: Option<String>,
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
        for RoutePrice { name, source, suggested_rule } in self.route_prices(config, since) {
            match source {
                Some(PriceSource::Known) => continue,
                Some(PriceSource::List) => listed.push(name),
                None => unpriced.push(name),
            }
            rules.extend(suggested_rule);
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
            table::write_paragraph(out, screen, Style::new(), &sentence)?;
        }
        for rule in rules {
            writeln!(out)?;
            rule.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        }
        Ok(())
    }

    /// The routes in use `since`, each as it was priced at its latest call.
    pub fn route_prices(&self, config: &Config, since: Millis) -> Vec<RoutePrice> {
        let price = |(name, (route, time))| RoutePrice {
            name,
            source: config.prices.rates(route, time, 0).map(|rates| rates.source),
            suggested_rule: config.prices.suggested_rule(route, time),
        };
        self.routes_in_use(since).into_iter().map(price).collect()
    }

    /// Each route with the time of its latest call, by its name for people.
    fn routes_in_use(&self, since: Millis) -> BTreeMap<String, (&Route, Millis)> {
        let called = self.routes.iter().filter_map(|(route, latest)| Some((route, (*latest)?)));
        let in_use = called.filter(|(route, latest)| *latest >= since && **route != Route::UNKNOWN);
        in_use.map(|(route, latest)| (format!("{} ({})", route.model, route.provider), (route, latest))).collect()
    }
}
