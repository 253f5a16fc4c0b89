//! Tool calls and their results.

use std::cmp::Ordering;

use super::session::{Role, Session};
use super::surface::{Node, ToolResult, message_tokens};
use super::text::{file_name, pick, quote, uuid};
use super::toolbox::{self, SUBAGENT, TODO_WRITE, Tool};
use super::written::Written;

pub struct Call {
    pub id: String,
    pub tool: &'static Tool,
    /// A JSON object.
    pub arguments: String,
}

/// Decides which tools the next reply calls.
pub fn plan_calls(session: &mut Session) -> Vec<Call> {
    let delegates = match session.role {
        Role::Showcase if session.children == 0 => session.turn > 2,
        Role::Showcase | Role::Regular => session.chance(1),
        Role::Solo => false,
    };
    if delegates {
        vec![new_call(session, &SUBAGENT)]
    } else if session.step % 8 == 1 && session.steps_left > 6 {
        vec![new_call(session, &TODO_WRITE)]
    } else {
        let count = pick(&mut session.rng, &[1, 1, 1, 2, 2, 3]);
        let tools: Vec<_> = (0..count).map(|_| toolbox::choose(&mut session.rng)).collect();
        tools.into_iter().map(|tool| new_call(session, tool)).collect()
    }
}

fn new_call(session: &mut Session, tool: &'static Tool) -> Call {
    let file = file_name(&mut session.rng);
    let mut code = |length| quote(session.language.code.take(&mut session.rng, length));
    let value = match tool.name {
        "edit" => format!(r#""{file}","old_string":{},"new_string":{}"#, code(50..300), code(100..900)),
        "write" => format!(r#""{file}","content":{}"#, code(600..3500)),
        "read" | "glob" => quote(&file),
        "bash" => format!(r#""pytest -v {file}""#),
        "web_fetch" => format!(r#""https://docs.example.com/{file}""#),
        "todo_write" => todos(session),
        _ => quote(session.prose(10..60)),
    };
    let arguments = format!(r#"{{"{}":{value}}}"#, toolbox::parameter(tool.name));
    Call { id: format!("call_{:020x}", session.rng.u128(..1 << 80)), tool, arguments }
}

/// The turn's to-do list: each call has the same items, and more of them are done.
fn todos(session: &Session) -> String {
    let mut rng = fastrand::Rng::with_seed(session.turn);
    let current = 5 * session.step / (session.step + session.steps_left);
    let items = (0..5u64).map(|item| {
        let status = match item.cmp(&current) {
            Ordering::Less => "completed",
            Ordering::Equal => "in_progress",
            Ordering::Greater => "pending",
        };
        format!(r#"{{"content":{},"status":"{status}"}}"#, quote(session.language.prose.take(&mut rng, 1..2)))
    });
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

/// Logs a call and returns its seq.
pub fn log_call(session: &mut Session, Call { id, tool, arguments }: &Call) -> u64 {
    let at = session.position();
    let name = tool.name;
    let data = format!(r#"{at},"callId":"{id}","name":"{name}","arguments":{}"#, quote(arguments));
    let call_seq = session.log.event("tool/call", data);
    if name == TODO_WRITE.name {
        session.log.event("todo/write", format!(r#""todos":{}"#, todos(session)));
    }
    call_seq
}

/// Waits for the tool, and logs its result.
pub fn log_result(session: &mut Session, Call { id, tool, .. }: &Call, call_seq: u64) {
    let at = session.position();
    let name = tool.name;
    session.wait_for(tool.duration_ms.clone());

    let failed = session.chance(tool.failure_percent);
    let length = if failed {
        40..300
    } else if matches!(name, "read" | "bash" | "web_fetch") && !session.is_heading_for_compaction() && session.chance(9)
    {
        9000..45_000
    } else {
        tool.result_characters.clone()
    };
    let (pool, error) = match name {
        "read" | "grep" | "edit" => (&session.language.code, r#","error":{"name":"FsError","code":"FS_NOT_FOUND"}"#),
        "bash" | "glob" | "write" => (&session.language.output, ""),
        _ => (&session.language.prose, r#","error":{"name":"ToolArgsError","code":"INVALID_ARGS"}"#),
    };
    let error = if failed { error } else { "" };
    let result = ToolResult {
        before: format!(
            r#"{at},"message":{{"role":"tool","source":{{"kind":"tool","callId":"{id}"}},"toolCallId":"{id}","content":[{{"type":"text","text":"#
        ),
        text: pool.take(&mut session.rng, length),
        after: format!(r#"}}],"isError":{failed},"id":"{}"}}{error}"#, uuid(&mut session.rng)),
    };
    let envelope = format!(r#","sourceEventSeqs":[{call_seq}],"surfaceOp":"append""#);
    let seq = session.log.event_with("tool/result", result.data(result.text), envelope);
    session.log.count(Written { tool_calls: 1, ..Written::default() });
    session.surface.push(Node { seq, tokens: message_tokens(result.text), result: Some(result) });
}
