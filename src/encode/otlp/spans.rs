//! A trace for each turn. Every span comes from one fact, so nothing has to be remembered between them.

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ScopeSpans, Span, Status};
use prost::Message;

use super::attributes::Attributes;
use super::{Narrator, nanos};
use crate::agent::dsh::{Millis, Route};
use crate::config::MAX_LABEL_CHARS;
use crate::fold::{
    Compaction, CompactionOutcome, ContextEvent, Cut, Fact, Request, Switch, ToolCall, ToolOutcome, What,
};
use crate::metrics::{genai, truncated};

/// The attributes of the categories, in their order.
const CATEGORIES: [&str; 6] = [
    "dsh.context.system_tokens",
    "dsh.context.tool_schemas_tokens",
    "dsh.context.user_tokens",
    "dsh.context.injected_tokens",
    "dsh.context.assistant_tokens",
    "dsh.context.tool_results_tokens",
];

impl Narrator<'_> {
    /// The body of a parcel, and its number of spans.
    pub fn spans(&self, facts: &[&Fact]) -> (Vec<u8>, usize) {
        let mut spans = Vec::new();
        for fact in facts {
            match &fact.what {
                What::TurnEnded { reason, code, started, unanswered } => {
                    if let Some((from, until)) = *unanswered {
                        let until = if genai::is_repair(reason) { from } else { until };
                        spans.push(failed(
                            self.call(fact, (from, until), self.of_call(fact)),
                            Some(code.as_ref().unwrap_or(reason)),
                        ));
                    }
                    spans.push(failed(self.turn(fact, reason, *started), genai::turn_error(reason, code.as_deref())));
                }
                What::Request(request) => {
                    spans.extend(request.switch.as_ref().map(|switch| self.answered_switch(fact, switch, request)));
                    spans.push(self.chat(fact, request));
                }
                What::Switch(Switch { unanswered: Some(earlier), from, from_window, .. }) => {
                    let attributes = self.of_switch(fact, earlier, from, *from_window);
                    spans.push(failed(self.switch(fact, earlier, attributes), Some("unanswered")));
                }
                What::ToolCall(call) => spans.push(failed(self.tool(fact, call), genai::tool_error(call.outcome))),
                What::Compaction(compaction) => spans.push(self.compaction(fact, compaction)),
                What::Cut(cut) if cut.by == ContextEvent::Prune => {
                    spans.push(self.span(fact, "prune", (fact.time, fact.time), self.of_cut(fact, cut)));
                }
                _ => {}
            }
        }
        let count = spans.len();
        (ScopeSpans { spans, ..Default::default() }.encode_to_vec(), count)
    }

    fn span(&self, fact: &Fact, name: &str, (from, until): (Millis, Millis), attributes: Attributes) -> Span {
        Span {
            trace_id: self.ids.trace(fact.step.turn),
            span_id: self.ids.fact(fact),
            parent_span_id: self.ids.turn(fact.step.turn),
            name: truncated(name, MAX_LABEL_CHARS).into(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanos(from),
            end_time_unix_nano: nanos(until.max(from)),
            attributes: attributes.0,
            ..Default::default()
        }
    }

    /// A turn that crash repair closed ends with its last real event, whose time the harness copies.
    fn turn(&self, fact: &Fact, reason: &crate::agent::dsh::Name, started: Option<Millis>) -> Span {
        let attributes = with_route(self.of_fact(fact).with(genai::OPERATION, genai::INVOKE_AGENT), &fact.route)
            .with("dsh.turn.end_reason", reason)
            .with("dsh.session.kind", self.header.kind())
            .with("dsh.session.parent", self.header.parent.as_ref());
        let span = self.span(fact, genai::INVOKE_AGENT, (started.unwrap_or(fact.time), fact.time), attributes);
        Span { span_id: self.ids.turn(fact.step.turn), parent_span_id: Vec::new(), ..span }
    }

    fn call(&self, fact: &Fact, times: (Millis, Millis), attributes: Attributes) -> Span {
        let name = genai::model(&fact.route).map_or(genai::CHAT.into(), |model| format!("{} {model}", genai::CHAT));
        Span { kind: SpanKind::Client.into(), ..self.span(fact, &name, times, attributes) }
    }

    fn chat(&self, fact: &Fact, request: &Request) -> Span {
        let composition = CATEGORIES.into_iter().zip(request.context.iter());
        let mut attributes = composition
            .fold(self.of_call(fact), |attributes, (key, (_, tokens))| attributes.with(key, tokens))
            .with("dsh.context.window_tokens", request.window)
            .with("dsh.request.number", fact.ordinal)
            .with("dsh.response.interrupted", request.interrupted)
            .with("dsh.cache.break_cause", request.cache_break.map(|lost| lost.cause.name()))
            .with("dsh.cache.lost_tokens", request.cache_break.map(|lost| lost.lost_tokens))
            .with(genai::RESPONSE_MODEL, request.served_by.as_ref())
            .with(genai::FINISH_REASONS, request.finish.as_ref().map(|reason| [reason]))
            .with(genai::TIME_TO_FIRST_CHUNK, request.time_to_first_token().map(|wait| wait as f64 / 1000.0))
            .with(genai::COMPACTED, request.compacted);
        if let Some(usage) = &request.usage {
            attributes = attributes
                .with(genai::INPUT_TOKENS, usage.prompt())
                .with(genai::OUTPUT_TOKENS, usage.output)
                .with(genai::CACHE_READ_TOKENS, usage.cache_read)
                .with(genai::CACHE_WRITE_TOKENS, usage.cache_write)
                .with(genai::REASONING_TOKENS, Some(usage.reasoning).filter(|tokens| *tokens > 0))
                .with("dsh.cost_usd", fact.cost(usage, self.prices));
        }
        self.call(fact, (request.started.unwrap_or(fact.time), fact.time), attributes)
    }

    fn answered_switch(&self, fact: &Fact, switch: &Switch, request: &Request) -> Span {
        let cost = request.cache_break.and_then(|lost| fact.cost_of_break(&lost, self.prices));
        let attributes = self
            .of_switch(fact, switch, &fact.route, request.window)
            .with("dsh.cache.lost_tokens", lost_by_switch(request))
            .with("dsh.cache.lost_cost_usd", cost);
        self.switch(fact, switch, attributes)
    }

    fn switch(&self, fact: &Fact, switch: &Switch, attributes: Attributes) -> Span {
        Span { span_id: self.ids.switch(switch), ..self.span(fact, "model_switch", (switch.at, fact.time), attributes) }
    }

    fn tool(&self, fact: &Fact, call: &ToolCall) -> Span {
        let attributes = self
            .of_fact(fact)
            .with(genai::OPERATION, genai::EXECUTE_TOOL)
            .with(genai::TOOL, &call.tool)
            .with(genai::TOOL_CALL, &call.call_id)
            .with("dsh.tool.result_tokens", call.result_tokens);
        let from = call.started.unwrap_or(fact.time);
        // Nothing says when an interrupted call stopped.
        let until = if call.outcome == ToolOutcome::Interrupted { from } else { fact.time };
        let span = self.span(fact, &format!("{} {}", genai::EXECUTE_TOOL, call.tool), (from, until), attributes);
        match call.number {
            Some(number) => Span { span_id: self.ids.tool_call(fact.step.turn, number), ..span },
            None => span,
        }
    }

    fn compaction(&self, fact: &Fact, compaction: &Compaction) -> Span {
        let span = self.span(fact, "compaction", (compaction.started, fact.time), self.of_compaction(fact, compaction));
        failed(span, (compaction.outcome != CompactionOutcome::Completed).then(|| compaction.outcome.name()))
    }

    pub(super) fn of_fact(&self, fact: &Fact) -> Attributes {
        self.common.clone().with("dsh.turn", fact.step.turn)
    }

    fn of_call(&self, fact: &Fact) -> Attributes {
        with_route(self.of_fact(fact).with(genai::OPERATION, genai::CHAT), &fact.route).with("dsh.step", fact.step.step)
    }

    pub(super) fn of_switch(&self, fact: &Fact, switch: &Switch, to: &Route, to_window: Option<u64>) -> Attributes {
        self.of_fact(fact)
            .with("dsh.switch.from_provider", &switch.from.provider)
            .with("dsh.switch.from_model", &switch.from.model)
            .with("dsh.switch.from_window_tokens", switch.from_window)
            .with("dsh.switch.to_provider", &to.provider)
            .with("dsh.switch.to_model", &to.model)
            .with("dsh.switch.to_window_tokens", to_window)
    }

    pub(super) fn of_compaction(&self, fact: &Fact, compaction: &Compaction) -> Attributes {
        self.of_fact(fact)
            .with("dsh.compaction.trigger", compaction.trigger.name())
            .with("dsh.compaction.outcome", compaction.outcome.name())
            .with("dsh.context.reclaimed_tokens", compaction.reclaimed)
    }

    pub(super) fn of_cut(&self, fact: &Fact, cut: &Cut) -> Attributes {
        self.of_fact(fact)
            .with("dsh.context.removed_tokens", cut.removed)
            .with("dsh.context.added_tokens", cut.added)
            .with("dsh.context.reclaimed_tokens", cut.reclaimed())
    }
}

/// The cached tokens that the first request after a switch sent again. Unknown without usage.
pub fn lost_by_switch(request: &Request) -> Option<u64> {
    request.usage.and(request.events[ContextEvent::ModelSwitch as usize])
}

fn with_route(attributes: Attributes, route: &Route) -> Attributes {
    attributes
        .with(genai::PROVIDER, truncated(genai::provider(&route.provider), MAX_LABEL_CHARS))
        .with(genai::REQUEST_MODEL, genai::model(route))
}

fn failed(span: Span, error: Option<&str>) -> Span {
    let Some(error) = error else { return span };
    let attributes = Attributes(span.attributes).with(genai::ERROR, truncated(error, MAX_LABEL_CHARS)).0;
    Span { attributes, status: Some(Status { code: StatusCode::Error.into(), ..Default::default() }), ..span }
}
