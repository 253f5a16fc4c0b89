//! Generates a store of related sessions from a seed.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;
use crate::writing::{content, minutes_ago};

const SESSIONS: usize = 36;

/// Fewer than the sessions, so that some projects are sums.
const PROJECTS: usize = 24;

const TOOLS: [&str; 4] = ["read", "bash", "grep", "subagent"];
const ROUTES: [(&str, &str); 3] = [("acme", "large"), ("acme", "small"), ("lab", "in-house")];

/// The prices are high, so that the cents that `show` prints tell sessions apart. `lab` has no price.
const CONFIG: &str = r#"
price = [
    { provider = "acme", models = ["large"], input = 300, cache_read = 30, cache_write = 375, output = 1500 },
    { provider = "acme", models = ["small"], input = 100, cache_read = 20, output = 400 },
]"#;

/// A visible message that a cut may replace.
#[derive(Clone)]
struct Message {
    seq: usize,
    /// Only a tool's result has one.
    call: Option<&'static str>,
}

/// A session that is being played.
#[derive(Clone)]
struct Agent {
    log: Log,
    messages: Vec<Message>,
    /// The seq of the first system message, from v3 on.
    system_message: usize,
    system_prompt: String,
    route: (&'static str, &'static str),
    prompt_tokens: u64,
}

impl Agent {
    fn start(log: Log, random: &mut Rng) -> Self {
        let mut agent = Self {
            system_message: log.events.len(),
            log,
            messages: Vec::new(),
            system_prompt: "rule".repeat(random.usize(10..100)),
            route: random.choice(ROUTES).unwrap(),
            prompt_tokens: 300,
        };
        if agent.log.format() > 0 {
            agent.write_system_message();
        }
        agent.write_header(random);
        agent
    }

    fn write_system_message(&mut self) -> &mut Log {
        self.log
            .message("system/message", json!({"message": {"content": [{"type": "text", "text": self.system_prompt}]}}))
    }

    fn write_header(&mut self, random: &mut Rng) {
        let (provider, model) = self.route;
        let tools: Vec<_> = TOOLS[..random.usize(3..=4)].iter().map(|name| json!({"name": name})).collect();
        let mut header = json!({"config": {"provider": provider, "model": model}, "tools": tools});
        if self.log.format() == 0 {
            header["system"] = self.system_prompt.clone().into();
        }
        self.log.event("request/header", json!({"header": header}));
        self.log.event("request/context", json!({"provider": provider, "model": model, "contextWindow": 200_000}));
    }

    fn note_message(&mut self, call: Option<&'static str>) {
        self.messages.push(Message { seq: self.log.last_seq(), call });
    }

    fn play_turn(&mut self, random: &mut Rng) {
        self.log.ask(&"word".repeat(random.usize(1..40)));
        self.note_message(None);
        for _ in 0..random.usize(1..=4) {
            for _ in 0..random.usize(0..=2) {
                self.change_context(random);
            }
            self.request(random);
        }
        self.log.end_turn();
    }

    fn change_context(&mut self, random: &mut Rng) {
        match random.u8(0..7) {
            0 | 1 => {
                self.log.inject(random.choice(["time-context", "plan-mode"]).unwrap(), random.usize(8..200));
                self.note_message(None);
            }
            2 => self.prune(random),
            3 => self.compact(random),
            4 => self.edit(random),
            5 => {
                self.route = random.choice(ROUTES).unwrap();
                self.write_header(random);
            }
            _ => self.change_system_prompt(random),
        }
    }

    fn prune(&mut self, random: &mut Rng) {
        let mut results: Vec<_> = self.messages.iter_mut().filter(|message| message.call.is_some()).collect();
        if let Some(result) = random.choice(results.iter_mut()) {
            self.log.event("compaction/prune", json!({})).tool_result(result.call.unwrap(), 12);
            result.seq = self.log.replacing_range(result.seq, result.seq).last_seq();
        }
    }

    fn compact(&mut self, random: &mut Rng) {
        self.log.event("compaction/start", json!({"turn": self.log.turn}));
        if random.u8(0..4) == 0 {
            self.log.event("compaction/end", json!({"turn": self.log.turn, "error": "refused"}));
            return;
        }
        let last = random.usize(..self.messages.len());
        let (provider, model) = random.choice(ROUTES).unwrap();
        let summary = json!({"provider": provider, "model": model, "usage": usage(random.u64(100..900), 0, 20)});
        self.log.finish_compaction(self.messages[0].seq, self.messages[last].seq, summary);
        self.messages.splice(..=last, [Message { seq: self.log.last_seq() - 1, call: None }]);
        self.prompt_tokens /= 2;
    }

    fn edit(&mut self, random: &mut Rng) {
        let index = random.usize(..self.messages.len());
        let edited = self.messages[index].seq;
        self.log.message("user/message", json!({"content": content(15), "source": {"kind": "user"}}));
        self.messages[index] = Message { seq: self.log.replacing_range(edited, edited).last_seq(), call: None };
    }

    fn change_system_prompt(&mut self, random: &mut Rng) {
        self.system_prompt = "rule".repeat(random.usize(10..100));
        if self.log.format() == 0 {
            self.write_header(random);
        } else if random.bool() {
            let first = self.system_message;
            self.system_message = self.write_system_message().replacing_range(first, first).last_seq();
        } else {
            // The model sees both prompts, and the earlier one counts as injected.
            self.write_system_message();
        }
    }

    fn request(&mut self, random: &mut Rng) {
        self.log.step += 1;
        let (turn, step) = (self.log.turn, self.log.step);
        self.log.event("step/start", json!({"turn": turn, "step": step}));
        if random.u8(0..5) == 0 {
            self.fail_attempt();
        }
        let output = random.usize(9..80);
        let usage = if random.u8(0..10) == 0 { Value::Null } else { self.next_usage(random, output) };
        let message = json!({"content": content(output), "source": {"kind": "model"}});
        self.log.message("assistant/message", json!({"turn": turn, "step": step, "message": message, "usage": usage}));
        self.note_message(None);

        // With only two ids, calls share one both across steps and while they are open together.
        let calls: Vec<_> = (0..random.usize(0..=3)).map(|_| random.choice(["a", "b"]).unwrap()).collect();
        for call in &calls {
            self.log.tool_call(call, random.choice(&TOOLS[..3]).unwrap());
        }
        for call in calls {
            let tokens = random.usize(20..400);
            self.log.tool_result(call, tokens);
            self.note_message(Some(call));
            self.prompt_tokens += tokens as u64;
        }
        self.log.event("step/end", json!({"turn": turn, "step": step}));
    }

    fn next_usage(&mut self, random: &mut Rng, output: usize) -> Value {
        let cached = if random.u8(0..4) == 0 { 0 } else { self.prompt_tokens / 64 * 64 };
        let written = random.u64(0..20);
        self.prompt_tokens += written + random.u64(50..300);
        let mut usage = usage(self.prompt_tokens - cached - written, cached, output as u64);
        usage["cacheWriteTokens"] = written.into();
        usage
    }

    fn fail_attempt(&mut self) {
        let (turn, step) = (self.log.turn, self.log.step);
        let chunks = [
            json!({"type": "usage", "usage": usage(self.prompt_tokens, 0, 3)}),
            json!({"type": "finish", "reason": {"kind": "error", "failure": {"code": "SERVER"}}}),
        ];
        if self.log.format() == 0 {
            for chunk in chunks {
                self.log.event("assistant/chunk", json!({"turn": turn, "step": step, "chunk": chunk}));
            }
        } else {
            let stream = chunks.map(|chunk| json!({"type": "chunk", "time": self.log.time, "chunk": chunk}));
            self.log.event("assistant/attempt", json!({"turn": turn, "step": step, "stream": stream}));
        }
        self.log.event("llm/retry", json!({"turn": turn, "step": step, "failure": {"code": "SERVER"}}));
        self.log.event("llm/retry-started", json!({"turn": turn, "step": step}));
    }

    /// Plays a turn that only launches a subagent, and returns the subagent's empty log.
    fn delegate(&mut self, id: &str) -> Log {
        self.log.ask("delegate");
        self.note_message(None);
        let child = self.log.tool_call("a", "subagent").launch(id);
        self.log.tool_result("a", 30);
        self.note_message(Some("a"));
        self.log.end_turn();
        child
    }
}

/// A store, and the logs of its sessions in order of id.
pub struct Histories {
    pub home: Home,
    pub logs: Vec<Log>,
    /// The option that names the config file.
    pub config: String,
}

impl Histories {
    pub fn generate(seed: u64) -> Self {
        println!("seed {seed}");
        let (mut random, home) = (Rng::with_seed(seed), Home::absent());
        let mut agents: Vec<Agent> = Vec::new();
        for number in 0..SESSIONS {
            let id = format!("s{number:02}");
            // Each six sessions are one family. Their roots take turns in format, and in being active.
            let family = number / 6;
            let relative = random.usize(6 * family..number.max(6 * family + 1));
            let fork_of = |parent: &Agent| Agent { log: parent.log.fork(&id), ..parent.clone() };
            let mut agent = match number % 6 {
                0 => {
                    let root = Log::at(&id, minutes_ago([1, 3000][family % 2])).with("version", [0, 3, 4][family % 3]);
                    Agent::start(root, &mut random)
                }
                1 | 2 => fork_of(&agents[number - 1]),
                3 => fork_of(&agents[relative]),
                _ => Agent::start(agents[relative].delegate(&id), &mut random),
            };
            agent.log.header["cwd"] = format!("/srv/p{}", number % PROJECTS).into();
            for _ in 0..random.usize(1..=3) {
                agent.play_turn(&mut random);
            }
            // A copy that may lag behind lies in a folder that sorts before or after the original's.
            if random.u8(0..4) == 0 {
                let folder = home.sessions().join(random.choice(["+copies", "copies"]).unwrap()).join(&id);
                let path = folder.join(agent.log.path(&folder).file_name().unwrap());
                append(&path, &agent.log.unwritten().take_frames());
                (0..random.usize(0..=1)).for_each(|_| agent.play_turn(&mut random));
            }
            agents.push(agent);
        }
        let mut logs: Vec<_> = agents.into_iter().map(|agent| agent.log).collect();
        logs.iter_mut().for_each(|log| _ = log.write(&home.sessions()));
        Self { config: home.config(CONFIG), home, logs }
    }

    pub fn scan(&self, flags: &[&str]) -> Vec<Value> {
        self.home.scan(&[flags, &[&self.config]].concat())
    }

    pub fn serve(&self) -> Exporter {
        self.home.serve(&[&self.config])
    }
}
