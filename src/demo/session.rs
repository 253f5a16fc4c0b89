//! A session's state, how it is played back, and the sessions it starts.

use std::fmt::Display;
use std::io;
use std::ops::Range;

use fastrand::Rng;

use super::log::Log;
use super::route::{FLASH, GATEWAY, PRO, Route};
use super::store::Store;
use super::surface::{Node, Surface};
use super::text::{Language, pick, quote, uuid};

/// Repeats make some projects busier than others.
const PROJECTS: &[&str] =
    &["checkout-api", "checkout-api", "checkout-api", "storefront", "storefront", "data-pipeline", "billing", "infra"];
const ROUTES: &[&Route] = &[&FLASH, &FLASH, &FLASH, &FLASH, &FLASH, &PRO, &PRO, &GATEWAY];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Regular,
    /// Is sure to prune, compact, switch model and delegate.
    Showcase,
    /// Starts no other sessions.
    Solo,
}

/// When a session works, and how fast.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// The session ends with this many requests.
    pub requests: u64,
    /// No turn starts after this time.
    pub last_turn_ms: i64,
    /// From this time on the user answers within seconds.
    pub brisk_from_ms: i64,
    /// The clock stops here.
    pub horizon_ms: i64,
    /// Scales every wait.
    pub tempo: f64,
}

impl Schedule {
    pub const ENDLESS: Schedule = Schedule {
        requests: u64::MAX,
        last_turn_ms: i64::MAX,
        brisk_from_ms: i64::MAX,
        horizon_ms: i64::MAX,
        tempo: 1.0,
    };
}

pub struct Session {
    pub rng: Rng,
    pub log: Log,
    pub role: Role,
    pub schedule: Schedule,
    pub language: &'static Language,
    pub project: &'static str,
    pub route: &'static Route,
    pub surface: Surface,
    pub turn: u64,
    pub step: u64,
    /// Steps to go in this turn; 0 between turns.
    pub steps_left: u64,
    /// The route and toolbox of the latest `request/header`.
    pub announced: Option<(&'static Route, bool)>,
    pub has_late_tool: bool,
    /// A replacement has happened since the latest header.
    pub series_broken: bool,
    /// The standing instructions are on the surface.
    pub briefed: bool,
    pub children: u64,
    /// Subagents and forks, made in one go and waiting to be due.
    pub offspring: Vec<Log>,
    pub ended: bool,
}

impl Session {
    /// A session that a user opens at `start_ms`.
    pub fn new(mut rng: Rng, language: &'static Language, role: Role, start_ms: i64, schedule: Schedule) -> Session {
        let (project, route) = (pick(&mut rng, PROJECTS), pick(&mut rng, ROUTES));
        let (project, route) = if role == Role::Showcase { (PROJECTS[0], &FLASH) } else { (project, route) };
        let id = format!("session-{}", uuid(&mut rng));
        let mut log = Log::new(id, project, start_ms, r#""isSeeded":false,"delegationDepth":0"#);
        log.history = (role == Role::Regular && rng.u32(..100) < 8).then(String::new);
        log.event("permission/preset", r#""preset":"workspace-write""#);
        Session { role, schedule, ..Session::blank(rng, log, language, project, route) }
    }

    fn blank(
        mut rng: Rng,
        log: Log,
        language: &'static Language,
        project: &'static str,
        route: &'static Route,
    ) -> Session {
        Session {
            surface: Surface::new(rng.u64(116..=124)),
            rng,
            log,
            role: Role::Solo,
            schedule: Schedule::ENDLESS,
            language,
            project,
            route,
            turn: 0,
            step: 0,
            steps_left: 0,
            announced: None,
            has_late_tool: false,
            series_broken: false,
            briefed: false,
            children: 0,
            offspring: Vec::new(),
            ended: false,
        }
    }

    /// Makes and writes every event up to `time`.
    pub fn play_to(&mut self, time: i64, store: &mut Store) -> io::Result<()> {
        while !self.ended && self.log.clock <= time {
            self.advance();
            // Writing as it goes bounds the memory of a long session. The batch at the clock may still grow.
            if self.log.batches.len() > 256 {
                self.write(time.min(self.log.clock - 1), store)?;
            }
        }
        self.write(time, store)
    }

    fn write(&mut self, time: i64, store: &mut Store) -> io::Result<()> {
        store.write(&mut self.log, time)?;
        self.offspring.iter_mut().try_for_each(|log| store.write(log, time))?;
        self.offspring.retain(|log| !log.batches.is_empty());
        Ok(())
    }

    /// Whether the session has ended and all of it is on disk.
    pub fn is_spent(&self) -> bool {
        self.ended && self.log.batches.is_empty() && self.offspring.is_empty()
    }

    /// Runs a subagent for one turn, and waits for it.
    pub fn delegate(&mut self) {
        let (id, created, label) = (uuid(&mut self.rng), self.log.clock, quote(self.prose(1..2)));
        let data =
            format!(r#""version":0,"childId":"{id}","childCreatedAt":{created},"mode":"one-shot","label":{label}"#);
        self.log.event("subagent/catalog", data);
        let mut child = self.child(id, r#""isSeeded":false,"origin":"subagent","delegationDepth":1"#);
        child.log.event(
            "subagent/descriptor",
            format!(r#""version":3,"mode":"one-shot","provider":"spawn","label":{label}"#),
        );
        (child.schedule.requests, child.schedule.last_turn_ms) = (self.rng.u64(4..14), i64::MIN);
        self.log.clock = self.adopt(child);
    }

    /// Tries something else from here in a second session, while this one goes on.
    pub fn fork(&mut self) {
        let id = format!("session-{}", uuid(&mut self.rng));
        let mut child = self.child(id, r#""isSeeded":true,"delegationDepth":0"#);
        child.log.inherit(&mut self.log);
        (child.surface, child.turn, child.briefed) = (self.surface.clone(), self.turn, self.briefed);
        (child.has_late_tool, child.schedule.requests) = (self.has_late_tool, self.rng.u64(5..30));
        self.adopt(child);
    }

    fn child(&mut self, id: String, lineage: &str) -> Session {
        let log =
            Log::new(id, self.project, self.log.clock, &format!(r#""parentSession":"{}",{lineage}"#, self.log.id));
        Session {
            schedule: self.schedule,
            ..Session::blank(self.rng.fork(), log, self.language, self.project, self.route)
        }
    }

    /// Runs a child to its end, and returns that time.
    fn adopt(&mut self, mut child: Session) -> i64 {
        while !child.ended {
            child.advance();
        }
        let end = child.log.clock;
        self.children += 1;
        self.offspring.push(child.log);
        end
    }

    /// On its second climb the showcase gets nothing to prune, so that reaching the threshold means a compaction.
    pub fn is_heading_for_compaction(&self) -> bool {
        self.role == Role::Showcase && self.log.made.compactions == 1
    }

    /// Logs an event that adds a node to the surface, and returns its seq.
    pub fn append(&mut self, kind: &str, data: impl Display, tokens: u64) -> u64 {
        let seq = self.log.event_with(kind, data, r#","surfaceOp":"append""#);
        self.surface.push(Node { seq, tokens, result: None });
        seq
    }

    /// The `turn` and `step` members of an event.
    pub fn position(&self) -> String {
        format!(r#""turn":{},"step":{}"#, self.turn, self.step)
    }

    pub fn wait(&mut self, ms: i64) {
        self.log.clock = (self.log.clock + (ms as f64 * self.schedule.tempo) as i64).min(self.schedule.horizon_ms);
    }

    pub fn wait_for(&mut self, ms: Range<i64>) {
        let ms = self.rng.i64(ms);
        self.wait(ms);
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn prose(&mut self, characters: Range<usize>) -> &'static str {
        self.language.prose.take(&mut self.rng, characters)
    }
}
