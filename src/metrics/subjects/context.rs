//! What fills the context window, and how near it is to compaction.

use strum::IntoStaticStr;

use crate::config::ThresholdSource;
use crate::metrics::descriptor::{Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Category, Fact, FactKind, Name};
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, set_gauges };

metrics! {
    /// Tokens in the context now. What came after the last request is a first guess.
    Context: Gauge "dsh_context_tokens" per Session { category: Category }
        "What fills the window now?" => "sum by (session, category) (dsh_context_tokens)";

    /// The part of the provider's last count that no category explains. It is 0 unless that count is several times
    /// larger than the log.
    Gap: Gauge "dsh_context_estimate_gap_tokens" per Session {}
        "Does a provider report absurd counts?" => "dsh_context_estimate_gap_tokens > 0";

    /// The model's context window.
    Window: Gauge "dsh_context_window_tokens" per Session {}
        "How much room is left in the window?" => "dsh_context_window_tokens - dsh_context_projected_tokens";

    /// The provider's count of the last prompt, plus the estimated change since.
    Projected: Gauge "dsh_context_projected_tokens" per Session {}
        "How full is the window?" => "dsh_context_projected_tokens / dsh_context_window_tokens";

    /// Where the harness will compact: assumed from the defaults of the log's format, or configured.
    Threshold: Gauge "dsh_context_compaction_threshold_tokens" per Session { source: ThresholdSource }
        "Which thresholds are only assumed?" => r#"dsh_context_compaction_threshold_tokens{source="assumed"}"#;

    /// The harness's trigger measure over its threshold. It compacts at 1.
    Pressure: Gauge "dsh_context_pressure_ratio" per Session {}
        "Which sessions are about to be compacted?" => "dsh_context_pressure_ratio > 0.9";

    /// A forecast of the requests left until the threshold, at the recent rate of growth.
    RequestsLeft: Gauge "dsh_context_requests_until_compaction" per Session {}
        "Which session is compacted next?" => "bottomk(5, dsh_context_requests_until_compaction)";

    /// Always 1. The route of the latest request, and the parent of a fork or subagent.
    Info: Gauge "dsh_context_info" per Session { provider: Text, model: Text, parent: Text }
        "Which models are in use?" => "count by (model) (dsh_context_info)";

    /// Messages in the context now.
    Messages: Gauge "dsh_context_messages" per Session {}
        "Is the window full of many messages, or of large ones?"
        => "dsh_context_projected_tokens / dsh_context_messages";

    /// How often part of the conversation was replaced: by compaction, pruning or an edit.
    Version: Gauge "dsh_context_version" per Session {}
        "Whose context was cut lately?" => "changes(dsh_context_version[15m]) > 0";

    /// Each request's measured context, summed.
    Sent: Counter "dsh_context_sent_tokens_total" per Route { category: Category }
        "What is the average request made of?"
        => "sum by (category) (increase(dsh_context_sent_tokens_total[1d])) / scalar(sum(increase(dsh_requests_total[1d])))";

    /// The part of each request's count that no category explains. The label is always low.
    SentGap: Counter "dsh_context_sent_gap_tokens_total" per Route { estimate: Direction }
        "What share of the counts is unexplained?"
        => r#"sum(increase(dsh_context_sent_gap_tokens_total{estimate="low"}[1d])) / sum(increase(dsh_context_sent_tokens_total[1d]))"#;
}

/// How the categories compare with the provider's count. They never hold more.
#[derive(IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    Low,
}

fn count(counters: &mut Counters, fact: &Fact, _: FactContext) {
    let FactKind::Request(request) = &fact.kind else { return };
    for (category, tokens) in request.tokens.iter() {
        counters.add(Sent { category }, tokens);
    }
    counters.add(SentGap { estimate: Direction::Low }, request.gap());
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, lineage: &Lineage) {
    for (category, tokens) in session.tokens.iter() {
        gauges.set(Context { category }, tokens);
    }
    gauges.set(Gap {}, session.gap);
    gauges.set(Window {}, session.window);
    gauges.set(Projected {}, session.projected);
    if let Some(source) = session.threshold_source {
        gauges.set(Threshold { source }, session.threshold);
    }
    gauges.set(Pressure {}, session.pressure_ratio);
    gauges.set(RequestsLeft {}, session.requests_until_compaction);
    let label = |name: &Option<Name>| text(name.as_deref().unwrap_or_default());
    gauges.set(
        Info { provider: label(&session.provider), model: label(&session.model), parent: label(&lineage.parent) },
        1,
    );
    gauges.set(Messages {}, session.messages);
    gauges.set(Version {}, session.context_version);
}
