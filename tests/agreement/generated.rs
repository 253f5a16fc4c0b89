//! On generated histories, the outputs agree with each other. `AGREEMENT_SEED=N` generates others.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::histories::Histories;
use crate::outputs::{CATEGORIES, Shown, expect_on_page, page, page_messages, shown_tokens};
use crate::support::*;

const USAGE_TYPES: [&str; 4] = ["input", "cache_read", "cache_write", "output"];

fn histories() -> Histories {
    Histories::generate(std::env::var("AGREEMENT_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

fn rows_where(rows: &[Value], field: &str, value: &Value) -> Vec<Value> {
    rows.iter().filter(|row| row[field] == *value).cloned().collect()
}

fn shown_sum(rows: &[Value], estimate: &str, category: &str) -> f64 {
    rows.iter().map(|row| number(&shown_tokens(row, estimate)[category])).sum()
}

/// Asserts that the totals of some rows of `scan` add up to the counters with these labels.
fn assert_counters(rows: &[Value], scrape: &Scrape, labels: &str) {
    let expect = |metric: &str, more_labels: &str, scanned: f64| {
        let selector = format!("{metric}{{{labels}{more_labels}}}");
        let counted = scrape.sum(&selector);
        assert!((counted - scanned).abs() < 1e-9, "{selector} is {counted}, and scan has {scanned}");
    };
    for (metric, field) in [
        ("dsh_requests_total", "/requests"),
        ("dsh_cost_usd_total", "/cost_usd"),
        ("dsh_unpriced_tokens_total", "/unpriced_tokens"),
        ("dsh_context_prunes_total", "/prunes"),
        ("dsh_context_reclaimed_tokens_total", "/reclaimed_tokens"),
    ] {
        expect(metric, "", column_sum(rows, field));
    }
    expect("dsh_context_compactions_total", r#",outcome="completed""#, column_sum(rows, "/compactions"));
    let breaks = rows.iter().flat_map(|row| row["cache_breaks"].as_object().unwrap().values());
    expect("dsh_cache_breaks_total", "", breaks.map(number).sum());
    for (purpose, field) in [("request", "usage"), ("summary", "summary_usage")] {
        for kind in USAGE_TYPES {
            let scanned = column_sum(rows, &format!("/{field}/{kind}"));
            expect("dsh_usage_tokens_total", &format!(r#",purpose="{purpose}",type="{kind}""#), scanned);
        }
    }
    for category in CATEGORIES {
        let scanned = shown_sum(rows, "sent", category);
        expect("dsh_context_sent_tokens_total", &format!(r#",category="{category}""#), scanned);
    }
}

#[test]
fn the_totals_of_scan_equal_the_counters() {
    let histories = histories();
    let (sessions, requests) = (histories.scan(&[]), histories.scan(&["--requests"]));
    let scrape = histories.serve().scrape();
    assert_eq!(sessions.len(), histories.logs.len());
    for metric in ["dsh_model_failed_attempts_total", "dsh_model_switches_total", "dsh_context_prunes_total"] {
        assert!(scrape.sum(metric) > 0.0, "the histories have nothing for {metric}");
    }

    for session in &sessions {
        let own = rows_where(&requests, "session", &session["session"]);
        assert_eq!(session["requests"], own.len());
        for category in CATEGORIES {
            assert_eq!(number(&shown_tokens(session, "sent")[category]), shown_sum(&own, "context", category));
        }
    }
    let projects = histories.scan(&["--by=project"]);
    for project in &projects {
        let labels = format!("project={}", project["project"]);
        assert_counters(std::slice::from_ref(project), &scrape, &labels);
        assert_counters(&rows_where(&sessions, "project", &project["project"]), &scrape, &labels);
    }
    let models = histories.scan(&["--by=model"]);
    for model in &models {
        let labels = format!("provider={},model={}", model["provider"], model["model"]);
        assert_counters(std::slice::from_ref(model), &scrape, &labels);
        assert_eq!(model["requests"], rows_where(&requests, "model", &model["model"]).len());
    }
    for rows in [&sessions, &projects, &models] {
        assert_eq!(column_sum(rows, "/requests"), scrape.sum("dsh_requests_total"));
    }

    for (label, field, metric) in [
        ("tool", "calls", "dsh_tool_executions_total"),
        ("tool", "result_tokens", "dsh_tool_result_tokens_total"),
        ("tool", "rent_tokens", "dsh_tool_rent_tokens_total"),
        ("tool", "schema_tokens", "dsh_tool_schema_sent_tokens_total"),
        ("producer", "injections", "dsh_injections_total"),
        ("producer", "tokens", "dsh_injection_tokens_total"),
        ("producer", "rent_tokens", "dsh_injection_rent_tokens_total"),
    ] {
        let rows = histories.scan(&["--by", label]);
        let scanned = rows.iter().filter(|row| row[field] != 0).map(|row| (text(&row[label]), row[field].clone()));
        assert_eq!(scrape.sums_by(metric, &[label]), scanned.collect::<Value>(), "{metric}");
    }
}

#[test]
fn each_request_and_each_context_is_the_same_in_scan_the_page_and_the_metrics() {
    let histories = histories();
    let (sessions, requests) = (histories.scan(&[]), histories.scan(&["--requests"]));
    let exporter = histories.serve();
    let scrape = exporter.scrape();
    let listing = wait_for(|| Some(page(&exporter, "sessions")).filter(|it| it["unread"] == 0).ok_or(exporter.log()));
    // The page prefers the row of an active session to that of its log.
    let listed = ["live", "past"].map(|part| listing[part].as_array().unwrap().clone()).concat();
    assert_eq!(scrape.sum("dsh_context_info"), histories.logs.len() as f64 / 2.0);

    for (log, session) in histories.logs.iter().zip(&sessions) {
        let own = rows_where(&requests, "session", &session["session"]);
        let detail = page(&exporter, &format!("session/{}", log.label()));
        let row = listed.iter().find(|row| row["label"] == log.label()).unwrap();
        for field in ["session", "kind", "project", "model", "requests", "cost_usd", "unpriced_tokens", "context"] {
            assert_eq!([&row[field], &detail["summary"][field]], [&session[field]; 2], "{field} of {}", log.id());
        }
        for field in ["usage", "summary_usage", "compactions", "prunes", "reclaimed_tokens", "cache_breaks"] {
            assert_eq!(detail["summary"][field], session[field], "{field} of {}", log.id());
        }
        let on_page = detail["requests"].as_array().unwrap();
        assert_eq!(on_page.len(), own.len());
        for (on_page, scanned) in on_page.iter().zip(&own) {
            for field in ["request", "turn", "time", "model", "usage", "cost_usd", "events", "cache_break"] {
                assert_eq!(on_page[field], scanned[field], "{field} of {scanned}");
            }
            assert_eq!(shown_tokens(on_page, "context"), shown_tokens(scanned, "context"), "{scanned}");
        }
        if detail["live"] == true {
            assert_series_of_session(&scrape, log, session, &own);
        }
    }
}

fn assert_series_of_session(scrape: &Scrape, log: &Log, session: &Value, requests: &[Value]) {
    let of_session = format!(r#"session="{}""#, log.label());
    assert_close(
        scrape.sum(&format!("dsh_session_cost_usd{{{of_session}}}")),
        session["cost_usd"].as_f64().unwrap_or(0.0),
    );
    for category in CATEGORIES {
        let labels = format!(r#"{{{of_session},category="{category}"}}"#);
        let now = number(&shown_tokens(session, "context")[category]);
        assert_eq!(scrape.sum(&format!("dsh_context_tokens{labels}")), now, "{labels}");
        let mut samples = scrape.select(&format!("dsh_request_context_tokens{labels}"));
        samples.sort_by_key(|sample| sample.time);
        let scanned: Vec<_> = requests.iter().map(|row| number(&shown_tokens(row, "context")[category])).collect();
        assert_eq!(samples.iter().map(|sample| sample.value).collect::<Vec<_>>(), scanned, "{labels}");
    }
}

/// What a message has been sent for so far.
#[derive(Default)]
struct Rent {
    requests: u64,
    tokens: u64,
}

#[test]
fn the_messages_on_the_page_add_up_to_each_request_and_to_the_rent_counters() {
    let histories = histories();
    let (requests, exporter) = (histories.scan(&["--requests"]), histories.serve());
    let mut by_source = BTreeMap::<String, BTreeMap<String, u64>>::new();
    for log in &histories.logs {
        let mut by_message = BTreeMap::<u64, Rent>::new();
        for request in rows_where(&requests, "session", &log.header["id"]) {
            let messages = page_messages(&exporter, log, request["request"].as_u64());
            for category in CATEGORIES.into_iter().filter(|category| *category != "tool_schemas") {
                let tokens = column_sum(&rows_where(&messages, "category", &category.into()), "/tokens");
                assert_eq!(tokens, number(&shown_tokens(&request, "context")[category]), "{category} of {request}");
            }
            for message in &messages {
                let tokens = message["tokens"].as_u64().unwrap();
                let rent = by_message.entry(message["seq"].as_u64().unwrap()).or_default();
                rent.requests += 1;
                rent.tokens += tokens;
                assert_eq!(message["requests"], rent.requests, "{message} at {request}");
                assert_equal_but_for_rounding(&message["rent"], rent.tokens, rent.requests);
                let of_category = by_source.entry(text(&message["category"]).into()).or_default();
                *of_category.entry(text(&message["source"]).into()).or_default() += tokens;
            }
        }
        for message in page_messages(&exporter, log, None) {
            let rent = by_message.remove(&message["seq"].as_u64().unwrap()).unwrap_or_default();
            assert_equal_but_for_rounding(&message["rent"], rent.tokens, rent.requests);
        }
    }
    let scrape = exporter.scrape();
    for (metric, label, category) in [
        ("dsh_tool_rent_tokens_total", "tool", "tool_results"),
        ("dsh_injection_rent_tokens_total", "producer", "injected"),
    ] {
        let counted = scrape.sums_by(metric, &[label]);
        assert!(counted.as_object().unwrap().keys().eq(by_source[category].keys()), "{counted}");
        for (source, tokens) in &by_source[category] {
            assert_equal_but_for_rounding(&counted[source], *tokens, requests.len() as u64);
        }
    }
}

/// Each request rounds its messages to whole tokens, so that they add up to its count.
#[track_caller]
fn assert_equal_but_for_rounding(actual: &Value, expected: u64, requests: u64) {
    assert!(actual.as_u64().unwrap().abs_diff(expected) <= 10 * requests, "{actual} is not {expected}");
}

#[test]
fn show_prints_the_figures_of_scan_and_the_messages_of_the_page() {
    let histories = histories();
    let (sessions, requests) = (histories.scan(&[]), histories.scan(&["--requests"]));
    let exporter = histories.serve();
    for (log, session) in histories.logs.iter().zip(&sessions) {
        let expect_context = |shown: &Shown, row: &Value, request: Option<u64>| {
            for category in CATEGORIES {
                assert_eq!(shown.category(category), number(&shown_tokens(row, "context")[category]), "{}", shown.0);
            }
            let (printed, on_page) = (shown.messages(), page_messages(&exporter, log, request));
            assert_eq!(printed.len(), on_page.len(), "{}", shown.0);
            for (printed, message) in printed.iter().zip(on_page) {
                let is_same_message = message["seq"] == printed.seq && message["source"] == printed.source;
                let has_same_figures =
                    printed.tokens == number(&message["tokens"]) && printed.rent == number(&message["rent"]);
                assert!(is_same_message && has_same_figures, "{printed:?} is not {message} in {}", log.id());
            }
        };

        let shown = Shown::of(&histories.home, &[log.id(), &histories.config]);
        expect_context(&shown, session, None);
        for (noun, field) in
            [("request", "requests"), ("tool call", "tool_calls"), ("compaction", "compactions"), ("prune", "prunes")]
        {
            let phrase = format!("{} {noun}{}", session[field], if session[field] == 1 { "" } else { "s" });
            assert!(shown.phrases().contains(&phrase.as_str()), "{phrase} is not in {}", shown.0);
        }
        match session["cost_usd"].as_f64() {
            Some(cost) => assert_eq!(shown.number_after("cost $").expect(&shown.0), cost),
            None => assert!(shown.phrases().contains(&"cost -"), "{}", shown.0),
        }

        let own = rows_where(&requests, "session", &session["session"]);
        let request = &own[own.len() / 2];
        let option = format!("--request={}", request["request"]);
        let shown = Shown::of(&histories.home, &[log.id(), &histories.config, &option]);
        expect_context(&shown, request, request["request"].as_u64());
        for (words, kind) in ["usage: input ", ", cache read ", ", cache write ", ", output "].iter().zip(USAGE_TYPES) {
            match request["usage"][kind].as_f64() {
                Some(tokens) => assert_eq!(shown.number_after(words).expect(&shown.0), tokens),
                None => assert!(shown.number_after(words).is_none(), "{}", shown.0),
            }
        }
    }
}

#[test]
fn every_output_gives_a_session_the_same_parent_and_children() {
    let histories = histories();
    let (sessions, exporter) = (histories.scan(&[]), histories.serve());
    let scrape = exporter.scrape();
    for (log, session) in histories.logs.iter().zip(&sessions) {
        let shown = Shown::of(&histories.home, &[log.id()]);
        let parent = histories.logs.iter().find(|other| log.header["parentSession"] == other.id());
        assert_eq!(session["parent"].as_str(), parent.map(Log::id));
        if let Some(parent) = parent {
            let phrase = format!("{} of {}", text(&session["kind"]), parent.id());
            assert!(shown.phrases().contains(&phrase.as_str()), "{phrase} is not in {}", shown.0);
        }
        for info in scrape.select(&format!(r#"dsh_context_info{{session="{}"}}"#, log.label())) {
            assert_eq!(info.labels.get("parent"), parent.map(Log::label).as_ref());
        }
        for (kind, heading) in [("subagent", "subagents"), ("fork", "forks")] {
            let pairs = histories.logs.iter().zip(&sessions);
            let children = pairs.filter(|(_, row)| row["parent"] == log.id() && row["kind"] == kind);
            let children: Vec<_> = children.map(|(child, _)| child).collect();
            assert_eq!(shown.children(heading), children.iter().map(|child| child.id()).collect::<Vec<_>>());
            expect_on_page(&exporter, log, heading, &children);
        }
    }
}
