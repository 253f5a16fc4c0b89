//! Measured sizes, against a simulated provider that knows the true size of each message.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;
use crate::writing::costing;

const CATEGORIES: [&str; 6] = ["system", "tool_schemas", "user", "injected", "assistant", "tool_results"];

/// What a provider does with the reasoning of earlier replies.
#[derive(Clone, Copy, PartialEq)]
enum Reasoning {
    Kept,
    NeverSent,
    DroppedAtNextTurn,
}

/// A session, with the true sizes of what is in its context.
struct Simulation {
    log: Log,
    provider: Reasoning,
    others: u64,
    results: u64,
    replies: u64,
    reasoning: u64,
    cached: u64,
}

impl Simulation {
    fn new(provider: Reasoning) -> Self {
        let mut log = Log::new("simulated");
        log.message("system/message", json!({"message": {"content": costing(500)}})).ask("hello");
        Self { log, provider, others: 600, results: 0, replies: 0, reasoning: 0, cached: 0 }
    }

    fn prompt(&self) -> u64 {
        self.others + self.results + self.replies + self.reasoning
    }

    /// A step whose reply has 50 tokens of text and this much reasoning.
    fn reply(&mut self, reasoning: u64) -> &mut Self {
        let prompt = self.prompt();
        let read = self.cached.min(prompt);
        self.log.call(usage(prompt - read, read, 50 + reasoning));
        let reply = self.log.last_seq() - 1;
        let text = |kind, tokens| json!({"type": kind, "text": "four".repeat(tokens as usize)});
        self.log.events[reply]["data"]["message"]["content"] = json!([text("reasoning", reasoning), text("text", 38)]);
        self.cached = prompt;
        self.replies += 50;
        if self.provider != Reasoning::NeverSent {
            self.reasoning += reasoning;
        }
        self
    }

    fn result(&mut self, tool: &str, estimate: usize, true_size: u64) -> &mut Self {
        self.log.use_tool(tool, estimate, false);
        self.results += true_size;
        self
    }

    fn next_turn(&mut self) -> &mut Self {
        self.log.end_turn().ask("go on");
        self.others += 10;
        if self.provider == Reasoning::DroppedAtNextTurn {
            self.reasoning = 0;
            self.cached = 512;
        }
        self
    }
}

fn requests(log: &Log) -> Vec<Value> {
    Home::of(&[log]).scan(&["--requests"])
}

fn measured(request: &Value, category: &str) -> u64 {
    request["measured"][category].as_u64().unwrap()
}

fn total(request: &Value) -> u64 {
    CATEGORIES.iter().map(|category| measured(request, category)).sum()
}

/// Where a reply is sent without its reasoning, its text shares a count with the results after it.
#[track_caller]
fn assert_near(actual: u64, expected: u64) {
    assert!(actual.abs_diff(expected) <= expected / 10, "{actual} is not about {expected}");
}

#[test]
fn each_result_has_its_true_size_whatever_the_provider_does_with_reasoning() {
    for provider in [Reasoning::Kept, Reasoning::NeverSent, Reasoning::DroppedAtNextTurn] {
        let mut session = Simulation::new(provider);
        session.reply(3000).result("read", 200, 330).reply(2000).result("bash", 1000, 800).reply(2500);
        session.next_turn().reply(4000).result("read", 300, 700);
        let replies = session.replies + session.reasoning;
        session.reply(0);

        let last = requests(&session.log).pop().unwrap();
        assert_near(measured(&last, "tool_results"), 330 + 800 + 700);
        assert!(measured(&last, "assistant").abs_diff(replies) < 100, "{last}");
        if provider == Reasoning::Kept {
            assert_eq!([measured(&last, "tool_results"), measured(&last, "assistant")], [330 + 800 + 700, replies]);
        }
        let scrape = metrics_of(&Home::of(&[&session.log]).path());
        assert_near(scrape.sum(r#"dsh_tool_result_tokens_total{tool="read"}"#) as u64, 330 + 700);
        assert_near(scrape.sum(r#"dsh_tool_rent_tokens_total{tool="bash"}"#) as u64, 3 * 800);
    }
}

#[test]
fn dropped_reasoning_is_the_cause_of_its_cache_break() {
    let mut session = Simulation::new(Reasoning::DroppedAtNextTurn);
    session.reply(3000).result("read", 5000, 5000).reply(2000).next_turn().reply(0);
    assert_eq!(requests(&session.log)[2]["cache_break"]["cause"], "reasoning_dropped");
}

#[test]
fn another_tokenizer_rescales_all_parts_alike() {
    let mut session = Simulation::new(Reasoning::Kept);
    session.reply(400).result("read", 2000, 3000).reply(400);
    let prompt = session.prompt() * 3 / 2;
    session.log.route("other", "other", 1_000_000).call(usage(prompt, 0, 1));
    let last = requests(&session.log).pop().unwrap();
    assert_near(measured(&last, "tool_results"), 4500);
    assert_near(measured(&last, "assistant"), 1350);
}

#[test]
fn an_absurd_count_belongs_to_no_category_and_spoils_no_later_request() {
    let mut session = Simulation::new(Reasoning::Kept);
    session.reply(0).result("read", 2000, 3000).reply(0);
    session.log.call(usage(1_000_000_000, 0, 1));
    session.reply(0);
    let requests = requests(&session.log);
    assert!(total(&requests[2]) < 4000);
    assert_eq!(total(&requests[2]) + requests[2]["gap"].as_u64().unwrap(), 1_000_000_000);
    assert_near(measured(&requests[3], "tool_results"), 3000);
}

/// A session with cuts and switches, whose provider now and then reports nothing or nonsense.
fn random_log(rng: &mut Rng) -> Log {
    let provider = [Reasoning::Kept, Reasoning::NeverSent, Reasoning::DroppedAtNextTurn][rng.usize(..3)];
    let mut session = Simulation::new(provider);
    for step in 0..rng.usize(3..25) {
        session.reply(rng.u64(0..3000));
        let reply = session.log.last_seq() - 1;
        if rng.u8(..5) == 0 {
            let mut count = || rng.u64(..1 << 30) >> rng.u32(..32);
            let nonsense = [Value::Null, usage(count(), count(), count()), usage(1, 0, 0)];
            session.log.events[reply]["data"]["usage"] = nonsense[step % 3].clone();
        }
        let estimate = rng.usize(10..4000);
        session.result(["read", "bash"][step % 2], estimate, rng.u64(1..3 * estimate as u64));
        let result = session.log.last_seq();
        match rng.u8(..8) {
            0 => drop(session.next_turn()),
            1 => drop(session.log.say("notice", rng.usize(10..500))),
            2 => drop(session.log.compact(reply, result, json!({}))),
            3 => drop(session.log.route("other", &format!("model-{step}"), 1_000_000)),
            _ => {}
        }
    }
    session.log
}

#[test]
fn the_categories_add_up_to_the_prompt_and_the_rents_to_what_was_sent() {
    for seed in 0..30 {
        let home = Home::of(&[&random_log(&mut Rng::with_seed(seed))]);
        let requests = home.scan(&["--requests"]);
        for request in requests.iter().filter(|request| !request["usage"].is_null()) {
            let prompt: u64 = ["input", "cache_read"].map(|kind| request["usage"][kind].as_u64().unwrap()).iter().sum();
            let estimate: u64 = CATEGORIES.iter().map(|name| request["context"][name].as_u64().unwrap()).sum();
            let gap = request["gap"].as_u64().unwrap();
            assert!(prompt == 0 || total(request) + gap == prompt, "seed {seed}: {request}");
            assert!(gap == 0 || prompt > estimate, "seed {seed}: {request}");
            assert!(total(request) < 1_000_000, "seed {seed}: {request}");
        }
        for (by, category) in [("tool", "/measured/tool_results"), ("producer", "/measured/injected")] {
            let rent = column_sum(&home.scan(&["--by", by]), "/rent_tokens");
            assert_eq!(rent, column_sum(&requests, category), "seed {seed}");
        }
    }
}

#[test]
fn a_prefix_of_a_log_gives_its_requests_the_same_figures_as_the_whole() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let mut log = random_log(&mut rng);
        let whole = requests(&log);
        log.events.truncate(rng.usize(10..log.events.len()));
        let prefix = requests(&log);
        assert!(!prefix.is_empty());
        assert_eq!(prefix, whole[..prefix.len()], "seed {seed}");
    }
}
