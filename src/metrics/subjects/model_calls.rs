//! How models answer: their failures and their speed, and switches between them.

use crate::metrics::descriptor::{SECONDS, Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Fact, FactKind};
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, set_gauges };

metrics! {
    /// Model switches in the session so far.
    SessionSwitches: Gauge "dsh_session_model_switches" per Session {}
        "Which sessions changed their model?" => "dsh_session_model_switches > 0";

    /// Model calls that ended in an error.
    FailedAttempts: Counter "dsh_model_failed_attempts_total" per Route { code: Text }
        "Does any context overflow?"
        => r#"increase(dsh_model_failed_attempts_total{code="CONTEXT_WINDOW_EXCEEDED"}[1h]) > 0"#;

    /// Retries that the harness scheduled.
    Retries: Counter "dsh_model_retries_total" per Route { code: Text }
        "Is the provider limiting us?" => "sum by (provider, code) (rate(dsh_model_retries_total[15m]))";

    /// From a step's start to its reply, retries included.
    Latency: Histogram(SECONDS) "dsh_model_latency_seconds" per Route {}
        "How slow are the slowest replies?"
        => "histogram_quantile(0.95, sum by (le, model) (rate(dsh_model_latency_seconds_bucket[1h])))";

    /// From a step's start to its first token.
    FirstToken: Histogram(SECONDS) "dsh_model_first_token_seconds" per Route {}
        "How long until the model starts?"
        => "histogram_quantile(0.5, sum by (le, model) (rate(dsh_model_first_token_seconds_bucket[1h])))";

    /// Time from first token to reply, over the replies with usage.
    DecodeSeconds: Counter "dsh_model_decode_seconds_total" per Route {}
        "How much of the latency is writing?"
        => "sum(rate(dsh_model_decode_seconds_total[1h])) / sum(rate(dsh_model_latency_seconds_sum[1h]))";

    /// Output tokens of those replies.
    DecodeTokens: Counter "dsh_model_decode_tokens_total" per Route {}
        "How many tokens a second does each model write?"
        => "sum by (model) (rate(dsh_model_decode_tokens_total[1h])) / sum by (model) (rate(dsh_model_decode_seconds_total[1h]))";

    /// Changes of provider or model within a session.
    Switches: Counter "dsh_model_switches_total" per Project { from_model: Text, to_model: Text }
        "Which switches are common?" => "sum by (from_model, to_model) (increase(dsh_model_switches_total[1d]))";
}

fn count(counters: &mut Counters, fact: &Fact, _: FactContext) {
    match &fact.kind {
        FactKind::Request(request) => {
            counters.observe(Latency {}, request.latency);
            counters.observe(FirstToken {}, request.time_to_first_token);
            counters.add(DecodeSeconds {}, request.decode_time);
            counters.add(DecodeTokens {}, request.decoded_tokens());
        }
        FactKind::FailedAttempt { code } => counters.add(FailedAttempts { code: text(code) }, 1),
        FactKind::Retry { code } => counters.add(Retries { code: text(code) }, 1),
        FactKind::ModelSwitch(switch) => {
            counters.add(Switches { from_model: text(&switch.from.model), to_model: text(&fact.route.model) }, 1);
        }
        _ => {}
    }
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, _: &Lineage) {
    gauges.set(SessionSwitches {}, session.totals.model_switches);
}
