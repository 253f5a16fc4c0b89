//! OpenTelemetry's GenAI conventions, v0.1.0. Every name has the status Development, so all of them are here.
//!
//! These metrics are only counted for OTLP, and only sent by it. In the state their labels have the names that other
//! metrics use, so that the same limits apply.

use std::time::Duration;

use crate::agent::dsh::names::genai_provider;
use crate::metrics::descriptor::{Descriptor, Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Subject};
use crate::model::{Fact, FactKind, Name, Route, ToolOutcome, Usage};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, ..Subject::EMPTY };

pub const OPERATION: &str = "gen_ai.operation.name";
pub const PROVIDER: &str = "gen_ai.provider.name";
pub const REQUEST_MODEL: &str = "gen_ai.request.model";
pub const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
pub const TIME_TO_FIRST_CHUNK: &str = "gen_ai.response.time_to_first_chunk";
pub const CONVERSATION: &str = "gen_ai.conversation.id";
pub const COMPACTED: &str = "gen_ai.conversation.compacted";
pub const TOOL: &str = "gen_ai.tool.name";
pub const TOOL_CALL: &str = "gen_ai.tool.call.id";
pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub const CACHE_READ_TOKENS: &str = "gen_ai.usage.cache_read.input_tokens";
pub const CACHE_WRITE_TOKENS: &str = "gen_ai.usage.cache_write.input_tokens";
pub const REASONING_TOKENS: &str = "gen_ai.usage.reasoning.output_tokens";
pub const ERROR: &str = "error.type";

pub const CHAT: &str = "chat";
pub const EXECUTE_TOOL: &str = "execute_tool";
pub const INVOKE_AGENT: &str = "invoke_agent";

const fn geometric<const N: usize>(first: f64, factor: f64) -> [f64; N] {
    let (mut bounds, mut index) = ([first; N], 1);
    while index < N {
        bounds[index] = bounds[index - 1] * factor;
        index += 1;
    }
    bounds
}

const TOKENS: &[f64] = &geometric::<14>(1.0, 4.0);
const SECONDS: &[f64] = &geometric::<14>(0.01, 2.0);
const TURN_SECONDS: &[f64] = &geometric::<20>(0.1, 2.0);

metrics! {
    /// Input tokens, cached or not.
    Input: Counter "gen_ai.client.inference.usage.input_tokens" per Store
        { operation: &'static str, provider: Text, model: Text, modality: &'static str };

    /// Output tokens, reasoning included.
    Output: Counter "gen_ai.client.inference.usage.output_tokens" per Store
        { operation: &'static str, provider: Text, model: Text, modality: &'static str };

    /// Input tokens read from the cache.
    CacheRead: Counter "gen_ai.client.inference.usage.cache_read.input_tokens" per Store
        { operation: &'static str, provider: Text, model: Text, modality: &'static str };

    /// Input tokens written to the cache.
    CacheWrite: Counter "gen_ai.client.inference.usage.cache_write.input_tokens" per Store
        { operation: &'static str, provider: Text, model: Text, modality: &'static str };

    /// Output tokens spent on reasoning.
    Reasoning: Counter "gen_ai.client.inference.usage.reasoning.output_tokens" per Store
        { operation: &'static str, provider: Text, model: Text };

    /// Input tokens of a request.
    CallInput: Histogram(TOKENS) "gen_ai.client.inference.operation.input_tokens" per Store
        { operation: &'static str, provider: Text, model: Text, code: Text };

    /// Output tokens of a request.
    CallOutput: Histogram(TOKENS) "gen_ai.client.inference.operation.output_tokens" per Store
        { operation: &'static str, provider: Text, model: Text, code: Text };

    /// How long a request took, retries included.
    CallDuration: Histogram(SECONDS) "gen_ai.client.inference.duration" per Store
        { operation: &'static str, provider: Text, model: Text, code: Text };

    /// The wait for a request's first output.
    FirstChunk: Histogram(SECONDS) "gen_ai.client.inference.time_to_first_chunk" per Store
        { operation: &'static str, provider: Text, model: Text, code: Text };

    /// How long a tool call took.
    ToolDuration: Histogram(SECONDS) "gen_ai.execute_tool.duration" per Store
        { tool: Text, code: Text };

    /// How long a turn took.
    TurnDuration: Histogram(TURN_SECONDS) "gen_ai.invoke_agent.duration" per Store
        { code: Text };
}

pub fn unit(metric: &Descriptor) -> &'static str {
    if metric.name.ends_with("_tokens") { "{token}" } else { "s" }
}

/// The attribute that a label of these metrics stands for.
pub fn attribute(label: &str) -> &str {
    match label {
        "operation" => OPERATION,
        "provider" => PROVIDER,
        "model" => REQUEST_MODEL,
        "modality" => "gen_ai.token.modality",
        "tool" => TOOL,
        "code" => ERROR,
        of_a_store => of_a_store,
    }
}

pub fn provider(route: &Route) -> &str {
    genai_provider(&route.provider)
}

/// The model that was asked for, if the log says.
pub fn model(route: &Route) -> Option<&Name> {
    (*route != Route::UNKNOWN).then_some(&route.model)
}

/// The `error.type` of a tool call.
pub fn tool_error(outcome: ToolOutcome) -> Option<&'static str> {
    (outcome != ToolOutcome::Ok).then(|| outcome.into_str())
}

fn count(counters: &mut Counters, fact: &Fact, _: FactContext) {
    let mut call = Call { counters, route: &fact.route };
    match &fact.kind {
        FactKind::Usage { usage, .. } => call.add_usage(usage),
        FactKind::Request(request) => {
            call.observe(request.usage.unwrap_or_default(), request.latency, request.time_to_first_token, "");
        }
        FactKind::ToolCall(tool) => {
            let code = text(tool_error(tool.outcome).unwrap_or_default());
            counters.observe(ToolDuration { tool: text(&tool.tool), code }, tool.duration);
        }
        FactKind::TurnEnded(end) => {
            if let Some(request) = end.unanswered.as_ref().filter(|request| request.duration.is_some()) {
                call.observe(Usage::default(), request.duration, None, &request.error);
            }
            counters.observe(TurnDuration { code: text(end.error.as_deref().unwrap_or_default()) }, end.duration);
        }
        _ => {}
    }
}

/// Records a model call on a route.
struct Call<'a> {
    counters: &'a mut Counters,
    route: &'a Route,
}

/// Makes a metric with the labels of a model call, and these further ones.
macro_rules! of_call {
    ($call:ident, $metric:ident $(, $label:ident: $value:expr)?) => {
        $metric {
            operation: CHAT,
            provider: text(provider($call.route)),
            model: text(model($call.route).map_or("", Name::as_str)),
            $($label: $value)?
        }
    };
}

impl Call<'_> {
    fn add_usage(&mut self, usage: &Usage) {
        // The conventions' counters take positive amounts only.
        let positive = |tokens: u64| (tokens > 0).then_some(tokens);
        self.counters.add(of_call!(self, Input, modality: "unknown"), positive(usage.prompt()));
        self.counters.add(of_call!(self, Output, modality: "unknown"), positive(usage.output));
        self.counters.add(of_call!(self, CacheRead, modality: "unknown"), positive(usage.cache_read));
        self.counters.add(of_call!(self, CacheWrite, modality: "unknown"), positive(usage.cache_write));
        self.counters.add(of_call!(self, Reasoning), positive(usage.reasoning));
    }

    fn observe(&mut self, usage: Usage, duration: Option<Duration>, first_chunk: Option<Duration>, error: &str) {
        self.counters.observe(of_call!(self, CallInput, code: text(error)), usage.prompt());
        self.counters.observe(of_call!(self, CallOutput, code: text(error)), usage.output);
        self.counters.observe(of_call!(self, CallDuration, code: text(error)), duration);
        self.counters.observe(of_call!(self, FirstChunk, code: text(error)), first_chunk);
    }
}
