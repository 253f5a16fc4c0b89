//! What takes messages out of a context: compactions, prunes and edits.

use strum::VariantArray;

use crate::metrics::descriptor::{SECONDS, Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Compaction, CompactionOutcome, ContextEvent, Fact, FactKind, PreparationOutcome, Trigger};
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, set_gauges };

metrics! {
    /// Summaries that have replaced part of the session's context.
    SessionCompactions: Gauge "dsh_session_compactions" per Session {}
        "Which session compacts again and again?" => "delta(dsh_session_compactions[30m]) >= 3";

    /// Tokens cut from the session's context so far.
    SessionReclaimed: Gauge "dsh_session_reclaimed_tokens" per Session {}
        "Who has lost the most context?" => "topk(5, dsh_session_reclaimed_tokens)";

    /// Compactions: completed, failed, or interrupted (started and never ended).
    Compactions: Counter "dsh_context_compactions_total" per Route { outcome: CompactionOutcome }
        "How many compactions in a hundred requests?"
        => "100 * sum(increase(dsh_context_compactions_total[1d])) / sum(increase(dsh_requests_total[1d]))";

    /// Tool results that the harness shortened.
    Prunes: Counter "dsh_context_prunes_total" per Route {}
        "Where are results too large to keep?" => "sum by (project) (increase(dsh_context_prunes_total[1d]))";

    /// Removed minus replacement tokens, at least 0: by compaction, prune or rewrite.
    Reclaimed: Counter "dsh_context_reclaimed_tokens_total" per Route { by: ContextEvent }
        "What frees the most room?" => "sum by (by) (increase(dsh_context_reclaimed_tokens_total[1d]))";

    /// Compactions by what started them: threshold, overflow or manual.
    Triggers: Counter "dsh_context_compaction_triggers_total" per Project
        { trigger: Trigger, outcome: CompactionOutcome }
        "Does compaction come too late?"
        => r#"sum by (project) (increase(dsh_context_compaction_triggers_total{trigger="overflow"}[1d]))"#;

    /// Edits that users made to a context.
    Rewrites: Counter "dsh_context_rewrites_total" per Project { mode: Text }
        "How do users edit their contexts?" => "sum by (mode) (increase(dsh_context_rewrites_total[7d]))";

    /// Summaries prepared for review. Each becomes ready or failed, and may then be committed or discarded.
    Preparations: Counter "dsh_context_preparations_total" per Project { strategy: Text, outcome: PreparationOutcome }
        "Are prepared summaries accepted?" => "sum by (outcome) (increase(dsh_context_preparations_total[7d]))";

    /// How long the compactions that ended took.
    Duration: Histogram(SECONDS) "dsh_context_compaction_duration_seconds" per Store
        { trigger: Trigger, outcome: CompactionOutcome }
        "How long does a compaction hold an agent up?"
        => "histogram_quantile(0.9, sum by (le) (rate(dsh_context_compaction_duration_seconds_bucket[1d])))";
}

fn count(counters: &mut Counters, fact: &Fact, _: FactContext) {
    match &fact.kind {
        // The series of these rare events start at 0, so that ratios have a value and the first event shows at once.
        FactKind::Request(_) => {
            CompactionOutcome::VARIANTS.iter().for_each(|&outcome| counters.add(Compactions { outcome }, 0));
            ContextEvent::CUTS.into_iter().for_each(|by| counters.add(Reclaimed { by }, 0));
            counters.add(Prunes {}, 0);
        }
        &FactKind::Compaction(Compaction { trigger, outcome, duration, .. }) => {
            counters.add(Compactions { outcome }, 1);
            counters.add(Triggers { trigger, outcome }, 1);
            counters.observe(Duration { trigger, outcome }, duration);
        }
        FactKind::Prune => counters.add(Prunes {}, 1),
        FactKind::Cut(cut) => counters.add(Reclaimed { by: cut.by }, cut.reclaimed()),
        FactKind::Edit { mode } => counters.add(Rewrites { mode: text(mode) }, 1),
        FactKind::Preparation { strategy, outcome } => {
            counters.add(Preparations { strategy: text(strategy), outcome: *outcome }, 1);
        }
        _ => {}
    }
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, _: &Lineage) {
    gauges.set(SessionCompactions {}, session.totals.compactions);
    gauges.set(SessionReclaimed {}, session.totals.reclaimed_tokens);
}
