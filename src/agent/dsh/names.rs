//! What the harness's names for tools, errors, producers and providers mean.

use crate::model::{Name, ToolOutcome, TurnOutcome};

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

/// Whether this looks like the name of a tool. Providers allow no others, apart from the dot and the colon.
pub fn is_identifier(tool: &str) -> bool {
    tool.len() <= 64 && tool.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte))
}

/// A local server names a model by its path, which can give away a user's name. Only the last part of a path is kept.
pub fn model(logged: Name) -> Name {
    let has_drive = matches!(logged.as_bytes(), [_, b':', b'/', ..]);
    let is_path =
        has_drive || logged.contains('\\') || ["/", "~/", "./", "../"].iter().any(|root| logged.starts_with(root));
    let file = is_path.then(|| logged.rsplit(['/', '\\']).find(|part| !part.is_empty()).map(Name::new));
    file.flatten().unwrap_or(logged)
}

/// The name that the newest format gives to the reason why a turn ended.
pub fn turn_reason(logged: Name) -> Name {
    if logged == "disposed" { Name::const_new("aborted") } else { logged }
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
