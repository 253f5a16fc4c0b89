//! Sessions, their turns and their steps.

use crate::metrics::descriptor::{Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Fact, FactKind, SessionKind, StepOutcome};
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, set_gauges };

metrics! {
    /// Always 1, for a subagent. The root is the session at the top of its chain of delegation.
    SubagentInfo: Gauge "dsh_subagent_info" per Session { root: Text }
        "What do a session's active subagents cost?"
        => "sum by (root) (dsh_session_cost_usd * on (session) group_left (root) dsh_subagent_info)";

    /// The time of the session's latest event.
    LastActivity: Gauge "dsh_session_last_activity_timestamp_seconds" per Session {}
        "How long has it been quiet?" => "time() - dsh_session_last_activity_timestamp_seconds";

    /// 1 while the agent works on a turn, 0 while it waits for its user.
    TurnOpen: Gauge "dsh_session_turn_open" per Session {}
        "How many agents are at work?" => "sum(dsh_session_turn_open)";

    /// Turns that the session has started.
    Turns: Gauge "dsh_session_turns" per Session {}
        "Which conversations are the longest?" => "topk(5, dsh_session_turns)";

    /// Steps that the session has started.
    Steps: Gauge "dsh_session_steps" per Session {}
        "Which agents take many steps a turn?" => "topk(5, dsh_session_steps / dsh_session_turns)";

    /// Sessions started: root, fork or subagent.
    Started: Counter "dsh_sessions_started_total" per Project { kind: SessionKind }
        "How much is delegated?" => "sum by (kind) (increase(dsh_sessions_started_total[1d]))";

    /// Turns that have ended, by the harness's reason.
    TurnEnds: Counter "dsh_turn_ends_total" per Route { reason: Text }
        "What share of turns ends in an error?"
        => r#"sum(rate(dsh_turn_ends_total{reason="error"}[1h])) / sum(rate(dsh_turn_ends_total[1h]))"#;

    /// Steps that have ended, by what became of their request: completed, failed, cancelled or interrupted.
    StepEnds: Counter "dsh_step_ends_total" per Route { outcome: StepOutcome }
        "How many steps got no full answer?"
        => r#"sum by (outcome) (increase(dsh_step_ends_total{outcome!="completed"}[1d]))"#;
}

fn count(counters: &mut Counters, fact: &Fact, context: FactContext) {
    match &fact.kind {
        FactKind::SessionStarted => counters.add(Started { kind: context.header.kind }, 1),
        FactKind::TurnEnded(end) => counters.add(TurnEnds { reason: text(&end.reason) }, 1),
        FactKind::StepEnded(outcome) => counters.add(StepEnds { outcome: *outcome }, 1),
        _ => {}
    }
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, lineage: &Lineage) {
    if let Some(root) = &lineage.root {
        gauges.set(SubagentInfo { root: text(root) }, 1);
    }
    gauges.set(LastActivity {}, session.last_activity as f64 / 1000.0);
    gauges.set(TurnOpen {}, session.turn_open);
    gauges.set(Turns {}, session.totals.turns);
    gauges.set(Steps {}, session.totals.steps);
}
