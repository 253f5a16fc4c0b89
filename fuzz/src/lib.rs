//! What the fuzz targets share.

use std::sync::LazyLock;

use dsh_exporter::config::Config;
use dsh_exporter::fold::{Fact, Session, Totals};
use dsh_exporter::metrics::{Bar, Scope, Tally};
use dsh_exporter::summary::Summary;

pub static DEFAULTS: LazyLock<Config> = LazyLock::new(Config::default);

/// Turns a fold into metrics as `serve` does. Whatever the input, a counter may only gain a finite amount.
pub fn check_metrics(session: &Session, facts: &[Fact], config: &Config) {
    let scope = Scope::of(session.header(), "/home/ann/.dsh/sessions/p/s/session.jsonl".as_ref(), config);
    let (mut tally, mut totals) = (Tally::default(), Totals::default());
    facts.iter().for_each(|fact| totals.add(fact, &config.prices));
    tally.add(&Vec::from_iter(facts), session.header(), &scope, &config.prices);
    for (series, amount) in tally.into_series() {
        assert!(amount.value.is_finite() && amount.value >= 0.0, "{series:?} gains {amount:?}");
    }

    let bars: Vec<_> = facts.iter().filter_map(Bar::of).collect();
    assert!(bars.is_sorted_by(|a, b| a.time < b.time), "two requests share a time");
    let summary = Summary::new(session, &totals, scope.project, config);
    assert!(summary.pressure_ratio.is_none_or(f64::is_finite));
}
