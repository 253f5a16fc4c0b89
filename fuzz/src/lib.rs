//! What the fuzz targets share.

use std::sync::{Arc, LazyLock};

use dsh_exporter::{Config, Deltas, Detail, FactBatch, Origin, RequestSamples, SessionReader};

pub static DEFAULTS: LazyLock<Arc<Config>> = LazyLock::new(Arc::default);

/// A request that must count, whatever came before it. `SEQ` stands for its seq.
pub const LATER_REQUEST: &str = r#"{"type":"assistant/message","seq":SEQ,"time":253402000000000,"data":{"message":{"content":[]},"usage":{"inputTokens":1234567}}}"#;
pub const LATER_TOKENS: u64 = 1_234_567;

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
    let is_root = reader.header().is_some_and(|header| header.parent.is_none() && !header.starts_with_copy);
    if is_root {
        reader.flush(&mut count);
        let before = reader.summary().unwrap().totals.usage.input;
        let request = LATER_REQUEST.replace("SEQ", &reader.next_seq().to_string());
        let end = format!(r#"{{"type":"turn/end","seq":{},"time":1,"data":{{}}}}"#, reader.next_seq() + 1);
        for line in [request, end] {
            reader.push_line(line.as_bytes(), &mut count).unwrap();
        }
        reader.flush(&mut count);
        let after = reader.summary().unwrap();
        assert!(after.totals.usage.input >= before + LATER_TOKENS, "a later request is lost");
        assert!(!after.turn_open, "the turn stays open");
    }
    reader.finish(&mut count);

    for (series, value) in deltas.take() {
        assert!(value.number.is_finite() && value.number >= 0.0, "{series:?} gains {value:?}");
    }
    assert!(requests.is_sorted_by(|a, b| a.time < b.time), "two requests share a time");
    assert!(reader.summary().and_then(|summary| summary.pressure_ratio).is_none_or(f64::is_finite));
}
