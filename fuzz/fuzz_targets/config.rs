//! The config file: whatever is accepted must give sound labels, thresholds and costs.
#![no_main]

use dsh_exporter::{Config, is_own_label};
use dsh_exporter_fuzz::check_metrics;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Config::parse(text, "/etc".as_ref(), is_own_label) {
        Ok(config) => check_metrics(include_bytes!("../seeds/session.jsonl"), &config.into()),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
