//! The state of one generated session.

use std::fmt::Display;
use std::ops::Range;

use fastrand::Rng;

use super::log::Log;
use super::route::{FLASH, GATEWAY, PRO, RESELLER, Route};
use super::surface::{Node, Surface};
use super::text::{Language, pick, quote, uuid};

/// Repeated entries make some projects busier than others.
const PROJECTS: &[&str] =
    &["checkout-api", "checkout-api", "checkout-api", "storefront", "storefront", "data-pipeline", "billing", "infra"];
const ROUTES: &[&Route] = &[&FLASH, &FLASH, &FLASH, &FLASH, &FLASH, &PRO, &RESELLER, &GATEWAY];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Regular,
    /// The session is sure to prune, compact, switch model and delegate.
    Showcase,
    /// The session starts no subagents or forks.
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
    pub quick_replies_from_ms: i64,
    /// The clock stops here.
    pub max_time_ms: i64,
    /// Every wait is multiplied by this factor.
    pub time_scale: f64,
}

impl Schedule {
    pub const UNLIMITED: Schedule = Schedule {
        requests: u64::MAX,
        last_turn_ms: i64::MAX,
        quick_replies_from_ms: i64::MAX,
        max_time_ms: i64::MAX,
        time_scale: 1.0,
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
    /// The steps that remain in this turn. It is 0 between turns.
    pub steps_left: u64,
    /// The route of the latest `request/header`, and whether that header had the late tool.
    pub last_header: Option<(&'static Route, bool)>,
    pub has_late_tool: bool,
    /// A prune or compaction has replaced messages since the latest header.
    pub replaced_since_header: bool,
    /// The project's instructions are in the context window.
    pub has_instructions: bool,
    pub children: u64,
    /// The logs of subagents and forks. They are generated at once, and written as their events become due.
    pub child_logs: Vec<Log>,
    pub ended: bool,
}

impl Session {
    /// A session that a user opens at `start_ms`.
    pub fn new(mut rng: Rng, language: &'static Language, role: Role, start_ms: i64, schedule: Schedule) -> Session {
        let project = pick(&mut rng, PROJECTS);
        let route = pick(&mut rng, ROUTES);
        let (project, route) = if role == Role::Showcase { (PROJECTS[0], &FLASH) } else { (project, route) };
        let id = format!("session-{}", uuid(&mut rng));
        let mut log = Log::new(id, project, start_ms, r#""isSeeded":false,"delegationDepth":0"#);
        // Some sessions will be forked, and keep their history for that.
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
            schedule: Schedule::UNLIMITED,
            language,
            project,
            route,
            turn: 0,
            step: 0,
            steps_left: 0,
            last_header: None,
            has_late_tool: false,
            replaced_since_header: false,
            has_instructions: false,
            children: 0,
            child_logs: Vec::new(),
            ended: false,
        }
    }

    /// Whether the session has ended and all of it is on disk.
    pub fn is_fully_written(&self) -> bool {
        self.ended && self.log.batches.is_empty() && self.child_logs.is_empty()
    }

    /// Logs the start of a subagent that works for one turn, and returns the subagent.
    pub fn new_subagent(&mut self) -> Session {
        let id = uuid(&mut self.rng);
        let label = quote(self.prose(1..2));
        let created = self.log.clock;
        let data =
            format!(r#""version":0,"childId":"{id}","childCreatedAt":{created},"mode":"one-shot","label":{label}"#);
        self.log.event("subagent/catalog", data);
        let mut child = self.child(id, r#""isSeeded":false,"origin":"subagent","delegationDepth":1"#);
        child.log.event(
            "subagent/descriptor",
            format!(r#""version":3,"mode":"one-shot","provider":"spawn","label":{label}"#),
        );
        child.schedule.requests = self.rng.u64(4..14);
        child.schedule.last_turn_ms = i64::MIN;
        child
    }

    /// Returns a session that starts with this one's history.
    pub fn new_fork(&mut self) -> Session {
        let id = format!("session-{}", uuid(&mut self.rng));
        let mut child = self.child(id, r#""isSeeded":true,"delegationDepth":0"#);
        child.log.inherit(&mut self.log);
        child.surface = self.surface.clone();
        child.turn = self.turn;
        child.has_instructions = self.has_instructions;
        child.has_late_tool = self.has_late_tool;
        child.schedule.requests = self.rng.u64(5..30);
        child
    }

    fn child(&mut self, id: String, lineage: &str) -> Session {
        let log =
            Log::new(id, self.project, self.log.clock, &format!(r#""parentSession":"{}",{lineage}"#, self.log.id));
        Session {
            schedule: self.schedule,
            ..Session::blank(self.rng.fork(), log, self.language, self.project, self.route)
        }
    }

    /// After its first compaction the showcase gets no results to prune, so it compacts when it reaches the threshold.
    pub fn is_heading_for_compaction(&self) -> bool {
        self.role == Role::Showcase && self.log.generated.compactions == 1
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
        self.log.clock =
            (self.log.clock + (ms as f64 * self.schedule.time_scale) as i64).min(self.schedule.max_time_ms);
    }

    pub fn wait_for(&mut self, ms: Range<i64>) {
        let ms = self.rng.i64(ms);
        self.wait(ms);
    }

    /// Returns true with this probability.
    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn prose(&mut self, characters: Range<usize>) -> &'static str {
        self.language.prose.take(&mut self.rng, characters)
    }
}
