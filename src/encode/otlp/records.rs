//! A log record for each event that changes a context or its cache.

use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ScopeLogs, SeverityNumber};
use prost::Message;

use super::attributes::{Attribute, Attributes};
use super::spans::lost_by_switch;
use super::{Narrator, nanos};
use crate::fold::{ContextEvent, Fact, Switch, What};

impl Narrator<'_> {
    /// The body of a parcel, and its number of records.
    pub fn records(&self, facts: &[&Fact]) -> (Vec<u8>, usize) {
        let mut log_records = Vec::new();
        for fact in facts {
            let mut tell = |event: &str, time, span_id, delta: Option<i64>, attributes: Attributes| {
                let text = delta.map_or(event.into(), |delta| format!("{event}: {delta:+} tokens"));
                log_records.push(LogRecord {
                    time_unix_nano: nanos(time),
                    observed_time_unix_nano: nanos(fact.time),
                    severity_number: SeverityNumber::Info.into(),
                    event_name: format!("dsh.context.{event}"),
                    body: Some(AnyValue { value: text.as_str().value() }),
                    attributes: attributes.with("dsh.event", event).with("dsh.tokens.delta", delta).0,
                    trace_id: self.ids.trace(fact.step.turn),
                    span_id,
                    ..Default::default()
                });
            };
            let (own, turn) = (|| self.ids.fact(fact), || self.ids.turn(fact.step.turn));
            let less = |tokens: u64| -(tokens as i64);
            match &fact.what {
                What::Compaction(compaction) => {
                    let attributes = self.of_compaction(fact, compaction);
                    tell("compaction", fact.time, own(), Some(less(compaction.reclaimed)), attributes);
                }
                What::Cut(cut) if cut.by != ContextEvent::Compaction => {
                    let span = if cut.by == ContextEvent::Prune { own() } else { turn() };
                    let delta = cut.added as i64 - cut.removed as i64;
                    tell(cut.by.name(), fact.time, span, Some(delta), self.of_cut(fact, cut));
                }
                What::Injection { from, tokens } => {
                    let attributes = self
                        .of_fact(fact)
                        .with("dsh.injection.producer", &from.producer)
                        .with("dsh.injection.form", from.form.as_ref())
                        .with("dsh.injection.skill", from.skill.as_ref());
                    tell("injection", fact.time, turn(), Some(*tokens as i64), attributes);
                }
                What::Switch(Switch { unanswered: Some(earlier), from, from_window, .. }) => {
                    let attributes = self.of_switch(fact, earlier, from, *from_window);
                    tell("model_switch", earlier.at, self.ids.switch(earlier), None, attributes);
                }
                What::Request(request) => {
                    if let Some(switch) = &request.switch {
                        let attributes = self.of_switch(fact, switch, &fact.route, request.window);
                        tell(
                            "model_switch",
                            switch.at,
                            self.ids.switch(switch),
                            lost_by_switch(request).map(less),
                            attributes,
                        );
                    }
                    if let Some(lost) = request.cache_break {
                        let attributes = self.of_fact(fact).with("dsh.cache.break_cause", lost.cause.name());
                        tell("cache_break", fact.time, own(), Some(less(lost.lost_tokens)), attributes);
                    }
                }
                _ => {}
            }
        }
        let count = log_records.len();
        (ScopeLogs { log_records, ..Default::default() }.encode_to_vec(), count)
    }
}
