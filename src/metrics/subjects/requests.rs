//! The samples of each request, which carry the request's own time.

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use crate::config::StoreLabels;
use crate::metrics::descriptor::{Metric, MetricKey, metrics};
use crate::metrics::recorder::Subject;
use crate::metrics::series::{Sample, Series, TimeSeries, Value};
use crate::model::{Category, Composition, ContextEvent, ContextEvents, Fact, FactKind, Millis, Tokens};

pub const SUBJECT: Subject = Subject { metrics: METRICS, ..Subject::EMPTY };

metrics! {
    /// Tokens that the model saw in this request. They add up to the provider's count.
    Context: Gauge "dsh_request_context_tokens" per Request { category: Category }
        "What filled the window, request by request?" => r#"dsh_request_context_tokens{session="$session"}[6h]"#;

    /// The request's ordinal in its session, from 1.
    Number: Gauge "dsh_request_number" per Request {}
        "Which request is this sample?" => r#"dsh_request_number{session="$session"}[6h]"#;

    /// The turn that the request belongs to.
    Turn: Gauge "dsh_request_turn" per Request {}
        "Where does each turn start?" => r#"dsh_request_turn{session="$session"}[6h]"#;

    /// The provider's count of the prompt, cached or not. Absent where it gave none.
    Prompt: Gauge "dsh_request_prompt_tokens" per Request {}
        "How large was each prompt really?" => r#"dsh_request_prompt_tokens{session="$session"}[6h]"#;

    /// Tokens moved since the request before: reclaimed by compaction, prune or rewrite, added by injection, or lost
    /// from the cache by model_switch.
    Event: Gauge "dsh_request_event_tokens" per Request { event: ContextEvent }
        "Where was the context cut, and by how much?" => r#"dsh_request_event_tokens{session="$session"}[6h]"#;
}

/// The values of one request. A dashboard draws them as one bar. States hold their JSON form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RequestSamples {
    /// Each request of a session has a millisecond of its own.
    pub time: Millis,
    number: u64,
    turn: u32,
    context: [Tokens; Category::COUNT],
    prompt: Option<Tokens>,
    events: ContextEvents,
}

impl RequestSamples {
    /// `None` for a fact that is no request.
    pub fn of(fact: &Fact) -> Option<Self> {
        let FactKind::Request(request) = &fact.kind else { return None };
        Some(Self {
            time: request.sample_time,
            number: fact.ordinal,
            turn: request.step.turn,
            context: request.tokens.0,
            prompt: request.usage.map(|usage| usage.prompt()),
            events: request.events,
        })
    }

    fn values(&self) -> impl Iterator<Item = (MetricKey, u64)> + use<> {
        let context = Composition(self.context).iter().map(|(category, tokens)| (Context { category }.key(), tokens));
        context
            .chain([(Number {}.key(), self.number), (Turn {}.key(), self.turn.into())])
            .chain(self.prompt.map(|tokens| (Prompt {}.key(), tokens)))
            .chain(self.events.iter().map(|(event, tokens)| (Event { event }.key(), tokens)))
    }

    pub fn samples(&self, session: &str) -> impl Iterator<Item = Sample> {
        let store = StoreLabels::default();
        self.values().map(move |(key, value)| Sample {
            series: Series::new(key, &[session], &store),
            value: Value::of(value as f64),
            time: Some(self.time),
        })
    }

    /// The same samples for many requests of a session, by series.
    pub fn time_series(requests: &[Self], session: &str) -> Vec<TimeSeries> {
        let mut columns: Vec<(MetricKey, Vec<_>)> = Vec::new();
        for request in requests {
            for (key, value) in request.values() {
                let point = (request.time, Some(Value::of(value as f64)));
                match columns.iter_mut().find(|(known, _)| *known == key) {
                    Some((_, points)) => points.push(point),
                    None => columns.push((key, vec![point])),
                }
            }
        }
        // A clock that was put right leaves requests out of order.
        columns.iter_mut().for_each(|(_, points)| points.sort_by_key(|(time, _)| *time));
        let store = StoreLabels::default();
        let time_series = |(key, points)| TimeSeries { series: Series::new(key, &[session], &store), start: 0, points };
        columns.into_iter().map(time_series).collect()
    }
}
