//! A trace for each turn. Every span comes from one fact, so nothing has to be remembered between facts.

use std::time::Duration;

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ScopeSpans, Span, Status};
use prost::Message;

use super::attributes::{Attributes, nanos};
use super::session::SessionContext;
use crate::metrics::genai;
use crate::model::{
    Compaction, CompactionOutcome, ContextEvent, Fact, FactKind, MAX_LABEL_CHARS, Millis, ModelSwitch, Request, Route,
    ToolCall, TurnEnd, elapsed, truncated,
};

/// The attributes of the categories, in their order.
const CATEGORIES: [&str; 6] = [
    "dsh.context.system_tokens",
    "dsh.context.tool_schemas_tokens",
    "dsh.context.user_tokens",
    "dsh.context.injected_tokens",
    "dsh.context.assistant_tokens",
    "dsh.context.tool_results_tokens",
];

/// The body of a batch, and its number of spans.
pub fn encode_spans(session: &SessionContext, facts: &[Fact]) -> (Vec<u8>, usize) {
    let mut spans = Vec::new();
    for fact in facts {
        SpanBuilder { session, fact }.append(&mut spans);
    }
    let count = spans.len();
    (ScopeSpans { spans, ..Default::default() }.encode_to_vec(), count)
}

/// Builds the spans of one fact.
struct SpanBuilder<'a> {
    session: &'a SessionContext<'a>,
    fact: &'a Fact,
}

impl SpanBuilder<'_> {
    fn append(&self, spans: &mut Vec<Span>) {
        let Self { session, fact } = self;
        match &fact.kind {
            FactKind::TurnEnded(end) => {
                if let Some(request) = &end.unanswered {
                    let span = self.model_call(Some(request.started), request.duration, self.call_attributes());
                    spans.push(with_error(span, Some(&request.error)));
                }
                spans.push(with_error(self.turn(end), end.error.as_deref()));
            }
            FactKind::Request(request) => {
                spans.extend(request.switch.as_ref().map(|switch| self.answered_switch(switch, request)));
                spans.push(self.chat(request));
            }
            FactKind::ModelSwitch(ModelSwitch { unanswered: Some(earlier), from, from_window, .. }) => {
                let attributes = session.switch_attributes(fact, earlier, from, *from_window);
                spans.push(with_error(self.switch(earlier, attributes), Some("unanswered")));
            }
            FactKind::ToolCall(call) => spans.push(with_error(self.tool(call), genai::tool_error(call.outcome))),
            FactKind::Compaction(compaction) => spans.push(self.compaction(compaction)),
            FactKind::Cut(cut) if cut.by == ContextEvent::Prune => {
                spans.push(self.span("prune", None, None, session.cut_attributes(fact, cut)));
            }
            _ => {}
        }
    }

    /// A span whose start is unknown is at the fact's time. One whose duration is unknown has none.
    fn span(&self, name: &str, start: Option<Millis>, duration: Option<Duration>, attributes: Attributes) -> Span {
        let (ids, turn) = (&self.session.ids, self.fact.step.turn);
        let start = start.unwrap_or(self.fact.time);
        Span {
            trace_id: ids.trace(turn),
            span_id: ids.fact(self.fact),
            parent_span_id: ids.turn(turn),
            name: truncated(name, MAX_LABEL_CHARS).into(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanos(start),
            end_time_unix_nano: nanos(start + duration.unwrap_or_default().as_millis() as Millis),
            attributes: attributes.0,
            ..Default::default()
        }
    }

    /// A turn that was ended afterwards lasts until its last event, so that it covers its other spans.
    fn turn(&self, end: &TurnEnd) -> Span {
        let header = self.session.header;
        let attributes = self.session.attributes(self.fact).with(genai::OPERATION, genai::INVOKE_AGENT);
        let attributes = with_route(attributes, &self.fact.route)
            .with("dsh.turn.end_reason", &end.reason)
            .with("dsh.session.kind", header.kind.into_str())
            .with("dsh.session.parent", header.parent.as_ref());
        let duration = end.started.map(|started| elapsed(started, self.fact.time));
        let span = self.span(genai::INVOKE_AGENT, end.started, duration, attributes);
        Span { span_id: self.session.ids.turn(self.fact.step.turn), parent_span_id: Vec::new(), ..span }
    }

    fn model_call(&self, start: Option<Millis>, duration: Option<Duration>, attributes: Attributes) -> Span {
        let name =
            genai::model(&self.fact.route).map_or(genai::CHAT.into(), |model| format!("{} {model}", genai::CHAT));
        Span { kind: SpanKind::Client.into(), ..self.span(&name, start, duration, attributes) }
    }

    fn call_attributes(&self) -> Attributes {
        let attributes = self.session.attributes(self.fact).with(genai::OPERATION, genai::CHAT);
        with_route(attributes, &self.fact.route).with("dsh.step", self.fact.step.step)
    }

    fn chat(&self, request: &Request) -> Span {
        let mut attributes = self.call_attributes();
        for (key, tokens) in CATEGORIES.into_iter().zip(request.tokens.0) {
            attributes = attributes.with(key, tokens);
        }
        attributes = attributes
            .with("dsh.context.window_tokens", request.window)
            .with("dsh.request.number", self.fact.ordinal)
            .with("dsh.response.interrupted", request.interrupted)
            .with("dsh.cache.break_cause", request.cache_break.map(|lost| lost.cause.into_str()))
            .with("dsh.cache.miss", request.cache_break.map(|lost| lost.miss.into_str()))
            .with("dsh.cache.lost_tokens", request.cache_break.map(|lost| lost.lost_tokens))
            .with(genai::RESPONSE_MODEL, request.served_by.as_ref())
            .with(genai::FINISH_REASONS, request.finish_reason.as_ref().map(|reason| [reason]))
            .with(genai::TIME_TO_FIRST_CHUNK, request.time_to_first_token)
            .with(genai::COMPACTED, request.compacted);
        if let Some(usage) = &request.usage {
            let cost = self.session.prices.cost(self.fact, usage);
            attributes = self
                .with_cost_of_break(attributes, request)
                .with(genai::INPUT_TOKENS, usage.prompt())
                .with(genai::OUTPUT_TOKENS, usage.output)
                .with(genai::CACHE_READ_TOKENS, usage.cache_read)
                .with(genai::CACHE_WRITE_TOKENS, usage.cache_write)
                .with(genai::REASONING_TOKENS, Some(usage.reasoning).filter(|tokens| *tokens > 0))
                .with("dsh.cost_usd", cost.known)
                .with("dsh.list_cost_usd", cost.list);
        }
        self.model_call(request.started, request.latency, attributes)
    }

    fn answered_switch(&self, switch: &ModelSwitch, request: &Request) -> Span {
        let Self { session, fact } = self;
        let attributes = session
            .switch_attributes(fact, switch, &fact.route, request.window)
            .with("dsh.cache.lost_tokens", request.lost_by_switch());
        self.switch(switch, self.with_cost_of_break(attributes, request))
    }

    fn with_cost_of_break(&self, attributes: Attributes, request: &Request) -> Attributes {
        let cost = self.session.prices.cost_of_break(self.fact, request);
        attributes.with("dsh.cache.lost_cost_usd", cost.known).with("dsh.cache.lost_list_cost_usd", cost.list)
    }

    fn switch(&self, switch: &ModelSwitch, attributes: Attributes) -> Span {
        let span = self.span("model_switch", Some(switch.time), Some(elapsed(switch.time, self.fact.time)), attributes);
        Span { span_id: self.session.ids.switch(switch), ..span }
    }

    fn tool(&self, call: &ToolCall) -> Span {
        let attributes = self
            .session
            .attributes(self.fact)
            .with(genai::OPERATION, genai::EXECUTE_TOOL)
            .with(genai::TOOL, &call.tool)
            .with(genai::TOOL_CALL, &call.call_id)
            .with("dsh.tool.result_tokens", call.result_tokens);
        let name = format!("{} {}", genai::EXECUTE_TOOL, call.tool);
        let span = self.span(&name, call.started, call.duration, attributes);
        match call.number {
            Some(number) => Span { span_id: self.session.ids.tool_call(self.fact.step.turn, number), ..span },
            None => span,
        }
    }

    fn compaction(&self, compaction: &Compaction) -> Span {
        let attributes = self.session.compaction_attributes(self.fact, compaction);
        let span = self.span("compaction", Some(compaction.started), compaction.duration, attributes);
        with_error(span, (compaction.outcome != CompactionOutcome::Completed).then(|| compaction.outcome.into_str()))
    }
}

fn with_route(attributes: Attributes, route: &Route) -> Attributes {
    attributes
        .with(genai::PROVIDER, truncated(genai::provider(route), MAX_LABEL_CHARS))
        .with(genai::REQUEST_MODEL, genai::model(route))
}

fn with_error(span: Span, error: Option<&str>) -> Span {
    let Some(error) = error else { return span };
    let attributes = Attributes(span.attributes).with(genai::ERROR, truncated(error, MAX_LABEL_CHARS)).0;
    Span { attributes, status: Some(Status { code: StatusCode::Error.into(), ..Default::default() }), ..span }
}
