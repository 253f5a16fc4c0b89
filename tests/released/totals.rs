//! The release's totals go on, and scrapers get what they had yet to see.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use serde_json::{Value, json};

use crate::installation::{Installation, released_totals, resume, true_totals};
use crate::receiver::{Receiver, string_attribute};
use crate::support::*;

const RECENT_REQUESTS: &str = r#"dsh_requests_total{project="recent"}"#;

/// The value of the series that carries on a released one. It may have more labels.
fn successor(scrape: &Scrape, released: &Point) -> f64 {
    let has_labels = |point: &&Point| released.labels.iter().all(|(name, value)| point.labels.get(name) == Some(value));
    let found: Vec<_> = scrape.select(&released.name).into_iter().filter(has_labels).collect();
    assert_eq!(found.len(), 1, "{released:?} became {found:?}");
    found[0].value
}

fn assert_totals_are_kept(exporter: &Exporter) {
    let (released, scrape) = (released_totals(), true_totals(exporter));
    for point in &released.points {
        if point.name.starts_with("dsh_exporter_") {
            assert!(successor(&scrape, point) >= point.value, "{point:?}");
        } else {
            assert_eq!(successor(&scrape, point), point.value, "{point:?}");
            assert_close(scrape.sum(&point.name), released.sum(&point.name));
        }
    }
}

#[test]
fn every_total_is_kept_and_no_old_event_counts_again() {
    Installation::each(|installation| {
        // The second start opens the state as the first one left it.
        for _ in 0..2 {
            let mut exporter = installation.serve();
            assert_totals_are_kept(&exporter);
            assert!(exporter.terminate().success());
        }
    });
}

#[test]
fn the_totals_need_no_logs() {
    Installation::each(|installation| {
        installation.logs().iter().for_each(|path| std::fs::remove_file(path).unwrap());
        assert_totals_are_kept(&installation.serve());
    });
}

#[test]
fn the_state_keeps_its_start_and_its_id() {
    let installation = Installation::upgraded();
    let scrape = installation.serve_with(["--count-from=all"]).scrape();
    let start: jiff::Timestamp = "2026-09-02T00:00Z".parse().unwrap();
    assert_eq!(scrape.sum("dsh_exporter_count_from_timestamp_seconds"), start.as_second() as f64);
    assert_eq!(scrape.sums_by("dsh_exporter_identity_info", &["id"]), json!({installation.id(): 1}));
}

#[test]
fn events_that_are_appended_to_old_logs_count_once() {
    const GAINS_PER_LOG: [(&str, f64); 19] = [
        ("dsh_requests_total", 2.0),
        (r#"dsh_usage_tokens_total{type="input"}"#, 300.0),
        (r#"dsh_usage_tokens_total{type="output"}"#, 18.0),
        ("dsh_step_ends_total", 2.0),
        ("dsh_model_latency_seconds_count", 2.0),
        ("dsh_turn_ends_total", 1.0),
        ("dsh_injections_total", 1.0),
        ("dsh_sessions_started_total", 0.0),
        ("dsh_cache_breaks_total", 0.0),
        ("dsh_context_compactions_total", 0.0),
        ("dsh_context_preparations_total", 0.0),
        ("dsh_context_prunes_total", 0.0),
        ("dsh_context_reclaimed_tokens_total", 0.0),
        ("dsh_context_rewrites_total", 0.0),
        ("dsh_model_failed_attempts_total", 0.0),
        ("dsh_model_retries_total", 0.0),
        ("dsh_model_switches_total", 0.0),
        ("dsh_skill_invocations_total", 0.0),
        ("dsh_tool_executions_total", 0.0),
    ];
    Installation::each(|installation| {
        let (released, logs) = (released_totals(), installation.logs());
        let add_turn = |path: &std::path::PathBuf| {
            resume(path, |log| {
                log.ask("go on").message("user/message", json!({"content": [], "source": {"kind": "goal"}}));
                log.call(usage(100, 0, 9)).call(usage(200, 0, 9)).end_turn();
            });
        };
        let expect_turns = |exporter: &Exporter, turns: usize| {
            let expected = |selector, gain| released.sum(selector) + gain * (turns * logs.len()) as f64;
            exporter.wait_until("dsh_turn_ends_total", expected("dsh_turn_ends_total", 1.0));
            let scrape = true_totals(exporter);
            for (selector, gain) in GAINS_PER_LOG {
                assert_eq!(scrape.sum(selector), expected(selector, gain), "{selector} after {turns} turns");
            }
        };

        // One turn comes before the new binary starts, and one while it runs.
        logs.iter().for_each(add_turn);
        let mut exporter = installation.serve();
        expect_turns(&exporter, 1);
        logs.iter().for_each(add_turn);
        expect_turns(&exporter, 2);
        exporter.kill();
        expect_turns(&installation.serve(), 2);
    });
}

#[test]
fn label_values_keep_their_places_under_the_limit() {
    Installation::each(|installation| {
        Log::new("newcomer")
            .with("cwd", "/srv/fifth")
            .ask("hello")
            .call(usage(1, 0, 1))
            .write(&installation.sessions());
        let mut expected = released_totals().sums_by("dsh_requests_total", &["project"]);
        expected["other"] = 1.into();
        assert_eq!(true_totals(&installation.serve()).sums_by("dsh_requests_total", &["project"]), expected);
    });
}

#[test]
fn requests_that_no_scraper_saw_are_scraped_without_their_log() {
    Installation::each(|installation| {
        let database = installation.database();
        let mut query = database.prepare("SELECT time FROM unseen_bars ORDER BY time").unwrap();
        let times: Vec<i64> = query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        drop(query);
        drop(database);

        let scrape = installation.serve().scrape();
        let by_time = |selector: &str| {
            let points = scrape.select(selector).into_iter();
            assert!(points.clone().all(|point| point.labels["session"].starts_with("recent@")));
            points.map(|point| (point.time.unwrap(), point.value)).collect::<BTreeMap<_, _>>()
        };
        for (selector, values) in [
            ("dsh_request_number", [1.0, 2.0, 3.0]),
            ("dsh_request_turn", [1.0, 1.0, 1.0]),
            ("dsh_request_prompt_tokens", [125.0, 245.0, 365.0]),
            (r#"dsh_request_context_tokens{category="tool_results"}"#, [0.0, 83.0, 166.0]),
        ] {
            assert_eq!(by_time(selector), times.iter().copied().zip(values).collect(), "{selector}");
        }
    });
}

#[test]
fn a_series_that_no_scraper_saw_starts_at_zero_after_an_upgrade() {
    let installation = Installation::upgraded();
    let exporter = installation.serve();
    let first = exporter.scrape();
    assert_eq!((first.select(RECENT_REQUESTS).len(), first.sum(RECENT_REQUESTS)), (1, 0.0));
    assert_eq!(first.sum(r#"dsh_requests_total{project="ci"}"#), 6.0);
    assert_eq!(true_totals(&exporter).sum(RECENT_REQUESTS), 3.0);
}

/// The server may have seen the series since the backup was made, so only a new series can start at 0.
#[test]
fn a_new_generation_starts_at_zero_after_a_restore() {
    let (installation, receiver) = (Installation::restored(), Receiver::accepting());
    let exporter = installation.serve_with(receiver.options());
    let scrape = exporter.scrape();
    let first = scrape.select(RECENT_REQUESTS)[0];
    assert_eq!((first.value, first.labels.contains_key("generation")), (0.0, true));
    assert_eq!(wait_for(|| receiver.request_totals("recent").first().copied().ok_or(exporter.log())), 0.0);
}

#[test]
fn a_series_that_was_never_pushed_arrives_at_zero_first_after_an_upgrade() {
    let (installation, receiver) = (Installation::upgraded(), Receiver::accepting());
    let exporter = installation.serve_with(receiver.options());
    wait_for(|| receiver.request_totals("recent").contains(&3.0).then_some(()).ok_or(exporter.log()));
    let mut values = receiver.request_totals("recent");
    values.dedup();
    assert_eq!(values, [0.0, 3.0]);
    for point in receiver.points() {
        assert_eq!([&point.labels["job"], &point.labels["instance"]], ["dsh-exporter", &installation.id()]);
    }
}

/// A label of the GenAI totals in the release's state, and the attribute that it is sent as.
const GENAI_ATTRIBUTES: [(&str, &str); 7] = [
    ("operation", "gen_ai.operation.name"),
    ("provider", "gen_ai.provider.name"),
    ("model", "gen_ai.request.model"),
    ("modality", "gen_ai.token.modality"),
    ("tool", "gen_ai.tool.name"),
    ("code", "error.type"),
    ("team", "team"),
];

/// The latest amount of each GenAI series that has arrived, by metric and labels, in the form of the release's state.
fn genai_totals(receiver: &Receiver) -> BTreeMap<(String, BTreeMap<String, String>), Value> {
    let mut totals = BTreeMap::new();
    for metric in receiver.metrics().into_iter().filter(|metric| metric.name.starts_with("gen_ai.")) {
        let mut note = |attributes: &[_], amount| {
            let label =
                |(label, key): &(&str, &str)| Some(((*label).into(), string_attribute(attributes, key)?.into()));
            totals.insert((metric.name.clone(), GENAI_ATTRIBUTES.iter().filter_map(label).collect()), amount);
        };
        match metric.data.as_ref().unwrap() {
            Data::Sum(sum) => sum.data_points.iter().for_each(|point| {
                let value = match point.value.unwrap() {
                    Number::AsDouble(value) => value,
                    Number::AsInt(value) => value as f64,
                };
                note(&point.attributes, json!({"value": value}));
            }),
            Data::Histogram(histogram) => histogram.data_points.iter().for_each(|point| {
                note(&point.attributes, json!({"value": point.sum, "buckets": point.bucket_counts}));
            }),
            other => panic!("{other:?}"),
        }
    }
    totals
}

#[test]
fn the_genai_totals_are_kept() {
    let installation = Installation::upgraded();
    let database = installation.database();
    let mut query = database.prepare("SELECT metric, labels, amount FROM totals WHERE metric LIKE 'gen_ai.%'").unwrap();
    let rows = query.query_map([], |row| <(String, String, String)>::try_from(row)).unwrap().map(Result::unwrap);
    let total = |(metric, labels, amount): (String, String, String)| {
        let labels: Vec<(String, String)> = serde_json::from_str(&labels).unwrap();
        ((metric, BTreeMap::from_iter(labels)), serde_json::from_str::<Value>(&amount).unwrap())
    };
    let released: Vec<_> = rows.map(total).collect();
    drop(query);
    drop(database);
    assert!(released.len() > 20);

    let receiver = Receiver::accepting();
    let _exporter = installation.serve_with(receiver.options());
    wait_for(|| {
        let pushed = genai_totals(&receiver);
        let wrong = released.iter().find(|(series, amount)| pushed.get(series) != Some(amount));
        wrong.map_or(Ok(()), |(series, amount)| Err(format!("{series:?} is {:?}, not {amount}", pushed.get(series))))
    });
}
