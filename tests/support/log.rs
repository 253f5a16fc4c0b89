//! Writes logs line by line, without the product's help.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// One checksummed zstd frame.
pub fn frame(text: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// The text of a log, plain or compressed, as far as it decodes.
pub fn decoded(path: &Path) -> Vec<u8> {
    let bytes = fs::read(path).unwrap();
    if path.extension().is_some_and(|extension| extension == "jsonl") {
        return bytes;
    }
    let mut text = Vec::new();
    let _ = zstd::stream::copy_decode(&bytes[..], &mut text);
    text
}

pub fn append(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(bytes).unwrap();
}

pub fn usage(input: u64, cache_read: u64, output: u64) -> Value {
    json!({"inputTokens": input, "cacheReadTokens": cache_read, "outputTokens": output})
}

/// A log under construction. Each event takes the next seq, and happens a millisecond after the one before.
#[derive(Clone)]
pub struct Log {
    pub header: Value,
    pub events: Vec<Value>,
    pub time: i64,
    pub turn: u32,
    pub step: u32,
    written: usize,
}

impl Log {
    /// A v4 session in the project `shop`, created now.
    pub fn new(id: &str) -> Self {
        Self::at(id, jiff::Timestamp::now().as_millisecond())
    }

    pub fn at(id: &str, time: i64) -> Self {
        let header = json!({"type": "session", "version": 4, "id": id, "createdAt": time, "cwd": "/srv/shop"});
        Self { header, events: Vec::new(), time, turn: 0, step: 0, written: 0 }
    }

    /// Sets a field of the header.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.header[field] = value.into();
        self
    }

    pub fn event(&mut self, kind: &str, data: Value) -> &mut Self {
        self.time += 1;
        self.events.push(json!({"type": kind, "seq": self.events.len(), "time": self.time, "data": data}));
        self
    }

    /// An event that is appended to the surface.
    pub fn message(&mut self, kind: &str, data: Value) -> &mut Self {
        self.event(kind, data).events.last_mut().unwrap()["surfaceOp"] = "append".into();
        self
    }

    /// Makes the last message replace those from `start` to `end`.
    pub fn replacing(&mut self, start: usize, end: usize) -> &mut Self {
        self.events.last_mut().unwrap()["surfaceOp"] = json!({"op": "replace", "startSeq": start, "endSeq": end});
        self
    }

    pub fn last_seq(&self) -> usize {
        self.events.len() - 1
    }

    pub fn route(&mut self, provider: &str, model: &str, window: u64) -> &mut Self {
        self.event("request/header", json!({"header": {"config": {"provider": provider, "model": model}}}));
        self.event("request/context", json!({"provider": provider, "model": model, "contextWindow": window}))
    }

    /// Starts a turn with a user's message. The first also sets a priced route.
    pub fn ask(&mut self, text: &str) -> &mut Self {
        (self.turn, self.step) = (self.turn + 1, 0);
        self.event("turn/start", json!({"turn": self.turn}));
        if !self.events.iter().any(|event| event["type"] == "request/header") {
            self.route("deepseek-official", "deepseek-v4-flash", 1_000_000);
        }
        self.message("user/message", json!({"content": [{"type": "text", "text": text}], "source": {"kind": "user"}}))
    }

    /// A whole step that the model answers with `ok`.
    pub fn call(&mut self, usage: Value) -> &mut Self {
        self.step += 1;
        let (turn, step) = (self.turn, self.step);
        let message = json!({"content": [{"type": "text", "text": "ok"}], "source": {"kind": "model"}});
        self.event("step/start", json!({"turn": turn, "step": step}));
        self.message("assistant/message", json!({"turn": turn, "step": step, "message": message, "usage": usage}));
        self.event("step/end", json!({"turn": turn, "step": step}))
    }

    pub fn end_turn(&mut self) -> &mut Self {
        self.event("turn/end", json!({"turn": self.turn, "reason": {"kind": "completed"}}))
    }

    /// Where the harness would put this log, compressed, under a `sessions` folder.
    pub fn path(&self, sessions: &Path) -> PathBuf {
        let project = self.header["cwd"].as_str().unwrap_or("_no-cwd").replace('/', "-");
        let stem =
            if self.header["version"] == 0 { "session".into() } else { format!("session.v{}", self.header["version"]) };
        sessions.join(project).join(self.header["id"].as_str().unwrap()).join(stem + ".jsonl.zstd")
    }

    /// The whole log as plain lines.
    pub fn text(&self) -> String {
        [&self.header].into_iter().chain(&self.events).map(|line| format!("{line}\n")).collect()
    }

    /// The frames of what has not been taken yet: the header's, and one of events.
    pub fn take_frames(&mut self) -> Vec<u8> {
        let header = if self.written == 0 { frame(format!("{}\n", self.header).as_bytes()) } else { Vec::new() };
        let lines: String =
            self.events[self.written.saturating_sub(1)..].iter().map(|line| format!("{line}\n")).collect();
        self.written = self.events.len() + 1;
        [header, frame(lines.as_bytes())].concat()
    }

    /// Appends what is new to the log's file, and returns its path.
    pub fn write(&mut self, sessions: &Path) -> PathBuf {
        let path = self.path(sessions);
        append(&path, &self.take_frames());
        path
    }

    /// A copy of which nothing has been written yet.
    pub fn unwritten(&self) -> Self {
        Self { written: 0, ..self.clone() }
    }
}
