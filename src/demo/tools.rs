//! Tool calls and their results.

use super::Written;
use super::session::{Role, Session};
use super::surface::{Node, message_tokens};
use super::text::{file_name, pick, quote, uuid};
use super::toolbox::{self, SUBAGENT, TODO_WRITE, Tool};

pub struct Call {
    pub id: String,
    pub tool: &'static Tool,
    /// A JSON object.
    pub arguments: String,
}

/// A `tool/result` event, split around its text.
#[derive(Clone)]
pub struct ToolResult {
    before: String,
    pub text: &'static str,
    after: String,
}

impl ToolResult {
    /// The members of the event's `data`, with `text` as the content.
    pub fn data(&self, text: &str) -> String {
        [&*self.before, &quote(text), &self.after].concat()
    }

    /// What is left to remember after a prune: that it is a result, and too short to prune again.
    pub fn without_text(&self) -> ToolResult {
        ToolResult { text: "", ..self.clone() }
    }
}

impl Session {
    /// Decides which tools the next reply calls.
    pub fn plan_calls(&mut self) -> Vec<Call> {
        let delegates = match self.role {
            Role::Showcase if self.children == 0 => self.turn > 2,
            Role::Showcase | Role::Regular => self.chance(1),
            Role::Solo => false,
        };
        if delegates {
            vec![self.call(&SUBAGENT)]
        } else if self.step % 8 == 1 && self.steps_left > 6 {
            vec![self.call(&TODO_WRITE)]
        } else {
            let count = pick(&mut self.rng, &[1, 1, 1, 2, 2, 3]);
            let tools: Vec<_> = (0..count).map(|_| toolbox::choose(&mut self.rng)).collect();
            tools.into_iter().map(|tool| self.call(tool)).collect()
        }
    }

    fn call(&mut self, tool: &'static Tool) -> Call {
        let file = file_name(&mut self.rng);
        let mut code = |length| quote(self.language.code.take(&mut self.rng, length));
        let value = match tool.name {
            "edit" => format!(r#""{file}","old_string":{},"new_string":{}"#, code(50..300), code(100..900)),
            "write" => format!(r#""{file}","content":{}"#, code(600..3500)),
            "read" | "glob" => quote(&file),
            "bash" => format!(r#""pytest -v {file}""#),
            "web_fetch" => format!(r#""https://docs.example.com/{file}""#),
            "todo_write" => self.todos(),
            _ => quote(self.prose(10..60)),
        };
        let arguments = format!(r#"{{"{}":{value}}}"#, toolbox::parameter(tool.name));
        Call { id: format!("call_{:020x}", self.rng.u128(..1 << 80)), tool, arguments }
    }

    /// The turn's to-do list: the same items each time, more of them done.
    fn todos(&self) -> String {
        let mut rng = fastrand::Rng::with_seed(self.turn);
        let current = 5 * self.step / (self.step + self.steps_left);
        let items = (0..5).map(|item| {
            let status =
                ["completed", "in_progress", "pending"][usize::from(item >= current) + usize::from(item > current)];
            format!(r#"{{"content":{},"status":"{status}"}}"#, quote(self.language.prose.take(&mut rng, 1..2)))
        });
        format!("[{}]", items.collect::<Vec<_>>().join(","))
    }

    /// Logs a call, whatever it sets off, and its result.
    pub fn run_tool(&mut self, Call { id, tool, arguments }: &Call) {
        let (at, name) = (self.position(), tool.name);
        let data = format!(r#"{at},"callId":"{id}","name":"{name}","arguments":{}"#, quote(arguments));
        let call_seq = self.log.event("tool/call", data);
        self.log.count(Written { tool_calls: 1, ..Written::default() });
        if name == SUBAGENT.name {
            self.delegate();
        } else if name == TODO_WRITE.name {
            self.log.event("todo/write", format!(r#""todos":{}"#, self.todos()));
        }
        self.wait_for(tool.duration_ms.clone());

        let failed = self.chance(tool.failures);
        let length = if failed {
            40..300
        } else if matches!(name, "read" | "bash" | "web_fetch") && !self.is_heading_for_compaction() && self.chance(9) {
            9000..45_000
        } else {
            tool.result_characters.clone()
        };
        let (pool, error) = match name {
            "read" | "grep" | "edit" => (&self.language.code, r#","error":{"name":"FsError","code":"FS_NOT_FOUND"}"#),
            "bash" | "glob" | "write" => (&self.language.output, ""),
            _ => (&self.language.prose, r#","error":{"name":"ToolArgsError","code":"INVALID_ARGS"}"#),
        };
        let error = if failed { error } else { "" };
        let result = ToolResult {
            before: format!(
                r#"{at},"message":{{"role":"tool","source":{{"kind":"tool","callId":"{id}"}},"toolCallId":"{id}","content":[{{"type":"text","text":"#
            ),
            text: pool.take(&mut self.rng, length),
            after: format!(r#"}}],"isError":{failed},"id":"{}"}}{error}"#, uuid(&mut self.rng)),
        };
        let envelope = format!(r#","sourceEventSeqs":[{call_seq}],"surfaceOp":"append""#);
        let seq = self.log.event_with("tool/result", result.data(result.text), envelope);
        self.surface.push(Node { seq, tokens: message_tokens(result.text), result: Some(result) });
    }
}
