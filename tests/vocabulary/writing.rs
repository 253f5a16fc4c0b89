//! Events for logs that no recording has.

use serde_json::{Value, json};

use crate::support::Log;

/// The content of a message that costs this many tokens, at least 8.
pub fn costing(tokens: usize) -> Value {
    json!([{"type": "text", "text": "four".repeat(tokens - 8)}])
}

pub fn millis(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

impl Log {
    /// A user message from `user` or from a producer.
    pub fn say(&mut self, kind: &str, tokens: usize) -> &mut Self {
        self.message("user/message", json!({"content": costing(tokens), "source": {"kind": kind}}))
    }

    pub fn request_header(&mut self, header: Value) -> &mut Self {
        self.event("request/header", json!({"header": header}))
    }

    pub fn tool_result(&mut self, call: &str, tokens: usize, failed: bool) -> &mut Self {
        let message =
            json!({"content": costing(tokens), "isError": failed, "source": {"kind": "tool", "callId": call}});
        self.message("tool/result", json!({"message": message}))
    }

    pub fn use_tool(&mut self, tool: &str, tokens: usize, failed: bool) -> &mut Self {
        self.event("tool/call", json!({"callId": "call", "name": tool})).tool_result("call", tokens, failed)
    }

    /// A manual compaction that leaves a checkpoint of 20 tokens.
    pub fn compact(&mut self, start: usize, end: usize, summary: Value) -> &mut Self {
        self.event("compaction/start", json!({"turn": null})).event("compaction/summary", summary);
        self.say("compact-checkpoint", 20).replacing(start, end).event("compaction/end", json!({"turn": null}))
    }

    pub fn wait(&mut self, millis: i64) -> &mut Self {
        self.time += millis;
        self
    }
}
