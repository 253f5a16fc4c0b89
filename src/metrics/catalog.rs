//! Every metric, once. `docs/metrics.md` is generated from this.
//!
//! States hold the names of counters and the bounds of histograms, so changing one needs a migration.

use super::Kind::{Counter, Gauge, Histogram};
use super::{Group, Metric};

/// From a quick tool to a long answer or build. None is whole: Prometheus 3 stores a scraped 1 as `le="1.0"`, and a
/// pushed one as `le="1"`.
const SECONDS: &[f64] = &[0.04, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92, 327.68, 1310.72];

macro_rules! catalog {
    ($($group:ident { $($id:ident: $kind:expr, $name:literal $labels:tt, $help:literal, $question:literal => $query:literal;)+ })+) => {
        $($(
            #[doc = $help]
            pub static $id: Metric = Metric {
                name: $name, kind: $kind, group: Group::$group, labels: &$labels,
                help: $help, question: $question, query: $query,
            };
        )+)+

        /// The whole catalog, in the order of the reference.
        pub static ALL: &[&Metric] = &[$($(&$id),+),+];
    };
}

catalog! {
    Request {
        REQUEST_CONTEXT: Gauge, "dsh_request_context_tokens" ["category"],
            "Estimated tokens that the model saw in this request.",
            "What filled the window, request by request?" => r#"dsh_request_context_tokens{session="$session"}[6h]"#;
        REQUEST_NUMBER: Gauge, "dsh_request_number" [],
            "The request's ordinal in its session, from 1.",
            "Which request is this sample?" => r#"dsh_request_number{session="$session"}[6h]"#;
        REQUEST_TURN: Gauge, "dsh_request_turn" [],
            "The turn that the request belongs to.",
            "Where does each turn start?" => r#"dsh_request_turn{session="$session"}[6h]"#;
        REQUEST_PROMPT: Gauge, "dsh_request_prompt_tokens" [],
            "The provider's count of the prompt, cached or not. Absent where it gave none.",
            "How large was each prompt really?" => r#"dsh_request_prompt_tokens{session="$session"}[6h]"#;
        REQUEST_EVENT: Gauge, "dsh_request_event_tokens" ["event"],
            "Tokens moved since the request before: reclaimed by compaction, prune or rewrite, added by injection, or lost from the cache by model_switch.",
            "Where was the context cut, and by how much?" => r#"dsh_request_event_tokens{session="$session"}[6h]"#;
    }
    Session {
        CONTEXT: Gauge, "dsh_context_tokens" ["category"],
            "Estimated tokens in the context now.",
            "What fills the window now?" => "sum by (session, category) (dsh_context_tokens)";
        ESTIMATE_GAP: Gauge, "dsh_context_estimate_gap_tokens" [],
            "Projected tokens minus the estimate: the part of the context that no category explains.",
            "How far off is the estimate?" => "dsh_context_estimate_gap_tokens / dsh_context_projected_tokens";
        WINDOW: Gauge, "dsh_context_window_tokens" [],
            "The model's context window.",
            "How much room is left in the window?" => "dsh_context_window_tokens - dsh_context_projected_tokens";
        PROJECTED: Gauge, "dsh_context_projected_tokens" [],
            "The provider's count of the last prompt, plus the estimated change since.",
            "How full is the window?" => "dsh_context_projected_tokens / dsh_context_window_tokens";
        THRESHOLD: Gauge, "dsh_context_compaction_threshold_tokens" ["source"],
            "Where the harness will compact: assumed from the defaults of the log's format, or configured.",
            "Which thresholds are only assumed?" => r#"dsh_context_compaction_threshold_tokens{source="assumed"}"#;
        PRESSURE: Gauge, "dsh_context_pressure_ratio" [],
            "The harness's trigger measure over its threshold. It compacts at 1.",
            "Which sessions are about to be compacted?" => "dsh_context_pressure_ratio > 0.9";
        REQUESTS_LEFT: Gauge, "dsh_context_requests_until_compaction" [],
            "A forecast of the requests left until the threshold, at the recent rate of growth.",
            "Which session is compacted next?" => "bottomk(5, dsh_context_requests_until_compaction)";
        INFO: Gauge, "dsh_context_info" ["provider", "model", "parent"],
            "Always 1. The route of the latest request, and the parent of a fork or subagent.",
            "Which models are in use?" => "count by (model) (dsh_context_info)";
        SUBAGENT_INFO: Gauge, "dsh_subagent_info" ["root"],
            "Always 1, for a subagent. The root is the session at the top of its chain of delegation.",
            "What do a session's active subagents cost?" => "sum by (root) (dsh_session_cost_usd * on (session) group_left (root) dsh_subagent_info)";
        MESSAGES: Gauge, "dsh_context_messages" [],
            "Messages in the context now.",
            "Is the window full of many messages, or of large ones?" => "dsh_context_projected_tokens / dsh_context_messages";
        VERSION: Gauge, "dsh_context_version" [],
            "How often part of the conversation was replaced: by compaction, pruning or an edit.",
            "Whose context was cut lately?" => "changes(dsh_context_version[15m]) > 0";
        LARGEST_SCHEMAS: Gauge, "dsh_context_tool_schema_tokens" ["tool"],
            "Estimated tokens of each of the five largest tool schemas.",
            "Which schemas take the most room?" => "max by (tool) (dsh_context_tool_schema_tokens)";
        LAST_ACTIVITY: Gauge, "dsh_session_last_activity_timestamp_seconds" [],
            "The time of the session's latest event.",
            "How long has it been quiet?" => "time() - dsh_session_last_activity_timestamp_seconds";
        TURN_OPEN: Gauge, "dsh_session_turn_open" [],
            "1 while the agent works on a turn, 0 while it waits for its user.",
            "How many agents are at work?" => "sum(dsh_session_turn_open)";
        SESSION_TURNS: Gauge, "dsh_session_turns" [],
            "Turns that the session has started.",
            "Which conversations are the longest?" => "topk(5, dsh_session_turns)";
        SESSION_STEPS: Gauge, "dsh_session_steps" [],
            "Steps that the session has started.",
            "Which agents take many steps a turn?" => "topk(5, dsh_session_steps / dsh_session_turns)";
        SESSION_COMPACTIONS: Gauge, "dsh_session_compactions" [],
            "Summaries that have replaced part of the session's context.",
            "Which session compacts again and again?" => "delta(dsh_session_compactions[30m]) >= 3";
        SESSION_RECLAIMED: Gauge, "dsh_session_reclaimed_tokens" [],
            "Estimated tokens cut from the session's context so far.",
            "Who has lost the most context?" => "topk(5, dsh_session_reclaimed_tokens)";
        SESSION_INJECTIONS: Gauge, "dsh_session_injections" [],
            "Messages that the harness and its plugins have added to the session.",
            "Where do plugins talk the most?" => "topk(5, dsh_session_injections / dsh_session_steps)";
        SESSION_SWITCHES: Gauge, "dsh_session_model_switches" [],
            "Model switches in the session so far.",
            "Which sessions changed their model?" => "dsh_session_model_switches > 0";
        SESSION_COST: Gauge, "dsh_session_cost_usd" [],
            "What the session's priced calls have cost. Absent while none has a price.",
            "Which sessions cost the most?" => "topk(10, max_over_time(dsh_session_cost_usd[1d]))";
        TODOS: Gauge, "dsh_session_todos" ["status"],
            "Items in the session's todo list. Absent before the first list.",
            "How much is left to do?" => r#"sum by (session) (dsh_session_todos{status!="completed"})"#;
        GRAPH_INFO: Gauge, "dsh_graph_info" ["status"],
            "Always 1, once the session has published an agent graph: active or closed.",
            "How many graphs are running?" => r#"count(dsh_graph_info{status="active"})"#;
        GRAPH_REVISION: Gauge, "dsh_graph_revision" [],
            "The revision of the agent graph.",
            "Which graph has stopped moving?" => "changes(dsh_graph_revision[10m]) == 0";
        GRAPH_WORK: Gauge, "dsh_graph_work_items" ["status"],
            "Work items in the agent graph.",
            "Has any work failed?" => r#"dsh_graph_work_items{status="failed"} > 0"#;
        GRAPH_OMITTED: Gauge, "dsh_graph_omitted_items" ["kind"],
            "Work, records and inputs that the graph's snapshot leaves out.",
            "Are the graph's figures complete?" => "dsh_graph_omitted_items > 0";
        GRAPH_PENDING_WAKE: Gauge, "dsh_graph_pending_wake" [],
            "1 while the agent graph waits to wake its session.",
            "Is a wake-up stuck?" => "min_over_time(dsh_graph_pending_wake[10m]) == 1";
    }
    Route {
        REQUESTS: Counter, "dsh_requests_total" [],
            "Requests that the model answered.",
            "Which models do the work?" => "sum by (model) (increase(dsh_requests_total[1d]))";
        USAGE: Counter, "dsh_usage_tokens_total" ["type", "purpose"],
            "Tokens as the provider counted them, failed attempts included. The types are disjoint.",
            "What share of prompts comes from the cache?" => r#"sum(rate(dsh_usage_tokens_total{type="cache_read"}[1h])) / sum(rate(dsh_usage_tokens_total{type!="output"}[1h]))"#;
        COST: Counter, "dsh_cost_usd_total" ["purpose"],
            "Cost at the price of each call's own time. Absent for a model without a price.",
            "What did each project spend today?" => "sum by (project) (increase(dsh_cost_usd_total[1d]))";
        UNPRICED: Counter, "dsh_unpriced_tokens_total" [],
            "Provider tokens that have no price, and so are in no cost.",
            "Which models need a price in the config?" => "sum by (provider, model) (increase(dsh_unpriced_tokens_total[1d])) > 0";
        MISSING: Counter, "dsh_missing_values_total" ["value"],
            "Answered calls without a known usage or window, and calls without a known price.",
            "How much do the other figures leave out?" => "sum by (value) (increase(dsh_missing_values_total[1d]))";
        SENT: Counter, "dsh_context_sent_tokens_total" ["category"],
            "Each request's estimated context, summed.",
            "What is the average request made of?" => "sum by (category) (increase(dsh_context_sent_tokens_total[1d])) / scalar(sum(increase(dsh_requests_total[1d])))";
        SENT_GAP: Counter, "dsh_context_sent_gap_tokens_total" ["estimate"],
            "The distance between each request's estimate and the provider's count, where the estimate was low or high.",
            "By what share is the estimate too low?" => r#"sum(increase(dsh_context_sent_gap_tokens_total{estimate="low"}[1d])) / sum(increase(dsh_context_sent_tokens_total[1d]))"#;
        COMPACTIONS: Counter, "dsh_context_compactions_total" ["outcome"],
            "Compactions: completed, failed, or interrupted (started and never ended).",
            "How many compactions in a hundred requests?" => "100 * sum(increase(dsh_context_compactions_total[1d])) / sum(increase(dsh_requests_total[1d]))";
        PRUNES: Counter, "dsh_context_prunes_total" [],
            "Tool results that the harness shortened.",
            "Where are results too large to keep?" => "sum by (project) (increase(dsh_context_prunes_total[1d]))";
        RECLAIMED: Counter, "dsh_context_reclaimed_tokens_total" ["by"],
            "Removed minus replacement tokens, at least 0: by compaction, prune or rewrite.",
            "What frees the most room?" => "sum by (by) (increase(dsh_context_reclaimed_tokens_total[1d]))";
        CACHE_BREAKS: Counter, "dsh_cache_breaks_total" ["cause"],
            "Requests that read much less from the cache than they could have.",
            "Why does the cache break?" => "sum by (cause) (increase(dsh_cache_breaks_total[1d]))";
        CACHE_LOST: Counter, "dsh_cache_lost_tokens_total" ["cause"],
            "Tokens that those requests sent again in full.",
            "Which cause loses the most?" => "sum by (cause) (increase(dsh_cache_lost_tokens_total[1d]))";
        CACHE_BREAK_COST: Counter, "dsh_cache_break_cost_usd_total" ["cause"],
            "What the lost tokens cost beyond the price of a cache read. It is part of dsh_cost_usd_total.",
            "What would keeping the cache save?" => "sum by (cause) (increase(dsh_cache_break_cost_usd_total[30d]))";
        TURN_ENDS: Counter, "dsh_turn_ends_total" ["reason"],
            "Turns that have ended, by the harness's reason.",
            "What share of turns ends in an error?" => r#"sum(rate(dsh_turn_ends_total{reason="error"}[1h])) / sum(rate(dsh_turn_ends_total[1h]))"#;
        STEP_ENDS: Counter, "dsh_step_ends_total" ["outcome"],
            "Steps that have ended, by what became of their request: completed, failed, cancelled or interrupted.",
            "How many steps got no full answer?" => r#"sum by (outcome) (increase(dsh_step_ends_total{outcome!="completed"}[1d]))"#;
        FAILED_ATTEMPTS: Counter, "dsh_model_failed_attempts_total" ["code"],
            "Model calls that ended in an error.",
            "Does any context overflow?" => r#"increase(dsh_model_failed_attempts_total{code="CONTEXT_WINDOW_EXCEEDED"}[1h]) > 0"#;
        RETRIES: Counter, "dsh_model_retries_total" ["code"],
            "Retries that the harness scheduled.",
            "Is the provider limiting us?" => "sum by (provider, code) (rate(dsh_model_retries_total[15m]))";
        LATENCY: Histogram(SECONDS), "dsh_model_latency_seconds" [],
            "From a step's start to its reply, retries included.",
            "How slow are the slowest replies?" => "histogram_quantile(0.95, sum by (le, model) (rate(dsh_model_latency_seconds_bucket[1h])))";
        FIRST_TOKEN: Histogram(SECONDS), "dsh_model_first_token_seconds" [],
            "From a step's start to its first token.",
            "How long until the model starts?" => "histogram_quantile(0.5, sum by (le, model) (rate(dsh_model_first_token_seconds_bucket[1h])))";
        DECODE_SECONDS: Counter, "dsh_model_decode_seconds_total" [],
            "Time from first token to reply, over the replies with usage.",
            "How much of the latency is writing?" => "sum(rate(dsh_model_decode_seconds_total[1h])) / sum(rate(dsh_model_latency_seconds_sum[1h]))";
        DECODE_TOKENS: Counter, "dsh_model_decode_tokens_total" [],
            "Output tokens of those replies.",
            "How many tokens a second does each model write?" => "sum by (model) (rate(dsh_model_decode_tokens_total[1h])) / sum by (model) (rate(dsh_model_decode_seconds_total[1h]))";
    }
    Project {
        SWITCHES: Counter, "dsh_model_switches_total" ["from_model", "to_model"],
            "Changes of provider or model within a session.",
            "Which switches are common?" => "sum by (from_model, to_model) (increase(dsh_model_switches_total[1d]))";
        SESSIONS: Counter, "dsh_sessions_started_total" ["kind"],
            "Sessions started: root, fork or subagent.",
            "How much is delegated?" => "sum by (kind) (increase(dsh_sessions_started_total[1d]))";
        COMPACTION_TRIGGERS: Counter, "dsh_context_compaction_triggers_total" ["trigger", "outcome"],
            "Compactions by what started them: threshold, overflow or manual.",
            "Does compaction come too late?" => r#"sum by (project) (increase(dsh_context_compaction_triggers_total{trigger="overflow"}[1d]))"#;
        REWRITES: Counter, "dsh_context_rewrites_total" ["mode"],
            "Edits that users made to a context.",
            "How do users edit their contexts?" => "sum by (mode) (increase(dsh_context_rewrites_total[7d]))";
        PREPARATIONS: Counter, "dsh_context_preparations_total" ["strategy", "outcome"],
            "Summaries prepared for review. Each becomes ready or failed, and may then be committed or discarded.",
            "Are prepared summaries accepted?" => "sum by (outcome) (increase(dsh_context_preparations_total[7d]))";
        INJECTIONS: Counter, "dsh_injections_total" ["producer", "form"],
            "Messages added by the harness and its plugins. Summaries are not among them.",
            "Who injects most often?" => "sum by (producer) (increase(dsh_injections_total[1d]))";
        INJECTED: Counter, "dsh_injection_tokens_total" ["producer", "form"],
            "Estimated tokens of those messages.",
            "Who injects the most?" => "sum by (producer) (increase(dsh_injection_tokens_total[1d]))";
        INJECTION_RENT: Counter, "dsh_injection_rent_tokens_total" ["producer"],
            "Injected tokens times the requests that carried them. It adds up to the sent tokens of the category injected.",
            "Whose injections cost the most over time?" => "topk(5, sum by (producer) (increase(dsh_injection_rent_tokens_total[7d])))";
        SKILLS: Counter, "dsh_skill_invocations_total" ["skill"],
            "Skills injected into a context.",
            "Which skills are used?" => "sum by (skill) (increase(dsh_skill_invocations_total[7d]))";
        SKILL_TOKENS: Counter, "dsh_skill_tokens_total" ["skill"],
            "Estimated tokens of those skills.",
            "Which skills are heavy?" => "sum by (skill) (increase(dsh_skill_tokens_total[7d])) / sum by (skill) (increase(dsh_skill_invocations_total[7d]))";
        TOOL_CALLS: Counter, "dsh_tool_executions_total" ["tool", "outcome"],
            "Tool calls that have a result, those inside code tools included: ok, error or interrupted.",
            "Which tools fail?" => r#"sum by (tool) (increase(dsh_tool_executions_total{outcome="error"}[1d]))"#;
        TOOL_RESULTS: Counter, "dsh_tool_result_tokens_total" ["tool"],
            "Estimated tokens of tool results as they arrived.",
            "Which tools answer at length?" => "sum by (tool) (increase(dsh_tool_result_tokens_total[1d])) / sum by (tool) (increase(dsh_tool_executions_total[1d]))";
        TOOL_RENT: Counter, "dsh_tool_rent_tokens_total" ["tool"],
            "Result tokens times the requests that carried them. It adds up to the sent tokens of the category tool_results.",
            "Whose results cost the most over time?" => "topk(5, sum by (tool) (increase(dsh_tool_rent_tokens_total[7d])))";
        SCHEMAS_SENT: Counter, "dsh_tool_schema_sent_tokens_total" ["tool"],
            "Estimated tokens of a tool's schema, summed over the requests that offered it.",
            "Which tools are sent and never called?" => "sum by (tool) (increase(dsh_tool_schema_sent_tokens_total[7d])) unless sum by (tool) (increase(dsh_tool_executions_total[7d])) > 0";
    }
    Store {
        TOOL_DURATION: Histogram(SECONDS), "dsh_tool_execution_duration_seconds" ["tool"],
            "From a tool call to its result.",
            "Which tools keep agents waiting?" => "topk(5, sum by (tool) (increase(dsh_tool_execution_duration_seconds_sum[1d])))";
        COMPACTION_DURATION: Histogram(SECONDS), "dsh_context_compaction_duration_seconds" ["trigger", "outcome"],
            "How long the compactions that ended took.",
            "How long does a compaction hold an agent up?" => "histogram_quantile(0.9, sum by (le) (rate(dsh_context_compaction_duration_seconds_bucket[1d])))";
    }
    Exporter {
        BUILD_INFO: Gauge, "dsh_exporter_build_info" ["version", "revision", "branch", "rustc"],
            "Always 1. What this exporter was built from.",
            "Which versions run in the fleet?" => "count by (version) (dsh_exporter_build_info)";
        READY: Gauge, "dsh_exporter_ready" [],
            "1 once the exporter has caught up with its stores after starting.",
            "Is any exporter still starting?" => "dsh_exporter_ready == 0";
        COUNT_FROM: Gauge, "dsh_exporter_count_from_timestamp_seconds" [],
            "Where the state starts counting.",
            "Was a state lost?" => "changes(dsh_exporter_count_from_timestamp_seconds[1d]) > 0";
        LOGS: Gauge, "dsh_exporter_logs_followed" [],
            "Session logs in the stores.",
            "Does it see any logs at all?" => "dsh_exporter_logs_followed == 0";
        MISSING_STORES: Gauge, "dsh_exporter_stores_missing" [],
            "Stores that do not exist yet, or whose glob matches nothing.",
            "Is a store's path wrong?" => "dsh_exporter_stores_missing > 0";
        UNREADABLE: Gauge, "dsh_exporter_unreadable_logs" ["cause"],
            "Logs and folders that cannot be read: permission, unsupported, damaged, limit or io. The exporter's log names each.",
            "Is a quiet host really quiet?" => "dsh_exporter_unreadable_logs > 0";
        BEHIND: Gauge, "dsh_exporter_behind_bytes" [],
            "Bytes of logs that wait to be read.",
            "Does it keep up?" => "min_over_time(dsh_exporter_behind_bytes[10m]) > 0";
        ACTIVE_SESSIONS: Gauge, "dsh_exporter_active_sessions" ["gauges"],
            "Active sessions whose gauges are shown, or hidden by the limit on sessions.",
            "Is the limit on sessions too low?" => r#"dsh_exporter_active_sessions{gauges="hidden"} > 0"#;
        STATE_WRITABLE: Gauge, "dsh_exporter_state_writable" [],
            "0 while the state cannot be written, as on a full disk. Counters wait until it can.",
            "Why do the counters stand still?" => "dsh_exporter_state_writable == 0";
        READ_BYTES: Counter, "dsh_exporter_read_bytes_total" [],
            "Bytes read from logs.",
            "How much does it read?" => "rate(dsh_exporter_read_bytes_total[5m])";
        WATCH_FAILURES: Counter, "dsh_exporter_watch_failures_total" [],
            "Times that file notifications failed or overflowed. Polling then finds the changes.",
            "Why do changes show a little late?" => "increase(dsh_exporter_watch_failures_total[1h]) > 0";
        DROPPED_BARS: Counter, "dsh_exporter_dropped_requests_total" [],
            "Requests whose own samples no scrape carried, for lack of slots or because they grew too old. Counters still include them.",
            "Does a history have gaps?" => "increase(dsh_exporter_dropped_requests_total[1h]) > 0";
        OVERFLOWS: Counter, "dsh_exporter_label_overflows_total" ["label"],
            "Additions that went to the value other, because of the cap on this label or on all series.",
            "Which limit should be raised?" => "sum by (label) (increase(dsh_exporter_label_overflows_total[1d])) > 0";
        INGESTED: Counter, "dsh_exporter_ingest_batches_total" ["outcome"],
            "Batches from the harness plugin: accepted, gap (the sender fills it), unauthorized, invalid, too_large, too_fast, timeout or unavailable.",
            "Are senders being refused?" => r#"sum by (outcome) (increase(dsh_exporter_ingest_batches_total{outcome!~"accepted|gap"}[1h])) > 0"#;
        IDENTITY: Gauge, "dsh_exporter_identity_info" ["id"],
            "Always 1. The id is random, and lasts as long as the state.",
            "Does an exporter arrive by two paths, which doubles every sum?" => "count by (id) (dsh_exporter_identity_info) > 1";
        HEARTBEAT: Gauge, "dsh_exporter_heartbeat_timestamp_seconds" [],
            "The time of the latest push, or 0 after a clean stop. It is never scraped, and stands in for up.",
            "Which exporters have stopped pushing?" => "time() - (last_over_time(dsh_exporter_heartbeat_timestamp_seconds[1d]) > 0) > 600";
        PUSH_SENT: Counter, "dsh_exporter_push_sent_total" ["destination", "signal"],
            "Samples, spans and log records that a destination has accepted.",
            "How much is pushed?" => "sum by (destination, signal) (rate(dsh_exporter_push_sent_total[1h]))";
        PUSH_FAILURES: Counter, "dsh_exporter_push_failures_total" ["destination", "signal"],
            "Requests that a destination refused or did not answer.",
            "Is pushing failing?" => "increase(dsh_exporter_push_failures_total[15m]) > 0";
        PUSH_DROPPED: Counter, "dsh_exporter_push_dropped_total" ["destination", "signal", "cause"],
            "Samples, spans and log records that were given up: rejected, too_old or backlog_full.",
            "Was anything lost on the way?" => "sum by (cause) (increase(dsh_exporter_push_dropped_total[1d])) > 0";
        PUSH_BACKLOG: Gauge, "dsh_exporter_push_backlog_bytes" ["destination"],
            "Bytes in the state that wait to be pushed.",
            "Is a destination falling behind?" => "min_over_time(dsh_exporter_push_backlog_bytes[15m]) > 0";
    }
}
