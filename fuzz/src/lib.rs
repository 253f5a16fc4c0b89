//! What the fuzz targets share.

use std::sync::{Arc, LazyLock};

use dsh_exporter::{Config, Deltas, Detail, FactBatch, Origin, RequestSamples, SessionReader};

pub static DEFAULTS: LazyLock<Arc<Config>> = LazyLock::new(Arc::default);

/// Turns a log's lines into metrics as `serve` does. Whatever the input, a counter may only gain a finite amount.
pub fn check_metrics(log: &[u8], config: &Arc<Config>) {
    let origin = Origin::Log("/home/ann/.dsh/sessions/p/s/session.jsonl".into());
    let mut reader = SessionReader::new(config.clone(), origin, Detail::Messages);
    let mut deltas = Deltas::new(true);
    let mut requests = Vec::new();
    let mut count = |batch: FactBatch| {
        deltas.add(&batch.facts, &batch.header, &batch.labels, &config.prices);
        requests.extend(batch.facts.iter().filter_map(RequestSamples::of));
    };
    if let Err(error) = log.split(|&byte| byte == b'\n').try_for_each(|line| reader.push_line(line, &mut count)) {
        assert!(error.to_string().len() < 300, "the error seems to quote the line: {error}");
    }
    reader.finish(&mut count);

    for (series, value) in deltas.take() {
        assert!(value.number.is_finite() && value.number >= 0.0, "{series:?} gains {value:?}");
    }
    assert!(requests.is_sorted_by(|a, b| a.time < b.time), "two requests share a time");
    assert!(reader.summary().and_then(|summary| summary.pressure_ratio).is_none_or(f64::is_finite));
}
