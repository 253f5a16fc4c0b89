//! The log format's rules, written out in the plainest way: a list of messages, summed anew at each request.
//!
//! It shares no code with the product. It reads neither forks nor lone surrogates.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::support::{decoded, json_lines, logs_under};

pub type Sums = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Figures {
    pub tool_calls: Sums,
    pub result_tokens: Sums,
    pub tool_rent: Sums,
    pub schemas_sent: Sums,
    pub injected_tokens: Sums,
    pub injection_rent: Sums,
    pub reclaimed: Sums,
    /// These two are of the last session.
    pub schemas: Sums,
    pub messages: usize,
}

struct Node {
    seq: Value,
    kind: String,
    /// The tool or producer, or `user`.
    source: String,
    tokens: u64,
}

fn units(text: &str) -> u64 {
    text.encode_utf16().count() as u64
}

fn quarter(text: &Value) -> u64 {
    units(text.as_str().unwrap()).div_ceil(4)
}

fn blocks(content: &Value) -> u64 {
    let price = |block: &Value| match block["type"].as_str().unwrap() {
        "text" | "reasoning" => quarter(&block["text"]),
        "tool-call" => quarter(&block["name"]) + quarter(&block["arguments"]),
        "tool-result" => blocks(&block["content"]),
        _ => units(&block.to_string()).div_ceil(4),
    };
    content.as_array().unwrap().iter().map(|block| price(block) + 4).sum()
}

fn tokens(kind: &str, content: &Value) -> u64 {
    match (kind, &content.as_array().unwrap()[..]) {
        ("assistant/message" | "developer/message" | "system/message", []) => 0,
        ("system/message", texts) => {
            texts.iter().map(|block| units(block["text"].as_str().unwrap())).sum::<u64>().div_ceil(4) + 4
        }
        _ => blocks(content) + 4,
    }
}

fn producer(source: &Value) -> &str {
    match source.get("plugin").unwrap_or(&source["kind"]).as_str().unwrap() {
        "compact" => "compact-checkpoint",
        "@deepseek-ai/dsh-system-prompt" => "runtime-context",
        name => name,
    }
}

fn add(sums: &mut Sums, name: &str, amount: u64) {
    if amount > 0 {
        *sums.entry(name.to_owned()).or_default() += amount;
    }
}

impl Node {
    fn is_injected(&self) -> bool {
        matches!(self.kind.as_str(), "user/message" | "developer/message") && self.source != "user"
    }
}

impl Figures {
    pub fn of(store: &Path) -> Self {
        let mut figures = Self::default();
        logs_under(store).iter().for_each(|log| figures.add_session(&json_lines(&decoded(log))));
        figures
    }

    fn add_session(&mut self, events: &[Value]) {
        let (mut surface, mut tools) = (Vec::<Node>::new(), BTreeMap::new());
        for event in events {
            let (kind, data, op) = (event["type"].as_str().unwrap(), &event["data"], &event["surfaceOp"]);
            match kind {
                "request/header" => {
                    let schemas = data["header"]["tools"].as_array().into_iter().flatten();
                    let priced =
                        |tool: &Value| (tool["name"].as_str().unwrap().into(), units(&tool.to_string()).div_ceil(4));
                    self.schemas = schemas.map(priced).collect();
                }
                "tool/call" => drop(tools.insert(data["callId"].to_string(), data["name"].as_str().unwrap())),
                "assistant/message" => self.send(&surface),
                _ => {}
            }
            if !op.is_null() {
                let message = data.get("message").unwrap_or(data);
                let source = match kind {
                    "tool/result" => tools[&message["source"]["callId"].to_string()],
                    _ => producer(&message["source"]),
                };
                let tokens = tokens(kind, &message["content"]);
                self.place(
                    &mut surface,
                    Node { seq: event["seq"].clone(), kind: kind.into(), source: source.into(), tokens },
                    op,
                );
            }
        }
        self.messages = surface.len();
    }

    fn place(&mut self, surface: &mut Vec<Node>, node: Node, op: &Value) {
        if op == "append" {
            if node.kind == "tool/result" {
                add(&mut self.tool_calls, &node.source, 1);
                add(&mut self.result_tokens, &node.source, node.tokens);
            } else if node.is_injected() {
                add(&mut self.injected_tokens, &node.source, node.tokens);
            }
            return surface.push(node);
        }
        let [start, end] = ["start", "end"].map(|key| {
            let seq = op.get(key).unwrap_or(&op[format!("{key}Seq")]);
            surface.iter().position(|node| node.seq == *seq).unwrap()
        });
        let reclaimed = surface[start..=end].iter().map(|old| old.tokens).sum::<u64>().saturating_sub(node.tokens);
        match node.kind.as_str() {
            "tool/result" => add(&mut self.reclaimed, "prune", reclaimed),
            "user/message" => add(&mut self.reclaimed, "compaction", reclaimed),
            _ => {}
        }
        surface.splice(start..=end, [node]);
    }

    fn send(&mut self, surface: &[Node]) {
        for node in surface {
            if node.kind == "tool/result" {
                add(&mut self.tool_rent, &node.source, node.tokens);
            } else if node.is_injected() {
                add(&mut self.injection_rent, &node.source, node.tokens);
            }
        }
        let prompts = surface.iter().filter(|node| node.kind == "system/message" && node.tokens > 0);
        prompts.rev().skip(1).for_each(|stale| add(&mut self.injection_rent, "system-prompt", stale.tokens));
        self.schemas.iter().for_each(|(tool, tokens)| add(&mut self.schemas_sent, tool, *tokens));
    }
}
