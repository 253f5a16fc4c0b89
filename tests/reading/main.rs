//! Reading and counting: logs of every format and state, through `scan`, `serve` and the library.

#[path = "../support/mod.rs"]
mod support;

mod advice;
mod bars;
mod check;
mod count_from;
mod counting;
mod damage;
mod demo;
mod following;
mod formats;
mod golden;
mod large_log;
mod mutations;
mod odd_events;
mod path_labels;
mod pieces;
mod pricing;
mod process;
mod recordings;
mod reloading;
mod stores;
mod watching;

use support::{Home, Log, column_sum, usage};

/// A session of one turn, whose calls each take 100 input tokens.
fn session_with_calls(id: &str, calls: usize) -> Log {
    let mut log = Log::new(id);
    log.ask("hello");
    for _ in 0..calls {
        log.call(usage(100, 0, 5));
    }
    log
}

/// Asserts that `scan` and a `serve` that follows the home agree on these totals.
#[track_caller]
fn assert_counted(home: &Home, exporter: &support::Exporter, requests: u32, input: u32) {
    let (rows, requests, input) = (home.scan(&[]), f64::from(requests), f64::from(input));
    assert_eq!((column_sum(&rows, "/requests"), column_sum(&rows, "/usage/input")), (requests, input));
    exporter.wait_until("dsh_requests_total", requests);
    exporter.wait_until(r#"dsh_usage_tokens_total{type="input",purpose="request"}"#, input);
}
