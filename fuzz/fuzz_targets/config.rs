//! The config file: whatever is accepted must give sound labels, thresholds and costs.
#![no_main]

use std::sync::LazyLock;

use dsh_exporter::config::Config;
use dsh_exporter::fold::Fact;
use dsh_exporter::tail::LineFold;
use dsh_exporter_fuzz::check_metrics;

static SESSION: LazyLock<(LineFold, Vec<Fact>)> = LazyLock::new(|| {
    let mut fold = LineFold::default();
    include_str!("../seeds/session.jsonl").lines().for_each(|line| fold.push(line.as_bytes()).unwrap());
    let facts = fold.session_mut().unwrap().take_facts();
    (fold, facts)
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Config::parse(text, "/etc".as_ref(), dsh_exporter::metrics::is_own_label) {
        Ok(config) => check_metrics(SESSION.0.session().unwrap(), &SESSION.1, &config),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
