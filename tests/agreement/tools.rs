//! Which tool a result belongs to, and what is recorded of its call.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use serde_json::{Value, json};

use crate::outputs::{Shown, page_messages};
use crate::receiver::Receiver;
use crate::support::*;

#[test]
fn calls_that_share_an_id_each_keep_their_result() {
    let mut log = Log::new("shared");
    log.ask("hello").call(usage(10, 0, 9)).tool_call("c", "read").tool_call("c", "bash");
    log.tool_result("c", 100).tool_result("c", 800).call(usage(919, 0, 9));
    let home = Home::of(&[&log]);
    let exporter = home.serve(&[]);

    let results = page_messages(&exporter, &log, None).into_iter().filter(|it| it["category"] == "tool_results");
    let results: Vec<_> = results.collect();
    assert_eq!(results.iter().map(|result| &result["source"]).collect::<Vec<_>>(), ["read", "bash"]);
    let rents = json!({"read": results[0]["rent"], "bash": results[1]["rent"]});
    assert_eq!(exporter.scrape().sums_by("dsh_tool_rent_tokens_total", &["tool"]), rents);
    let by_tool = home.scan(&["--by=tool"]);
    let scanned = by_tool.iter().map(|row| (row["tool"].as_str().unwrap(), row["rent_tokens"].clone()));
    assert_eq!(scanned.collect::<Value>(), rents);
    let shown = Shown::of(&home, &["shared"]).messages();
    let sources = shown.iter().map(|message| message.source.as_str()).filter(|source| !source.is_empty());
    assert_eq!(sources.collect::<Vec<_>>(), ["read", "bash"]);
}

#[test]
fn an_interrupted_call_is_in_no_histogram_of_durations() {
    let (receiver, state) = (Receiver::accepting(), tempfile::tempdir().unwrap());
    let options = receiver.options();
    let options: Vec<_> = options.iter().map(String::as_str).chain(["--count-from=all"]).collect();
    let exporter = Exporter::start(&recording("v4/crash/after"), state.path(), &options);
    let scrape = exporter.scrape();
    let interrupted = scrape.sum(r#"dsh_tool_executions_total{outcome="interrupted"}"#);
    let ended = scrape.sum("dsh_tool_executions_total") - interrupted;
    assert!(interrupted > 0.0 && ended > 0.0);
    assert_eq!(scrape.sum("dsh_tool_execution_duration_seconds_count"), ended);

    wait_for(|| {
        let latest = receiver.metrics().into_iter().rfind(|metric| metric.name == "gen_ai.execute_tool.duration");
        let Some(Data::Histogram(histogram)) = latest.and_then(|metric| metric.data) else {
            return Err(exporter.log());
        };
        let count: u64 = histogram.data_points.iter().map(|point| point.count).sum();
        if count as f64 == ended { Ok(()) } else { Err(format!("the GenAI histogram has {count} calls, not {ended}")) }
    });
}

/// A session whose first request offers 400 tools, which is 100 more than the limit on the label.
fn with_many_tools(id: &str) -> Log {
    let tools: Vec<_> = (0..400).map(|number| json!({"name": format!("tool_{number:03}")})).collect();
    let mut log = Log::new(id).with("cwd", format!("/srv/{id}"));
    log.event("request/header", json!({"header": {"config": {"provider": "acme", "model": "large"}, "tools": tools}}));
    log.ask("hello").call(usage(100, 0, 9));
    log
}

fn called_tools() -> impl Iterator<Item = String> {
    (19..400).step_by(20).map(|number| format!("tool_{number:03}"))
}

fn call_twenty_tools(log: &mut Log) -> &mut Log {
    called_tools().for_each(|tool| _ = log.tool_call("c", &tool).tool_result("c", 50));
    log.call(usage(1109, 0, 9))
}

fn expect_called_tools_by_name(exporter: &Exporter) {
    exporter.wait_until("dsh_tool_executions_total", 20.0);
    // A scraper may be shown a new series at 0 first, but curl gets the true totals.
    let scrape = Scrape::parse(exporter.get("/metrics").1);
    for metric in
        ["dsh_tool_executions_total", "dsh_tool_rent_tokens_total", "dsh_tool_execution_duration_seconds_count"]
    {
        let sums = scrape.sums_by(metric, &["tool"]);
        let tools: Vec<_> = sums.as_object().unwrap().keys().cloned().collect();
        assert_eq!(tools, Vec::from_iter(called_tools()), "{metric}");
    }
}

#[test]
fn called_tools_keep_their_names_among_more_schemas_than_the_limit() {
    let home = Home::of(&[call_twenty_tools(&mut with_many_tools("calling"))]);
    // The schemas of other projects compete for the same places.
    (0..10).for_each(|number| _ = with_many_tools(&format!("idle-{number}")).write(&home.sessions()));
    expect_called_tools_by_name(&home.serve(&[]));
}

#[test]
fn called_tools_keep_their_names_when_the_schemas_were_counted_first() {
    let (home, mut log) = (Home::absent(), with_many_tools("calling"));
    log.write(&home.sessions());
    let exporter = home.serve(&[]);
    exporter.wait_until("dsh_requests_total", 1.0);
    call_twenty_tools(&mut log).write(&home.sessions());
    expect_called_tools_by_name(&exporter);
}
