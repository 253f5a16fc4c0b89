//! The agent loop: turns, steps, and the subagents and forks that run the same loop.

use super::compaction::compact_if_full;
use super::reply::{log_failed_attempts, log_reply};
use super::request::{log_header, log_input};
use super::route::{FLASH, GATEWAY, PRO};
use super::session::{Role, Session};
use super::time::{MINUTE, SECOND};
use super::toolbox::SUBAGENT;
use super::tools::{Call, log_call, log_result, plan_calls};

/// Generates the events of one step, and of the turn's start or end around it.
pub fn run_step(session: &mut Session) {
    if session.steps_left == 0 {
        start_turn(session);
    }
    compact_if_full(session);
    session.step += 1;
    session.steps_left -= 1;
    session.log.event("step/start", session.position());
    log_input(session);
    log_header(session);
    let outcome = log_failed_attempts(session);
    if outcome.is_ok() {
        let calls = if session.steps_left == 0 { Vec::new() } else { plan_calls(session) };
        log_reply(session, &calls);
        calls.iter().for_each(|call| run_tool(session, call));
    }
    session.log.event("step/end", session.position());
    match outcome {
        Err(failure) => end_turn(session, &format!(r#""kind":"error","error":{failure}"#)),
        Ok(()) if session.steps_left == 0 => end_turn(session, r#""kind":"completed""#),
        Ok(()) => {}
    }
}

fn run_tool(session: &mut Session, call: &Call) {
    let call_seq = log_call(session, call);
    if call.tool.name == SUBAGENT.name {
        // The parent waits until the subagent has ended.
        let subagent = session.new_subagent();
        session.log.clock = run_child(session, subagent);
    }
    log_result(session, call, call_seq);
}

/// Runs a subagent or fork to its end, and returns the time of that end.
fn run_child(parent: &mut Session, mut child: Session) -> i64 {
    while !child.ended {
        run_step(&mut child);
    }
    let end = child.log.clock;
    parent.children += 1;
    parent.child_logs.push(child.log);
    end
}

fn start_turn(session: &mut Session) {
    session.turn += 1;
    session.step = 0;
    session.steps_left = session.rng.u64(2..28).min(session.schedule.requests - session.log.generated.requests);
    session.log.event("turn/start", format_args!(r#""turn":{}"#, session.turn));
    if session.last_header.is_some() {
        let switches = if session.role == Role::Showcase { session.turn == 9 } else { session.chance(4) };
        if switches && session.route != &GATEWAY {
            session.route = if session.route == &FLASH { &PRO } else { &FLASH };
        }
        session.has_late_tool |= session.chance(2);
    }
}

fn end_turn(session: &mut Session, reason: &str) {
    session.log.event("turn/end", format_args!(r#""turn":{},"reason":{{{reason}}}"#, session.turn));
    session.steps_left = 0;
    if session.log.history.is_some() && session.turn == 2 {
        let fork = session.new_fork();
        run_child(session, fork);
    }
    let is_user_away = session.role == Role::Regular && session.chance(4);
    let pause = session.rng.i64(if is_user_away { 35 * MINUTE..80 * MINUTE } else { 10 * SECOND..4 * MINUTE });
    let pause = pause.min(session.schedule.quick_replies_from_ms.saturating_sub(session.log.clock).max(0));
    session.ended = session.log.generated.requests >= session.schedule.requests
        || session.log.clock + pause > session.schedule.last_turn_ms;
    if !session.ended {
        session.wait(pause);
        session.wait_for(2 * SECOND..6 * SECOND);
        if pause > session.route.cache_life_ms {
            session.surface.lose_cache();
        }
    }
}
