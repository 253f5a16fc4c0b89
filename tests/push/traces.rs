//! Spans and log records.

use std::collections::BTreeSet;
use std::path::Path;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};

use crate::receiver::{Receiver, attribute};
use crate::support::{Log, recording, scan_json, usage};
use crate::{Host, hours_ago, until};

fn told(store: &Path) -> Receiver {
    let server = Receiver::new();
    let output = Host::new().backfill(store, &["--otlp.endpoint", &server.url, "--otlp.signals", "traces,logs"]);
    assert!(output.status.success(), "{output:?}");
    server
}

fn of(span: &Span, key: &str) -> Value {
    attribute(&span.attributes, key)
}

fn named<'a>(spans: &'a [Span], name: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.name.starts_with(name)).collect()
}

fn parent<'a>(spans: &'a [Span], child: &Span) -> Option<&'a Span> {
    spans.iter().find(|span| span.span_id == child.parent_span_id && span.trace_id == child.trace_id)
}

#[test]
fn each_request_is_a_chat_span_with_the_figures_of_scan() {
    let store = recording("v4/compaction");
    let (server, requests) = (told(&store), scan_json(&store, &["--requests"]));
    let spans = server.spans();
    let chats: Vec<_> =
        named(&spans, "chat").into_iter().filter(|it| !of(it, "dsh.request.number").is_null()).collect();
    assert_eq!(chats.len(), requests.len());
    for (span, request) in chats.iter().zip(&requests) {
        for (category, tokens) in request["measured"].as_object().unwrap() {
            assert_eq!(of(span, &format!("dsh.context.{category}_tokens")), *tokens);
        }
        let prompt: u64 =
            ["input", "cache_read", "cache_write"].iter().map(|it| request["usage"][it].as_u64().unwrap()).sum();
        assert_eq!(of(span, "gen_ai.usage.input_tokens"), prompt);
        assert_eq!(of(span, "gen_ai.provider.name"), "deepseek");
        assert_eq!(parent(&spans, span).unwrap().name, "invoke_agent");
    }
    assert_eq!(of(chats[0], "gen_ai.conversation.compacted"), Value::Null);
    assert_eq!(of(chats[chats.len() - 1], "gen_ai.conversation.compacted"), true);
    assert_eq!(spans.iter().map(|span| &span.span_id).collect::<BTreeSet<_>>().len(), spans.len());

    let records = server.records();
    assert!(records.iter().all(|record| spans.iter().any(|span| span.span_id == record.span_id)));
    let cuts = records.iter().filter(|it| it.event_name.ends_with("compaction") || it.event_name.ends_with("prune"));
    let delta: i64 = cuts.map(|record| attribute(&record.attributes, "dsh.tokens.delta").as_i64().unwrap()).sum();
    assert_eq!(
        -delta,
        scan_json(&store, &["--by", "day"]).iter().map(|day| day["reclaimed_tokens"].as_i64().unwrap()).sum::<i64>()
    );
}

#[test]
fn a_subagents_turns_hang_under_the_call_that_launched_it() {
    for format in ["v0", "v3", "v4"] {
        let spans = told(&recording(&format!("{format}/subagent"))).spans();
        let turns: Vec<_> = spans.iter().filter(|span| of(span, "dsh.session.kind") == "subagent").collect();
        assert!(turns.len() >= 4);
        for turn in &turns {
            let call = parent(&spans, turn).unwrap_or_else(|| panic!("{format}: {turn:?}"));
            assert_eq!(
                (&*call.name, of(call, "gen_ai.conversation.id")),
                ("execute_tool subagent", of(turn, "dsh.session.parent"))
            );
        }
        assert!(spans.iter().all(|span| span.parent_span_id.is_empty() || parent(&spans, span).is_some()));
        let calls: BTreeSet<_> = turns.iter().map(|turn| &turn.parent_span_id).collect();
        assert!(format == "v0" || calls.len() == named(&spans, "execute_tool subagent").len());
    }
}

#[test]
fn a_subagent_that_is_read_before_its_parent_waits_for_it() {
    let (host, server, start) = (Host::new(), Receiver::new(), hours_ago(1));
    let exporter =
        host.serve(&["--otlp.endpoint", &server.url, "--otlp.signals", "traces", "--count-from", "all"], &[]);
    host.work(Log::at("child", start + 5).with("origin", "subagent").with("parentSession", "main"), 1);
    exporter.wait_until("dsh_requests_total", 1.0);
    host.work(Log::new("other"), 1);
    until(|| server.spans().len() == 2);

    let mut main = Log::at("main", start);
    main.ask("go").event("tool/call", json!({"turn": 1, "step": 1, "callId": "c", "name": "subagent"}));
    main.event("subagent/catalog", json!({"childId": "child"}));

    let message = json!({"content": [], "source": {"kind": "tool", "callId": "c"}});
    main.message("tool/result", json!({"turn": 1, "step": 1, "message": message})).end_turn().write(&host.store());
    until(|| server.spans().len() == 6);
    let spans = server.spans();
    let turn = spans.iter().find(|span| of(span, "dsh.session.kind") == "subagent").unwrap();
    assert_eq!(parent(&spans, turn).unwrap().name, "execute_tool subagent");
}

#[test]
fn each_switch_is_a_span_up_to_the_first_reply() {
    let (host, mut log) = (Host::new(), Log::at("a", hours_ago(1)));
    log.ask("hello")
        .call(usage(5000, 4000, 1))
        .route("p", "never-answers", 7)
        .route("p", "alias", 2000)
        .call(usage(9500, 0, 1));
    let reply = log.events.len() - 2;
    log.events[reply]["data"]["message"]["source"]["replayState"] = json!({"response": {"responseModel": "served"}});
    log.end_turn().write(&host.store());

    let spans = told(&host.store()).spans();
    let keys = [
        "switch.from_model",
        "switch.to_model",
        "switch.from_window_tokens",
        "switch.to_window_tokens",
        "cache.lost_tokens",
    ];
    let switches = named(&spans, "model_switch");
    assert_eq!(
        json!(switches.iter().map(|span| keys.map(|key| of(span, &format!("dsh.{key}")))).collect::<Vec<_>>()),
        json!([["deepseek-v4-flash", "never-answers", 1_000_000, 7, null], ["never-answers", "alias", 7, 2000, 9000]])
    );
    let chat = named(&spans, "chat alias")[0];
    assert_eq!(switches[1].start_time_unix_nano, switches[0].end_time_unix_nano);
    assert_eq!(switches[1].end_time_unix_nano, chat.end_time_unix_nano);
    assert_eq!([of(chat, "gen_ai.request.model"), of(chat, "gen_ai.response.model")], ["alias", "served"]);
}

#[test]
fn a_provider_has_its_well_known_name_and_an_unknown_model_is_left_out() {
    let (host, server, mut log) = (Host::new(), Receiver::new(), Log::at("a", hours_ago(1)));
    log.call(usage(1, 0, 1)).route("amazon-bedrock", "m", 1000).call(usage(1, 0, 1)).write(&host.store());
    assert!(host.backfill(&host.store(), &["--otlp.endpoint", &server.url]).status.success());
    let spans = server.spans();
    let chats = named(&spans, "chat").into_iter().map(|span| json!([span.name, of(span, "gen_ai.provider.name")]));
    assert_eq!(chats.collect::<Value>(), json!([["chat", "unknown"], ["chat m", "aws.bedrock"]]));

    let requests = server.all().into_iter().filter(|request| request.path.ends_with("metrics"));
    let resources = requests.flat_map(|it| ExportMetricsServiceRequest::decode(&it.body[..]).unwrap().resource_metrics);
    let mut routes = BTreeSet::new();
    for metric in resources.flat_map(|it| it.scope_metrics).flat_map(|it| it.metrics) {
        if let (true, Some(Data::Sum(sum))) = (metric.name.starts_with("gen_ai."), metric.data) {
            let value = |key| attribute(&sum.data_points[0].attributes, key);
            routes.insert(format!("{} {}", value("gen_ai.provider.name"), value("gen_ai.request.model")));
        }
    }
    assert_eq!(Vec::from_iter(routes), [r#""aws.bedrock" "m""#, r#""unknown" null"#]);
}

#[test]
fn crash_repair_invents_no_durations() {
    let spans = told(&recording("v4/crash/after")).spans();
    let cut_short: Vec<_> = spans.iter().filter(|span| of(span, "error.type") == "interrupted").collect();
    assert!(cut_short.len() >= 2);
    assert!(
        cut_short
            .iter()
            .all(|span| span.name == "invoke_agent" || span.start_time_unix_nano == span.end_time_unix_nano)
    );
}

#[test]
fn a_call_that_never_got_a_reply_is_a_failed_span() {
    let spans = told(&recording("v4/errors")).spans();
    let failed: Vec<_> = named(&spans, "chat").into_iter().filter(|span| span.status.is_some()).collect();
    assert!(!failed.is_empty());
    assert!(failed.iter().all(|span| of(span, "error.type") == of(parent(&spans, span).unwrap(), "error.type")));
}

#[test]
fn an_upgraded_log_gives_the_spans_that_it_gave_before() {
    let ids =
        |name| told(&recording(name)).spans().into_iter().map(|it| (it.trace_id, it.span_id)).collect::<BTreeSet<_>>();
    let (before, after) = (ids("v4/upgrade/before"), ids("v4/upgrade/after"));
    assert!(!before.is_empty() && before.is_subset(&after));
}
