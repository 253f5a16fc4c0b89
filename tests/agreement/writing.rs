//! Events in the spelling of each log format.

use serde_json::{Value, json};

use crate::support::Log;

pub fn minutes_ago(minutes: i64) -> i64 {
    jiff::Timestamp::now().as_millisecond() - minutes * 60_000
}

/// The content of a message that the harness estimates at this many tokens, at least 8.
pub fn content(tokens: usize) -> Value {
    json!([{"type": "text", "text": "four".repeat(tokens - 8)}])
}

impl Log {
    pub fn id(&self) -> &str {
        self.header["id"].as_str().unwrap()
    }

    /// The `session` label of an id that is no UUID.
    pub fn label(&self) -> String {
        format!("{}@{}", self.id(), self.header["createdAt"])
    }

    pub fn format(&self) -> u64 {
        self.header["version"].as_u64().unwrap()
    }

    /// Makes the last message replace those from `start` to `end`.
    pub fn replacing_range(&mut self, start: usize, end: usize) -> &mut Self {
        if self.format() > 0 {
            return self.replacing(start, end);
        }
        self.events.last_mut().unwrap()["surfaceOp"] = json!({"op": "replace", "start": start, "end": end});
        self
    }

    pub fn inject(&mut self, plugin: &str, tokens: usize) -> &mut Self {
        let source = match (self.format(), plugin) {
            (4, "compact") => json!({"kind": "compact-checkpoint"}),
            (4, _) => json!({"kind": plugin}),
            _ => json!({"kind": "plugin", "plugin": plugin}),
        };
        self.message("user/message", json!({"content": content(tokens), "source": source}))
    }

    pub fn tool_call(&mut self, call: &str, tool: &str) -> &mut Self {
        self.event("tool/call", json!({"turn": self.turn, "step": self.step, "callId": call, "name": tool}))
    }

    /// Before v4, a wrapper adds 4 tokens.
    pub fn tool_result(&mut self, call: &str, tokens: usize) -> &mut Self {
        let content = match self.format() {
            4 => content(tokens),
            _ => json!([{"type": "tool-result", "toolCallId": call, "content": content(tokens)}]),
        };
        let message = json!({"content": content, "source": {"kind": "tool", "callId": call}});
        self.message("tool/result", json!({"turn": self.turn, "step": self.step, "message": message}))
    }

    /// The end of a compaction that has started. Its checkpoint replaces the messages from `start` to `end`.
    pub fn finish_compaction(&mut self, start: usize, end: usize, summary: Value) -> &mut Self {
        self.event("compaction/summary", summary).inject("compact", 20).replacing_range(start, end);
        self.event("compaction/end", json!({"turn": self.turn}))
    }

    /// A fork of the whole log.
    pub fn fork(&self, id: &str) -> Self {
        let mut fork =
            self.unwritten().with("id", id).with("createdAt", self.time + 1).with("parentSession", self.id());
        fork.header.as_object_mut().unwrap().remove("origin");
        fork.time += 1;
        if self.format() == 0 {
            fork.header["seedLength"] = self.events.len().into();
            fork.event("session/end-seed", json!({}));
        } else {
            fork.header["isSeeded"] = true.into();
            fork.event("session/end-seed", json!({"inherited": true}));
        }
        fork
    }

    /// The empty log of a new subagent. From v3 on, this log names it.
    pub fn launch(&mut self, id: &str) -> Self {
        let child = Self::at(id, self.time + 1).with("version", self.format());
        if self.format() > 0 {
            self.event("subagent/catalog", json!({"childId": id, "childCreatedAt": child.time}));
        }
        child.with("origin", "subagent").with("parentSession", self.id())
    }
}
