//! Events for logs that no recording has.

use serde_json::{Value, json};

use crate::support::Log;

/// The content of a message that the harness estimates at this many tokens, at least 8.
pub fn costing(tokens: usize) -> Value {
    json!([{"type": "text", "text": "four".repeat(tokens - 8)}])
}

/// The size of such a message until a count covers it: a token for 3.8 characters, and 8 around them.
pub fn guess(estimate: u64) -> u64 {
    ((estimate - 8) * 40).div_ceil(38) + 8
}

/// The recordings' provider counts more than the harness estimates, by a share that differs between messages.
#[track_caller]
pub fn assert_near_estimates(measured: &Value, estimates: &Value) {
    let (measured, estimates) = (measured.as_object().unwrap(), estimates.as_object().unwrap());
    assert!(measured.keys().eq(estimates.keys()), "{measured:?} and {estimates:?}");
    for (name, tokens) in measured {
        let ratio = tokens.as_f64().unwrap() / estimates[name].as_f64().unwrap();
        assert!((0.8..1.7).contains(&ratio), "{name} in {measured:?} and {estimates:?}");
    }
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
