//! Finds a route's price among all the sources.

use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;

use super::calendar::DaysOff;
use super::catalog::Catalog;
use super::period::Period;
use super::rates::{PriceSource, Rates};
use super::rule::{LIST, PriceRule, Pricing, Target};
use super::rule_set::{self, Error};
use super::{deepseek, model_name, provider};
use crate::model::{Millis, Route};

/// Routes come from logs, so their number has no natural limit. A full cache is emptied.
const MAX_CACHED_ROUTES: usize = 4096;

/// The prices of every route.
#[derive(Debug)]
pub struct Prices {
    rules: Vec<PriceRule>,
    /// The line of each rule in the config file.
    rule_lines: Vec<usize>,
    days_off: DaysOff,
    catalog: Catalog,
    /// The periods of each route that was looked up, in order of precedence.
    cache: RwLock<HashMap<Route, Vec<Period>>>,
}

impl Prices {
    /// Puts the user's settings in front of the embedded prices.
    ///
    /// `line_at` turns an offset in the config file into a line number.
    pub fn new(
        rules: Vec<PriceRule>,
        days_off: DaysOff,
        catalog: Catalog,
        line_at: impl Fn(usize) -> usize,
    ) -> Result<Self, Error> {
        rule_set::check_calendars(&rules, &days_off)?;
        rule_set::check_unambiguous(&rules)?;
        let rule_lines = rules.iter().map(|rule| line_at(rule.provider.span().start)).collect();
        let prices = Self { rules, rule_lines, days_off, catalog, cache: RwLock::default() };
        prices.check_targets()?;
        Ok(prices)
    }

    /// Returns the rates of a request, or `None` if its route has neither a known price nor a list price.
    ///
    /// `prompt_tokens` includes cached tokens, and it chooses the tier.
    pub fn rates(&self, route: &Route, time: Millis, prompt_tokens: u64) -> Option<Rates> {
        let rates = |periods: &[Period]| {
            periods.iter().find(|period| period.start <= time).map(|period| period.rates(time, prompt_tokens))
        };
        if let Some(periods) = self.cache.read().unwrap_or_else(PoisonError::into_inner).get(route) {
            return rates(periods);
        }
        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= MAX_CACHED_ROUTES {
            cache.clear();
        }
        rates(cache.entry(route.clone()).or_insert_with(|| self.resolve(route)))
    }

    /// Returns a warning for each of the user's rules that matches none of these routes.
    pub fn unmatched_rules<'a>(&self, routes: impl IntoIterator<Item = &'a Route>) -> Vec<String> {
        let routes: Vec<&Route> = routes.into_iter().collect();
        let is_unmatched = |rule: &PriceRule| routes.iter().all(|route| rule.matching_model(route).is_none());
        let warning = |(rule, line): (&PriceRule, &usize)| {
            let provider = rule.provider.get_ref().text();
            let models: Vec<&str> = rule.models.iter().map(|model| model.get_ref().text()).collect();
            format!("line {line}: the price for {models:?} on {provider:?} matches no route")
        };
        self.rules.iter().zip(&self.rule_lines).filter(|(rule, _)| is_unmatched(rule)).map(warning).collect()
    }

    /// Returns a `[[price]]` table to paste into the config file, unless the route has a known price at this time.
    pub fn suggested_rule(&self, route: &Route, time: Millis) -> Option<String> {
        let pricing = match self.rates(route, time, 0).map(|rates| rates.source) {
            Some(PriceSource::Known) => return None,
            Some(PriceSource::List) => {
                format!("like = \"{LIST}\"\nfactor = 1 # 0.8 means that you pay 80% of the list price")
            }
            None => "# Replace each 0 with USD per million tokens, or the route counts as free.\ninput = 0\ncache_read = 0\noutput = 0".into(),
        };
        let provider = toml::Value::from(route.provider.as_str());
        let model = toml::Value::from(route.model.as_str());
        Some(format!("[[price]]\nprovider = {provider}\nmodels = [{model}]\n{pricing}\n"))
    }

    fn resolve(&self, route: &Route) -> Vec<Period> {
        let mut periods = Vec::new();
        for rule in rule_set::matching(&self.rules, route) {
            match &rule.pricing {
                Pricing::Own(period) => periods.push(Period::clone(period)),
                Pricing::Like { target, factor } => {
                    for period in self.target_periods(target.get_ref(), route) {
                        let start = period.start.max(rule.start);
                        periods.push(Period { start, ..period.adapted(PriceSource::Known, *factor) });
                    }
                }
            }
        }
        periods.extend(self.published_periods(route));
        for peak in periods.iter_mut().filter_map(|period| period.peak.as_mut()) {
            peak.load_calendar(&[&self.days_off, deepseek::days_off()]);
        }
        periods
    }

    fn target_periods(&self, target: &Target, route: &Route) -> Vec<Period> {
        match target {
            Target::List => self.list_periods(route),
            Target::Provider(provider) => {
                self.periods_without_like(&Route { provider: provider.into(), model: route.model.clone() })
            }
            Target::Route(route) => self.periods_without_like(route),
        }
    }

    /// One `like` rule does not see another, so rules cannot form a cycle.
    fn periods_without_like(&self, route: &Route) -> Vec<Period> {
        let own = rule_set::matching(&self.rules, route).into_iter().filter_map(PriceRule::own_period);
        own.cloned().chain(self.published_periods(route)).collect()
    }

    /// Returns the provider's own prices if it publishes any for the model, and otherwise the maker's.
    fn published_periods(&self, route: &Route) -> Vec<Period> {
        let provider = route.provider.to_ascii_lowercase();
        if provider::is_subscription(&provider) {
            return self.list_periods(route);
        }
        let known = model_name::provider_names(&route.model)
            .find_map(|name| self.find(provider::provider_lists(&provider), name));
        known.unwrap_or_else(|| self.list_periods(route))
    }

    fn list_periods(&self, route: &Route) -> Vec<Period> {
        let names = model_name::maker_names(route);
        let periods = names.iter().find_map(|name| self.find(provider::maker_lists(name), name));
        periods.into_iter().flatten().map(|period| period.adapted(PriceSource::List, 1.0)).collect()
    }

    /// Returns the model's prices from the first of these price lists that has it.
    fn find<'a>(&self, lists: impl Iterator<Item = &'a str>, name: &str) -> Option<Vec<Period>> {
        let periods = |list| match list {
            provider::DEEPSEEK => deepseek::periods(name),
            _ => self.catalog.periods(list, name),
        };
        lists.map(periods).find(|periods| !periods.is_empty())
    }

    /// Without this check, a misspelt provider in `like` would silently mean the list price.
    fn check_targets(&self) -> Result<(), Error> {
        for rule in &self.rules {
            let Pricing::Like { target, .. } = &rule.pricing else { continue };
            let message = match target.get_ref() {
                Target::Provider(provider) if !self.has_prices(provider) => {
                    format!("the provider {provider:?} has no prices of its own")
                }
                Target::Route(route) if !self.has_prices(&route.provider) => {
                    format!("the provider {:?} has no prices of its own", route.provider)
                }
                Target::Route(route) if self.periods_without_like(route).is_empty() => {
                    format!("the model {:?} has no price on {:?}", route.model, route.provider)
                }
                _ => continue,
            };
            return Err(Error::new(target.span(), message));
        }
        Ok(())
    }

    fn has_prices(&self, provider: &str) -> bool {
        let has_own_rule = |rule: &PriceRule| rule.own_period().is_some() && rule.provider.get_ref().matches(provider);
        let is_published = |list| list == provider::DEEPSEEK || self.catalog.has_provider(list);
        self.rules.iter().any(has_own_rule)
            || provider::provider_lists(&provider.to_ascii_lowercase()).any(is_published)
    }
}
