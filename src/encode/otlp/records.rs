//! A log record for each event that changes a context or its cache.

use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ScopeLogs, SeverityNumber};
use prost::Message;

use super::attributes::{Attribute, Attributes, nanos};
use super::session::SessionContext;
use crate::model::{ContextEvent, Fact, FactKind, Millis, ModelSwitch, Tokens};

/// The body of a batch, and its number of records.
pub fn encode_records(session: &SessionContext, facts: &[Fact]) -> (Vec<u8>, usize) {
    let mut log_records = Vec::new();
    for fact in facts {
        append_records(session, fact, &mut log_records);
    }
    let count = log_records.len();
    (ScopeLogs { log_records, ..Default::default() }.encode_to_vec(), count)
}

fn append_records(session: &SessionContext, fact: &Fact, records: &mut Vec<LogRecord>) {
    let ids = &session.ids;
    let mut record = |event: &str, time: Millis, span_id, delta: Option<i64>, attributes: Attributes| {
        let text = delta.map_or(event.into(), |delta| format!("{event}: {delta:+} tokens"));
        records.push(LogRecord {
            time_unix_nano: nanos(time),
            observed_time_unix_nano: nanos(fact.time),
            severity_number: SeverityNumber::Info.into(),
            event_name: format!("dsh.context.{event}"),
            body: Some(AnyValue { value: text.as_str().value() }),
            attributes: attributes.with("dsh.event", event).with("dsh.tokens.delta", delta).0,
            trace_id: ids.trace(fact.step.turn),
            span_id,
            ..Default::default()
        });
    };
    let loss = |tokens: Tokens| -(tokens as i64);
    match &fact.kind {
        FactKind::Compaction(compaction) => {
            let attributes = session.compaction_attributes(fact, compaction);
            record("compaction", fact.time, ids.fact(fact), Some(loss(compaction.reclaimed)), attributes);
        }
        FactKind::Cut(cut) if cut.by != ContextEvent::Compaction => {
            let span = if cut.by == ContextEvent::Prune { ids.fact(fact) } else { ids.turn(fact.step.turn) };
            record(cut.by.into_str(), fact.time, span, Some(cut.growth()), session.cut_attributes(fact, cut));
        }
        FactKind::Injection { from, tokens } => {
            let attributes = session
                .attributes(fact)
                .with("dsh.injection.producer", &from.producer)
                .with("dsh.injection.form", from.form.as_ref())
                .with("dsh.injection.skill", from.skill.as_ref());
            record("injection", fact.time, ids.turn(fact.step.turn), Some(*tokens as i64), attributes);
        }
        FactKind::ModelSwitch(ModelSwitch { unanswered: Some(earlier), from, from_window, .. }) => {
            let attributes = session.switch_attributes(fact, earlier, from, *from_window);
            record("model_switch", earlier.time, ids.switch(earlier), None, attributes);
        }
        FactKind::Request(request) => {
            if let Some(switch) = &request.switch {
                let attributes = session.switch_attributes(fact, switch, &fact.route, request.window);
                record("model_switch", switch.time, ids.switch(switch), request.lost_by_switch().map(loss), attributes);
            }
            if let Some(lost) = request.cache_break {
                let attributes = session.attributes(fact).with("dsh.cache.break_cause", lost.cause.into_str());
                record("cache_break", fact.time, ids.fact(fact), Some(loss(lost.lost_tokens)), attributes);
            }
        }
        _ => {}
    }
}
