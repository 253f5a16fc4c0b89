//! Tools: their schemas, their calls and their results.

use crate::metrics::descriptor::{Descriptor, SECONDS, Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Category, Fact, FactKind, MessageSource, ToolOutcome};
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, set_gauges };

metrics! {
    /// Tokens of each of the five largest tool schemas.
    LargestSchemas: Gauge "dsh_context_tool_schema_tokens" per Session { tool: Text }
        "Which schemas take the most room?" => "max by (tool) (dsh_context_tool_schema_tokens)";

    /// Tool calls that have a result, those inside code tools included: ok, error or interrupted.
    Executions: Counter "dsh_tool_executions_total" per Project { tool: Text, outcome: ToolOutcome }
        "Which tools fail?" => r#"sum by (tool) (increase(dsh_tool_executions_total{outcome="error"}[1d]))"#;

    /// Tokens of tool results, as the first request after each measured them.
    ResultTokens: Counter "dsh_tool_result_tokens_total" per Project { tool: Text }
        "Which tools answer at length?"
        => "sum by (tool) (increase(dsh_tool_result_tokens_total[1d])) / sum by (tool) (increase(dsh_tool_executions_total[1d]))";

    /// Result tokens times the requests that carried them. It adds up to the sent tokens of the category tool_results.
    Rent: Counter "dsh_tool_rent_tokens_total" per Project { tool: Text }
        "Whose results cost the most over time?" => "topk(5, sum by (tool) (increase(dsh_tool_rent_tokens_total[7d])))";

    /// Tokens of a tool's schema, summed over the requests that offered it.
    SchemasSent: Counter "dsh_tool_schema_sent_tokens_total" per Project { tool: Text }
        "Which tools are sent and never called?"
        => "sum by (tool) (increase(dsh_tool_schema_sent_tokens_total[7d])) unless sum by (tool) (increase(dsh_tool_executions_total[7d])) > 0";

    /// From a tool call to its result.
    Duration: Histogram(SECONDS) "dsh_tool_execution_duration_seconds" per Store { tool: Text }
        "Which tools keep agents waiting?"
        => "topk(5, sum by (tool) (increase(dsh_tool_execution_duration_seconds_sum[1d])))";
}

/// Whether a tool that only this metric names gives up its name for one that is called, where there is no room for both.
pub fn is_minor(metric: &Descriptor) -> bool {
    metric == SchemasSent::DESCRIPTOR
}

fn count(counters: &mut Counters, fact: &Fact, _: FactContext) {
    match &fact.kind {
        FactKind::ToolCall(call) => {
            counters.add(Executions { tool: text(&call.tool), outcome: call.outcome }, 1);
            counters.observe(Duration { tool: text(&call.tool) }, call.duration);
        }
        FactKind::Request(request) => {
            for rent in request.rent.iter().filter(|rent| rent.category == Category::ToolResults) {
                counters.add(Rent { tool: text(&rent.source) }, rent.tokens);
            }
            for message in &request.new_messages {
                if let MessageSource::Tool(tool) = &message.from {
                    counters.add(ResultTokens { tool: text(tool) }, message.tokens);
                }
            }
            for (tool, tokens) in request.schemas() {
                counters.add(SchemasSent { tool: text(&tool.name) }, tokens);
            }
        }
        _ => {}
    }
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, _: &Lineage) {
    for tool in &session.largest_tools {
        gauges.set(LargestSchemas { tool: text(&tool.name) }, tool.tokens);
    }
}
