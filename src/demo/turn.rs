//! The agent loop: turns, steps, and what goes into a request.

use fastrand::Rng;

use super::route::{FLASH, GATEWAY, PRO};
use super::session::{Role, Session};
use super::surface::{block_tokens, message_tokens};
use super::text::{pick, quote, uuid};
use super::toolbox::{self, LATE_TOOL};
use super::{MINUTE, SECOND, Written};

const SKILLS: &[&str] = &["code-review", "release-notes", "database-migration"];

impl Session {
    /// Makes the events of one step, and of the turn's start or end around it.
    pub fn advance(&mut self) {
        if self.steps_left == 0 {
            self.start_turn();
        }
        self.relieve_pressure();
        (self.step, self.steps_left) = (self.step + 1, self.steps_left - 1);
        self.log.event("step/start", self.position());
        self.add_input();
        self.announce();
        let outcome = self.attempt();
        if outcome.is_ok() {
            let calls = if self.steps_left == 0 { Vec::new() } else { self.plan_calls() };
            self.reply(&calls);
            calls.iter().for_each(|call| self.run_tool(call));
        }
        self.log.event("step/end", self.position());
        match outcome {
            Err(failure) => self.end_turn(&format!(r#""kind":"error","error":{failure}"#)),
            Ok(()) if self.steps_left == 0 => self.end_turn(r#""kind":"completed""#),
            Ok(()) => {}
        }
    }

    fn start_turn(&mut self) {
        (self.turn, self.step) = (self.turn + 1, 0);
        self.steps_left = self.rng.u64(2..28).min(self.schedule.requests - self.log.made.requests);
        self.log.event("turn/start", format_args!(r#""turn":{}"#, self.turn));
        if self.announced.is_some() {
            let switches = if self.role == Role::Showcase { self.turn == 9 } else { self.chance(4) };
            if switches && self.route != &GATEWAY {
                self.route = if self.route == &FLASH { &PRO } else { &FLASH };
            }
            self.has_late_tool |= self.chance(2);
        }
    }

    fn end_turn(&mut self, reason: &str) {
        self.log.event("turn/end", format_args!(r#""turn":{},"reason":{{{reason}}}"#, self.turn));
        self.steps_left = 0;
        if self.log.history.is_some() && self.turn == 2 {
            self.fork();
        }
        let away = self.role == Role::Regular && self.chance(4);
        let pause = self.rng.i64(if away { 35 * MINUTE..80 * MINUTE } else { 10 * SECOND..4 * MINUTE });
        let pause = pause.min(self.schedule.brisk_from_ms.saturating_sub(self.log.clock).max(0));
        self.ended =
            self.log.made.requests >= self.schedule.requests || self.log.clock + pause > self.schedule.last_turn_ms;
        if !self.ended {
            self.wait(pause);
            self.wait_for(2 * SECOND..6 * SECOND);
            if pause > self.route.cache_life_ms {
                self.surface.lose_cache();
            }
        }
    }

    /// Logs the messages that open a step: the prompt, and whatever the harness injects.
    fn add_input(&mut self) {
        let (prose, opening) = (&self.language.prose, self.surface.nodes.is_empty());
        if opening {
            let text = prose.take(&mut Rng::with_seed(0), 5000..5001);
            let (at, quoted, id) = (self.position(), quote(text), uuid(&mut self.rng));
            let data = format_args!(
                r#"{at},"message":{{"role":"system","content":[{{"type":"text","text":{quoted}}}],"source":{{"kind":"system-prompt"}},"id":"{id}"}}"#
            );
            self.append("system/message", data, block_tokens(text));
        }
        if self.step == 1 {
            // Now and then the user pastes a log.
            let (pool, length) = if self.chance(15) { (&self.language.output, 3000..14_000) } else { (prose, 40..700) };
            let text = pool.take(&mut self.rng, length);
            let seq = self.say(text, r#""kind":"user""#);
            if opening {
                let title = quote(text.lines().next().unwrap_or(text));
                let data = format!(r#""title":{title},"messageSeqs":[{seq}],"source":{{"kind":"fallback"}}"#);
                self.log.event("session/title", data);
            }
        }
        if !std::mem::replace(&mut self.briefed, true) {
            // A project has the same AGENTS.md in all its sessions.
            let mut rng = Rng::with_seed(self.project.bytes().map(u64::from).sum());
            self.say(prose.take(&mut rng, 3000..16_000), r#""kind":"agent-instructions","form":"instructions","baseline":true,"changes":[{"action":"set","path":"AGENTS.md"}]"#);
            let text = prose.take(&mut rng, 400..600);
            let sections = format!(r#"[{{"name":"sandbox:policy","text":{}}}]"#, quote(text));
            self.say(text, &format!(r#""kind":"runtime-context","form":"snapshot","sections":{sections}"#));
            self.say(prose.take(&mut rng, 900..1800), r#""kind":"skill-catalog","form":"catalog""#);
        }
        if self.step == 1 && self.chance(20) {
            let (name, text) = (pick(&mut self.rng, SKILLS), self.prose(5000..14_000));
            self.say(text, &format!(r#""kind":"skill-invocation","name":"{name}","form":"instructions""#));
        }
    }

    fn say(&mut self, text: &str, source: &str) -> u64 {
        let (quoted, id) = (quote(text), uuid(&mut self.rng));
        let data = format_args!(
            r#""content":[{{"type":"text","text":{quoted}}}],"source":{{{source}}},"role":"user","id":"{id}""#
        );
        self.append("user/message", data, message_tokens(text))
    }

    /// Logs a `request/header` and its companions, where the harness would.
    fn announce(&mut self) {
        let (route, current) = (self.route, (self.route, self.has_late_tool));
        let previous = self.announced.replace(current);
        let reason = match (previous, std::mem::take(&mut self.series_broken)) {
            (None, _) if self.turn == 1 => r#""initial""#,
            (None, _) => r#""resume""#,
            (Some(previous), false) if previous == current => return,
            (Some(previous), true) if previous == current => r#""series""#,
            (Some(_), false) => r#""change""#,
            (Some(_), true) => r#""change","startsSeries":true"#,
        };
        let (names, tools) = (route.names(), toolbox::schemas(self.language, self.has_late_tool));
        self.surface.schema_tokens = block_tokens(&tools);
        let data = format_args!(
            r#""header":{{"config":{{{names},"maxTokens":{},"reasoningEffort":"high"}},"tools":{tools}}},"reason":{reason}"#,
            route.max_tokens
        );
        let header_seq = self.log.event("request/header", data);

        let switched = previous.is_some_and(|(old, _)| old != route);
        self.log.count(Written { model_switches: switched.into(), ..Written::default() });
        if previous.is_some_and(|previous| previous != current) {
            self.surface.lose_cache();
        }
        if previous.is_some_and(|(_, had_late_tool)| had_late_tool != self.has_late_tool) {
            let block = format!(r#"{{"type":"tool-addition","toolName":"{LATE_TOOL}"}}"#);
            let (at, id) = (self.position(), uuid(&mut self.rng));
            let data = format_args!(
                r#"{at},"message":{{"source":{{"kind":"tool-registry"}},"content":[{block}],"role":"developer","id":"{id}"}},"headerSeq":{header_seq}"#
            );
            self.append("developer/message", data, message_tokens(&block));
        }
        if switched || self.turn == 1 && previous.is_none() {
            self.log.event("request/context", format_args!(r#"{names},"contextWindow":{}"#, route.window));
        }
    }
}
