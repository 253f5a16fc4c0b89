//! OpenTelemetry's GenAI conventions, v0.1.0. Every name has the status Development, so all of them are here.
//!
//! Their metrics are only counted for OTLP, and only sent by it. In the state their labels have the catalog's names,
//! so that the same caps apply.

use foldhash::HashMap;

use super::Kind::{Counter, Histogram};
use super::{Amount, Group, Metric, Scope, Series};
use crate::agent::dsh::{Name, Route};
use crate::fold::{Fact, ToolOutcome, What};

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

const USAGE: &[&str] = &["operation", "provider", "model", "modality"];
const CALL: &[&str] = &["operation", "provider", "model", "code"];

macro_rules! metrics {
    ($($id:ident: $kind:expr, $name:literal, $labels:expr, $help:literal;)+) => {
        $(static $id: Metric =
            Metric { name: $name, kind: $kind, group: Group::Store, labels: $labels, help: $help, question: "", query: "" };)+

        pub static ALL: &[&Metric] = &[$(&$id),+];
    };
}

metrics! {
    INPUT: Counter, "gen_ai.client.inference.usage.input_tokens", USAGE, "Input tokens, cached or not.";
    OUTPUT: Counter, "gen_ai.client.inference.usage.output_tokens", USAGE, "Output tokens, reasoning included.";
    CACHE_READ: Counter, "gen_ai.client.inference.usage.cache_read.input_tokens", USAGE, "Input tokens read from the cache.";
    CACHE_WRITE: Counter, "gen_ai.client.inference.usage.cache_write.input_tokens", USAGE, "Input tokens written to the cache.";
    REASONING: Counter, "gen_ai.client.inference.usage.reasoning.output_tokens", USAGE, "Output tokens spent on reasoning.";
    CALL_INPUT: Histogram(TOKENS), "gen_ai.client.inference.operation.input_tokens", CALL, "Input tokens of a request.";
    CALL_OUTPUT: Histogram(TOKENS), "gen_ai.client.inference.operation.output_tokens", CALL, "Output tokens of a request.";
    DURATION: Histogram(SECONDS), "gen_ai.client.inference.duration", CALL, "How long a request took, retries included.";
    FIRST_CHUNK: Histogram(SECONDS), "gen_ai.client.inference.time_to_first_chunk", CALL, "The wait for a request's first output.";
    TOOL_DURATION: Histogram(SECONDS), "gen_ai.execute_tool.duration", &["tool", "code"], "How long a tool call took.";
    TURN_DURATION: Histogram(TURN_SECONDS), "gen_ai.invoke_agent.duration", &["code"], "How long a turn took.";
}

/// Whether this metric is one of the conventions'.
pub fn has(metric: &Metric) -> bool {
    metric.name.starts_with("gen_ai.")
}

pub fn unit(metric: &Metric) -> &'static str {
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

/// The conventions' name for the provider of a route.
pub fn provider(route_provider: &str) -> &str {
    match route_provider {
        "deepseek-official" => "deepseek",
        "amazon-bedrock" => "aws.bedrock",
        "azure-openai-responses" => "azure.ai.openai",
        "google" => "gcp.gemini",
        "google-vertex" => "gcp.vertex_ai",
        "mistral" => "mistral_ai",
        "moonshotai" | "moonshotai-cn" => "moonshot_ai",
        "openai-codex" => "openai",
        "xai" => "x_ai",
        other => other,
    }
}

/// The model that was asked for, if the log says.
pub fn model(route: &Route) -> Option<&Name> {
    (*route != Route::UNKNOWN).then_some(&route.model)
}

/// The `error.type` of a turn that ended for this reason.
pub fn turn_error<'a>(reason: &'a str, code: Option<&'a str>) -> Option<&'a str> {
    matches!(reason, "error" | "interrupted").then(|| code.unwrap_or(reason))
}

/// Whether the harness ended a turn in hindsight, so that the time of its end means nothing.
pub fn is_repair(reason: &str) -> bool {
    matches!(reason, "interrupted" | "forked")
}

/// The `error.type` of a tool call.
pub fn tool_error(outcome: ToolOutcome) -> Option<&'static str> {
    (outcome != ToolOutcome::Ok).then(|| outcome.name())
}

/// What these facts add to the metrics.
pub fn tally<'a>(facts: &[&'a Fact], scope: &'a Scope) -> impl Iterator<Item = (Series, Amount)> + use<'a> {
    // Unused places are `None` and not `""`, which `memcmp` is very slow to compare on some processors.
    let mut sums: HashMap<(&Metric, [Option<&str>; 4]), Amount> = HashMap::default();
    for fact in facts {
        let mut record = |metric: &'static Metric, labels: [&'a str; 4], amount: u64| {
            let value = amount as f64 / if unit(metric) == "s" { 1000.0 } else { 1.0 };
            if amount > 0 || metric.kind != Counter {
                sums.entry((metric, labels.map(|value| (!value.is_empty()).then_some(value))))
                    .or_default()
                    .record(metric.kind, value);
            }
        };
        let model = model(&fact.route).map_or("", Name::as_str);
        let call = |last: &'a str| [CHAT, provider(&fact.route.provider), model, last];
        match &fact.what {
            What::Spend { usage, .. } => {
                record(&INPUT, call("unknown"), usage.prompt());
                record(&OUTPUT, call("unknown"), usage.output);
                record(&CACHE_READ, call("unknown"), usage.cache_read);
                record(&CACHE_WRITE, call("unknown"), usage.cache_write);
                record(&REASONING, call(""), usage.reasoning);
            }
            What::Request(request) => {
                let usage = request.usage.unwrap_or_default();
                record(&CALL_INPUT, call(""), usage.prompt());
                record(&CALL_OUTPUT, call(""), usage.output);
                request.started.into_iter().for_each(|started| record(&DURATION, call(""), fact.since(started)));
                request.time_to_first_token().into_iter().for_each(|wait| record(&FIRST_CHUNK, call(""), wait));
            }
            What::ToolCall(tool) if tool.outcome != ToolOutcome::Interrupted => {
                let labels = [&tool.tool, tool_error(tool.outcome).unwrap_or(""), "", ""];
                tool.started.into_iter().for_each(|started| record(&TOOL_DURATION, labels, fact.since(started)));
            }
            What::TurnEnded { reason, code, started, unanswered } if !is_repair(reason) => {
                let labels = [turn_error(reason, code.as_deref()).unwrap_or(""), "", "", ""];
                started.iter().for_each(|started| record(&TURN_DURATION, labels, fact.since(*started)));
                if let Some((from, until)) = unanswered {
                    let failed = call(code.as_ref().unwrap_or(reason));
                    record(&CALL_INPUT, failed, 0);
                    record(&CALL_OUTPUT, failed, 0);
                    record(&DURATION, failed, (until - from).max(0) as u64);
                }
            }
            _ => {}
        }
    }
    sums.into_iter().map(|((metric, labels), amount)| {
        (Series::new(metric, labels.map(Option::unwrap_or_default), &scope.store), amount)
    })
}
