//! What the release could not push arrives, once.

use std::collections::BTreeSet;

use opentelemetry_proto::tonic::logs::v1::ScopeLogs;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Metric, NumberDataPoint, ScopeMetrics};
use opentelemetry_proto::tonic::trace::v1::{ScopeSpans, Span};
use prost::Message;
use serde_json::json;

use crate::installation::{Installation, resume};
use crate::receiver::{Receiver, decode_points, string_attribute};
use crate::support::*;

/// The bodies that wait in the release's outbox and meet an SQL condition, joined into one protobuf message.
fn queued(installation: &Installation, condition: &str) -> Vec<u8> {
    let database = installation.database();
    let mut query = database.prepare(&format!("SELECT body FROM outbox WHERE {condition}")).unwrap();
    let bodies = query.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
    bodies.flat_map(|body| snap::raw::Decoder::new().decompress_vec(&body.unwrap()).unwrap()).collect()
}

/// Waits until each of the expected items has arrived, and asserts that none arrived twice.
#[track_caller]
fn expect_once<T: PartialEq + std::fmt::Debug>(expected: &[T], arrived: impl Fn() -> Vec<T>) {
    assert!(!expected.is_empty());
    let arrived = wait_for(|| {
        let arrived = arrived();
        match expected.iter().find(|item| !arrived.contains(item)) {
            Some(missing) => Err(format!("{missing:?} has not arrived")),
            None => Ok(arrived),
        }
    });
    for item in expected {
        assert_eq!(arrived.iter().filter(|other| *other == item).count(), 1, "{item:?}");
    }
}

fn gauge_points(metrics: Vec<Metric>) -> Vec<(String, NumberDataPoint)> {
    let mut points = Vec::new();
    for metric in metrics {
        if let Some(Data::Gauge(gauge)) = metric.data {
            points.extend(gauge.data_points.into_iter().map(|point| (metric.name.clone(), point)));
        }
    }
    points
}

#[test]
fn queued_samples_spans_and_records_arrive_as_they_were_written() {
    Installation::each(|installation| {
        let points = decode_points(&queued(&installation, "destination = 'remote_write'"));
        let metrics = queued(&installation, "destination = 'otlp' AND signal = 'metrics'");
        let spans = queued(&installation, "signal = 'traces' AND subagent IS NULL");
        let records = queued(&installation, "signal = 'logs'");

        let receiver = Receiver::accepting();
        let exporter = installation.serve_with(receiver.options());
        expect_once(&points, || receiver.points());
        let metrics = ScopeMetrics::decode(&metrics[..]).unwrap().metrics;
        expect_once(&gauge_points(metrics), || gauge_points(receiver.metrics()));
        expect_once(&ScopeSpans::decode(&spans[..]).unwrap().spans, || receiver.spans());
        expect_once(&ScopeLogs::decode(&records[..]).unwrap().log_records, || receiver.records());
        exporter.wait_until(r#"dsh_exporter_push_backlog_bytes{destination="remote_write"}"#, 0.0);
        assert_eq!(exporter.scrape().sum("dsh_exporter_push_dropped_total"), 0.0);
    });
}

fn turn_of<'a>(spans: &'a [Span], session: &str) -> Option<&'a Span> {
    let is_of_session = |span: &&Span| string_attribute(&span.attributes, "gen_ai.conversation.id") == Some(session);
    spans.iter().filter(is_of_session).find(|span| span.name == "invoke_agent")
}

fn parent_of<'a>(spans: &'a [Span], child: &Span) -> Option<&'a Span> {
    spans.iter().find(|span| span.span_id == child.parent_span_id && span.trace_id == child.trace_id)
}

#[test]
fn queued_spans_of_subagents_hang_under_the_calls_that_launched_them() {
    Installation::each(|installation| {
        let receiver = Receiver::accepting();
        let exporter = installation.serve_with(receiver.options());
        let wait_for_turn = |session| {
            wait_for(|| Some(receiver.spans()).filter(|spans| turn_of(spans, session).is_some()).ok_or(exporter.log()))
        };
        // The release had read the result of one launch, and not of the other.
        assert_eq!(turn_of(&wait_for_turn("finished-subagent"), "waiting-subagent"), None);

        resume(&installation.sessions().join("blog/parent/session.v4.jsonl"), |log| {
            let message = json!({"content": [], "source": {"kind": "tool", "callId": "call"}});
            log.message("tool/result", json!({"turn": 1, "step": 2, "message": message})).end_turn();
        });
        wait_for_turn("waiting-subagent");
        let spans = wait_for_turn("parent");
        let mut launches = BTreeSet::new();
        for subagent in ["finished-subagent", "waiting-subagent"] {
            let launch = parent_of(&spans, turn_of(&spans, subagent).unwrap()).unwrap();
            assert_eq!(launch.name, "execute_tool subagent");
            // The turn's span is new, so it must have the id that the release gave to its children.
            assert_eq!(parent_of(&spans, launch), turn_of(&spans, "parent"));
            launches.insert(&launch.span_id);
        }
        assert_eq!(launches.len(), 2);
        exporter.wait_until("dsh_exporter_push_backlog_bytes", 0.0);
    });
}
