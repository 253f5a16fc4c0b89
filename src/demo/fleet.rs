//! Schedules the fleet's sessions: the finished ones of the past, and those that are active now.

use std::io;
use std::path::Path;

use fastrand::Rng;

use super::playback::play_to;
use super::session::{Role, Schedule, Session};
use super::store::Store;
use super::text::Language;
use super::time::{DAY, HOUR, MINUTE, SECOND};
use super::turn::run_step;
use super::written::Written;

/// What a [`Fleet`] plays. Times are Unix milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The seed of all random choices.
    pub seed: u64,
    /// How many sessions are active from `now_ms` on, not counting subagents.
    pub agents: usize,
    /// When the past begins.
    pub start_ms: i64,
    /// When the past ends and live play begins.
    pub now_ms: i64,
    /// Whether the text is Chinese.
    pub chinese: bool,
}

/// A made-up fleet of agents. The same plan gives the same bytes, however often it is advanced.
///
/// One session in `checkout-api` is the showcase. By `now_ms` it has pruned, compacted, switched model and
/// delegated; it is then at about 94% of its threshold and compacts a few minutes later. That history takes about
/// three hours, and is played faster to fit into a shorter past.
pub struct Fleet {
    plan: Plan,
    store: Store,
    /// The source of randomness for the sessions of the past.
    rng: Rng,
    /// The next time at which a session of the past may start.
    next_arrival_ms: i64,
    past: Vec<Session>,
    /// One session for each agent. A session that ends is followed by a new one.
    live: Vec<Session>,
}

impl Fleet {
    /// Prepares a fleet that writes into `sessions_dir`. Nothing is written yet.
    pub fn new(sessions_dir: &Path, plan: Plan) -> Fleet {
        let plan = Plan { start_ms: plan.start_ms.min(plan.now_ms), ..plan };
        let mut rng = Rng::with_seed(plan.seed);
        let live = (0..plan.agents).map(|agent| {
            if agent == 0 {
                return showcase(rng.fork(), &plan);
            }
            let age = rng.i64(0..=(plan.now_ms - plan.start_ms).min(3 * HOUR));
            live_session(rng.fork(), &plan, plan.now_ms - age)
        });
        let live = live.collect();
        Fleet { plan, store: Store::new(sessions_dir), rng, next_arrival_ms: plan.start_ms, past: Vec::new(), live }
    }

    /// Writes every event up to `now_ms`: the past on the first call, then whatever has become due.
    pub fn advance_to(&mut self, now_ms: i64) -> io::Result<()> {
        for session in &mut self.past {
            play_to(session, now_ms, &mut self.store)?;
        }
        self.past.retain(|session| !session.is_fully_written());
        while let Some(session) = self.next_arrival(now_ms) {
            self.play_without_successor(session, now_ms)?;
        }
        for agent in 0..self.live.len() {
            loop {
                let session = &mut self.live[agent];
                play_to(session, now_ms, &mut self.store)?;
                if !session.ended {
                    break;
                }
                let next = live_session(session.rng.fork(), &self.plan, session.log.clock + 10 * SECOND);
                let ended = std::mem::replace(session, next);
                self.play_without_successor(ended, now_ms)?;
            }
        }
        Ok(())
    }

    /// Totals of what is on disk so far.
    pub fn written(&self) -> Written {
        self.store.written
    }

    /// Plays a session, and keeps it only if some of its events are not yet due.
    fn play_without_successor(&mut self, mut session: Session, now_ms: i64) -> io::Result<()> {
        let result = play_to(&mut session, now_ms, &mut self.store);
        if !session.is_fully_written() {
            self.past.push(session);
        }
        result
    }

    /// The next session of the past, if it starts by `time`.
    fn next_arrival(&mut self, time: i64) -> Option<Session> {
        let Plan { agents, start_ms, now_ms, chinese, .. } = self.plan;
        // These sessions have gone quiet by the time live play begins.
        let last_turn_ms = now_ms - 25 * MINUTE;
        // A long past is thinned, to bound its size on disk.
        let thinning = ((now_ms - start_ms) as f64 / (25 * DAY) as f64).max(1.0);
        while agents > 0 && self.next_arrival_ms <= time.min(last_turn_ms) {
            let start = self.next_arrival_ms;
            self.next_arrival_ms += 1 + (self.rng.f64() * thinning * (3 * HOUR) as f64 / agents as f64) as i64;
            // Both the number and the length of sessions grow: each was a quarter lower three months ago.
            let trend = 1.0 / (1.0 + (now_ms - start) as f64 / (270 * DAY) as f64);
            if self.rng.f64() < trend * activity(start) {
                // Most sessions are short, and a few run long enough to compact.
                let requests = 4 + (trend * 650.0 * self.rng.f64().powi(4)) as u64;
                let schedule = Schedule { requests, last_turn_ms, ..Schedule::UNLIMITED };
                return Some(Session::new(self.rng.fork(), Language::get(chinese), Role::Regular, start, schedule));
            }
        }
        None
    }
}

/// How busy the fleet is at `time`, from 0 to 1. Working hours are in UTC, to be the same on every machine.
fn activity(time: i64) -> f64 {
    // Day 0 was a Thursday.
    let weekend = matches!(time.div_euclid(DAY).rem_euclid(7), 2 | 3);
    match time.rem_euclid(DAY) / HOUR {
        _ if weekend => 0.15,
        9..12 | 13..18 => 1.0,
        7..21 => 0.5,
        _ => 0.15,
    }
}

fn live_session(mut rng: Rng, plan: &Plan, start_ms: i64) -> Session {
    let last_turn_ms = start_ms.max(plan.now_ms) + rng.i64(15 * MINUTE..90 * MINUTE);
    let schedule = Schedule { last_turn_ms, quick_replies_from_ms: plan.now_ms - 10 * MINUTE, ..Schedule::UNLIMITED };
    Session::new(rng, Language::get(plan.chinese), Role::Regular, start_ms, schedule)
}

/// Measures in a trial run how long the showcase takes to get near its second compaction, and starts it that long ago.
fn showcase(rng: Rng, plan: &Plan) -> Session {
    let run_until_nearly_full = |start_ms, time_scale| {
        let schedule = Schedule { time_scale, ..Schedule::UNLIMITED };
        let mut session = Session::new(rng.clone(), Language::get(plan.chinese), Role::Showcase, start_ms, schedule);
        while !session.is_heading_for_compaction() || session.surface.measure() < session.route.threshold() * 93 / 100 {
            run_step(&mut session);
        }
        session
    };
    let past = plan.now_ms - plan.start_ms;
    let mut time_scale = 1.0;
    let mut length = run_until_nearly_full(0, time_scale).log.clock;
    if length > past {
        time_scale = past as f64 / length as f64;
        length = run_until_nearly_full(0, time_scale).log.clock;
    }
    let mut session = run_until_nearly_full(plan.now_ms - length, time_scale);
    session.schedule =
        Schedule { last_turn_ms: plan.now_ms + HOUR, quick_replies_from_ms: plan.now_ms, ..Schedule::UNLIMITED };
    session
}
