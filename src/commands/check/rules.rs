//! Checks the config's tables against what the logs hold.

use crate::config::Config;
use crate::model::{Millis, printable};
use crate::price::PriceSource;
use crate::report::{ConfigAdvice, Finding};
use crate::tail::{LogFile, Store};

/// With `--store`, a `[[store]]` table only gives labels. A mistake in its path then shows nowhere else.
pub fn unused_store_tables(config: &Config, followed: &[Store], logs: &[LogFile]) -> Vec<Finding> {
    let is_unused = |table: &Store| !followed.contains(table) && !logs.iter().any(|log| table.contains(&log.path));
    let finding = |table: Store| {
        Finding::problem(format!("The [[store]] table for {table} holds none of the logs that --store names."))
            .advice("Correct its path, or leave out --store to follow the config file's stores.")
    };
    config.stores().into_iter().filter(is_unused).map(finding).collect()
}

pub fn findings(advice: &ConfigAdvice, config: &Config) -> Vec<Finding> {
    let unmatched = |warning| Finding::problem(warning).advice("Correct the table, or remove it.");
    let mut findings: Vec<_> = advice.warnings(config).into_iter().map(unmatched).collect();

    let routes = advice.route_prices(config, Millis::MIN);
    for source in [Some(PriceSource::Known), Some(PriceSource::List), None] {
        let routes: Vec<_> = routes.iter().filter(|route| route.source == source).collect();
        if routes.is_empty() {
            continue;
        }
        let names = routes.iter().map(|route| printable(&route.name)).collect::<Vec<_>>().join(", ");
        let rules = routes.iter().filter_map(|route| route.suggested_rule.clone()).collect();
        findings.push(match source {
            Some(PriceSource::Known) => Finding::ok(format!("There is a price for {names}.")),
            Some(PriceSource::List) => Finding::note(format!("The maker's list price stands in for {names}.")).advice(
                "If you pay another price, set it in the config file. `dsh-exporter scan` prints the lines to add.",
            ),
            None => Finding::problem(format!("There is no price for {names}. Every cost leaves these tokens out."))
                .advice("Add these lines to the config file, with the prices that you pay:")
                .snippets(rules),
        });
    }
    findings
}
