//! What the harness's names for tools, errors, producers and providers mean.

use crate::model::{ToolOutcome, TurnOutcome};

/// Whether a tool of this name starts subagents. Logs do not say which call started which.
pub fn delegates(tool: &str) -> bool {
    tool.contains("agent") || tool.contains("workflow")
}

pub fn tool_outcome(failed: bool, code: Option<&str>) -> ToolOutcome {
    match code {
        Some("TOOL_OUTCOME_UNKNOWN" | "TOOL_NOT_STARTED") => ToolOutcome::Interrupted,
        _ if failed => ToolOutcome::Error,
        _ => ToolOutcome::Ok,
    }
}

pub fn turn_outcome(reason: &str) -> TurnOutcome {
    match reason {
        "error" => TurnOutcome::Failed,
        "aborted" => TurnOutcome::Cancelled,
        "interrupted" => TurnOutcome::Crashed,
        "forked" => TurnOutcome::Forked,
        _ => TurnOutcome::Finished,
    }
}

/// Whether a model call failed because its prompt was too large.
pub fn is_overflow(code: &str) -> bool {
    code == "CONTEXT_WINDOW_EXCEEDED"
}

/// The name that the newest format gives to the producer of an injected message.
pub fn producer(logged: &str) -> &str {
    match logged.strip_prefix("plugin:").unwrap_or(logged) {
        "compact" => "compact-checkpoint",
        "@deepseek-ai/dsh-system-prompt" => "runtime-context",
        "tools-code-mode" | "tools-ptc" => "ptc-mode",
        "dsh-compaction-basic" => "compact-basic",
        "" => "unknown",
        producer => producer,
    }
}

/// The name that OpenTelemetry's GenAI conventions give to one of the harness's providers.
pub fn genai_provider(provider: &str) -> &str {
    match provider {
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

/// An id without the word that the harness puts before a UUID.
pub fn bare_id(id: &str) -> &str {
    id.strip_prefix("session-").unwrap_or(id)
}
