//! A model of a store, and of what must be counted: each batch that was ever whole while the exporter ran, once.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::site::{INPUT_TOKENS, REQUESTS};
use crate::support::{Log, frame, usage};

pub const FIGURES: [&str; 4] = [REQUESTS, INPUT_TOKENS, "dsh_turn_ends_total", "dsh_sessions_started_total"];

/// What the harness writes in one go.
#[derive(Clone)]
struct Batch {
    /// The time of its last event, which no other batch of the session has.
    end: i64,
    events: Vec<Value>,
    figures: [u64; 4],
}

/// One file of a session.
#[derive(Clone)]
pub struct File {
    log: Log,
    compressed: bool,
    batches: Vec<Batch>,
    /// How many batches appeared together with the header, and how many are whole now.
    first: usize,
    whole: usize,
    /// How much of the next batch is there, from 0 to 1.
    torn: f64,
}

impl File {
    pub fn new(log: Log, compressed: bool, random: &mut fastrand::Rng) -> Self {
        let mut file = Self { log, compressed, batches: Vec::new(), first: 1, whole: 0, torn: 0.0 };
        file.append(random);
        file.batches[0].figures[3] = 1;
        file
    }

    pub fn id(&self) -> &str {
        self.log.header["id"].as_str().unwrap()
    }

    pub fn name(&self) -> String {
        format!("session.v{}.jsonl{}", self.log.header["version"], if self.compressed { ".zstd" } else { "" })
    }

    /// Writes again whatever was cut off, and then a new turn.
    pub fn append(&mut self, random: &mut fastrand::Rng) {
        let inputs: Vec<_> = (0..random.usize(1..4)).map(|_| random.u64(1..100_000)).collect();
        self.log.ask("go on");
        for &input in &inputs {
            self.log.call(usage(input, 0, 1));
        }
        let events = std::mem::take(&mut self.log.end_turn().events);
        let figures = [inputs.len() as u64, inputs.iter().sum(), 1, 0];
        self.batches.push(Batch { end: self.log.time, events, figures });
        (self.whole, self.torn) = (self.batches.len(), 0.0);
    }

    pub fn tear(&mut self, random: &mut fastrand::Rng) {
        self.append(random);
        (self.whole, self.torn) = (self.whole - 1, random.f64());
    }

    pub fn truncate(&mut self, random: &mut fastrand::Rng) {
        (self.whole, self.torn) = (random.usize(self.first..=self.whole), random.f64());
    }

    /// Gives up what was cut off, so that the log goes on differently.
    pub fn forget_the_rest(&mut self) {
        self.batches.truncate(self.whole);
        self.torn = 0.0;
    }

    /// The next format, with other seqs and the whole history in one frame.
    pub fn upgrade(&mut self) {
        let header = &mut self.log.header;
        header["version"] = (header["version"].as_u64().unwrap() + 1).min(4).into();
        let added = json!({"type": "sandbox/mode", "time": self.batches[0].events[0]["time"], "data": {}});
        self.batches[0].events.insert(0, added);
        self.first = self.whole;
    }

    pub fn fork(&self, id: &str, random: &mut fastrand::Rng) -> Self {
        let mut log = Log::at(id, self.log.time + 1).with("parentSession", self.id()).with("isSeeded", true);
        log.events = self.batches[..self.whole].iter().flat_map(|batch| batch.events.clone()).collect();
        log.turn = self.log.turn;
        log.event("session/end-seed", json!({"inherited": true}));
        Self::new(log.with("version", self.log.header["version"].clone()), self.compressed, random)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let encode = |text: String| if self.compressed { frame(text.as_bytes()) } else { text.into_bytes() };
        let mut seqs = 0..;
        let mut lines = |batches: &[Batch]| -> String {
            let mut events: Vec<_> = batches.iter().flat_map(|batch| batch.events.clone()).collect();
            events.iter_mut().for_each(|event| event["seq"] = seqs.next().into());
            events.iter().map(|event| format!("{event}\n")).collect()
        };
        let mut bytes = encode(format!("{}\n", self.log.header));
        bytes.extend(encode(lines(&self.batches[..self.first])));
        self.batches[self.first..self.whole].chunks(1).for_each(|batch| bytes.extend(encode(lines(batch))));
        if let Some(next) = self.batches[self.whole..].chunks(1).next().map(lines).map(encode) {
            // Whole lines of a plain log count at once, so its tear is in the batch's first line.
            let room = if self.compressed { next.len() } else { next.iter().position(|&byte| byte == b'\n').unwrap() };
            bytes.extend(&next[..(room as f64 * self.torn) as usize]);
        }
        bytes
    }
}

/// The [`FIGURES`] that an exporter must show, by project.
#[derive(Default)]
pub struct Expected {
    counted: BTreeSet<(String, i64)>,
    pub totals: BTreeMap<String, [u64; 4]>,
}

impl Expected {
    pub fn see(&mut self, file: &File, project: &str) {
        for batch in &file.batches[..file.whole] {
            if self.counted.insert((file.id().to_owned(), batch.end)) {
                let totals = self.totals.entry(project.to_owned()).or_default();
                totals.iter_mut().zip(batch.figures).for_each(|(total, more)| *total += more);
            }
        }
    }
}
