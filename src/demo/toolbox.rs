//! The tools on offer: their schemas, and how the used ones behave.

use std::ops::Range;

use fastrand::Rng;

use super::text::{Language, quote};

pub struct Tool {
    pub name: &'static str,
    /// The share of calls, in percent.
    share: u32,
    pub result_characters: Range<usize>,
    pub duration_ms: Range<i64>,
    /// The share of calls that fail.
    pub failure_percent: u32,
}

const fn tool(
    name: &'static str,
    share: u32,
    result: Range<usize>,
    duration_ms: Range<i64>,
    failure_percent: u32,
) -> Tool {
    Tool { name, share, result_characters: result, duration_ms, failure_percent }
}

pub static SUBAGENT: Tool = tool("subagent", 0, 900..3000, 5..40, 0);
pub static TODO_WRITE: Tool = tool("todo_write", 0, 20..40, 2..10, 0);
static COMMON: [Tool; 8] = [
    tool("read", 38, 2000..7800, 5..80, 3),
    tool("bash", 24, 600..7800, 150..4000, 8),
    tool("grep", 12, 400..5000, 20..400, 1),
    tool("edit", 14, 40..300, 8..60, 6),
    tool("glob", 3, 100..900, 10..150, 0),
    tool("write", 4, 20..60, 8..60, 1),
    tool("web_fetch", 3, 3000..7800, 400..3500, 12),
    tool("mcp__tracker__get_issue", 2, 800..4000, 200..1500, 5),
];

/// These tools are offered with every request and never called, like most tools of a real agent.
const UNUSED: &str = "web_search read_image job_output job_kill mcp__tracker__create_issue mcp__tracker__list_projects \
                    mcp__browser__navigate mcp__browser__screenshot mcp__browser__click mcp__warehouse__run_query";

/// The tool that some sessions gain halfway.
pub const LATE_TOOL: &str = "mcp__wiki__search_pages";

pub fn choose(rng: &mut Rng) -> &'static Tool {
    let roll = rng.u32(..100);
    let mut reached = 0;
    let chosen = COMMON.iter().find(|tool| {
        reached += tool.share;
        roll < reached
    });
    chosen.unwrap_or(&COMMON[0])
}

/// The JSON array of tool schemas, the same in every session.
pub fn schemas(language: &Language, with_late_tool: bool) -> String {
    let mut rng = Rng::with_seed(0);
    let used = COMMON.iter().chain([&SUBAGENT, &TODO_WRITE]).map(|tool| tool.name);
    let schemas = used.chain(UNUSED.split(' ')).chain(with_late_tool.then_some(LATE_TOOL)).map(|name| {
        let length = if name.starts_with("mcp__") { 900..2600 } else { 200..900 };
        let description = quote(language.prose.take(&mut rng, length));
        let parameter = parameter(name);
        let kind = if name == TODO_WRITE.name { "array" } else { "string" };
        format!(
            r#"{{"name":"{name}","description":{description},"parameters":{{"type":"object","properties":{{"{parameter}":{{"type":"{kind}"}}}},"required":["{parameter}"]}}}}"#
        )
    });
    format!("[{}]", schemas.collect::<Vec<_>>().join(","))
}

/// The name of a tool's required parameter.
pub fn parameter(tool: &str) -> &'static str {
    match tool {
        "read" | "edit" | "write" | "read_image" => "file_path",
        "bash" => "command",
        "grep" | "glob" => "pattern",
        "web_fetch" => "url",
        "subagent" => "prompt",
        "todo_write" => "todos",
        _ => "query",
    }
}
