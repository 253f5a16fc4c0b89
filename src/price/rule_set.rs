//! The user's `[[price]]` tables: which ones apply to a route, and whether they fit together.

use std::cmp::Reverse;

use foldhash::HashSet;
use toml::Spanned;

use super::calendar::{CHINA, DaysOff};
use super::rule::PriceRule;
use crate::model::Route;

/// Settings that are each valid but do not fit together, with their place in the config file.
pub(super) type Error = Spanned<String>;

/// Returns the rules that match the route, in order of precedence.
///
/// An exact model comes before a pattern, then an exact provider before a pattern, and then the file's order decides.
/// Rules that match through the same provider and model text are one price's history, so the newest comes first.
pub(super) fn matching<'a>(rules: &'a [PriceRule], route: &Route) -> Vec<&'a PriceRule> {
    let mut matches = Vec::new();
    let mut histories = Vec::new();
    for rule in rules {
        let Some(model) = rule.matching_model(route) else { continue };
        let provider = rule.provider.get_ref();
        let history = (provider.text(), model.text());
        histories.push(history);
        let first_in_file = histories.iter().position(|earlier| *earlier == history);
        let precedence = (!model.is_exact(), !provider.is_exact(), first_in_file, Reverse(rule.start));
        matches.push((precedence, rule));
    }
    matches.sort_by_key(|(precedence, _)| *precedence);
    matches.into_iter().map(|(_, rule)| rule).collect()
}

pub(super) fn check_calendars(rules: &[PriceRule], days_off: &DaysOff) -> Result<(), Error> {
    let is_own = |name: &&Spanned<String>| name.get_ref() != CHINA;
    let used: Vec<_> = rules.iter().filter_map(PriceRule::calendar_name).filter(is_own).collect();
    let defined: Vec<_> = days_off.names().filter(is_own).collect();
    if let Some(name) = used.iter().find(|name| !defined.contains(name)) {
        return Err(Error::new(name.span(), format!("the calendar {:?} is not in [days_off]", name.get_ref())));
    }
    // An unused calendar probably has a misspelt name.
    if let Some(name) = defined.iter().find(|name| !used.contains(name)) {
        let message = format!("no price uses the calendar {:?}; the embedded one is {CHINA:?}", name.get_ref());
        return Err(Error::new(name.span(), message));
    }
    Ok(())
}

pub(super) fn check_unambiguous(rules: &[PriceRule]) -> Result<(), Error> {
    let mut seen = HashSet::default();
    for rule in rules {
        let provider = rule.provider.get_ref().text();
        for model in &rule.models {
            let name = model.get_ref().text();
            if !seen.insert((provider, name, rule.start)) {
                let message =
                    format!("an earlier price for {name} on {provider} has the same `from`, or neither has one");
                return Err(Error::new(model.span(), message));
            }
        }
    }
    Ok(())
}
