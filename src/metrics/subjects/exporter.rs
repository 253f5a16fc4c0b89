//! The exporter's own health. Its counters are added to where the thing that they count happens.

use strum::IntoStaticStr;

use crate::metrics::descriptor::{Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Fact, FactKind, Millis, Name, SkipCause};
use crate::tail::UnreadableCause;

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, ..Subject::EMPTY };

metrics! {
    /// Always 1. What this exporter was built from.
    BuildInfo: Gauge "dsh_exporter_build_info" per Exporter
        { version: &'static str, revision: &'static str, branch: &'static str, rustc: &'static str }
        "Which versions run in the fleet?" => "count by (version) (dsh_exporter_build_info)";

    /// 1 once the exporter has caught up with its stores after starting.
    Ready: Gauge "dsh_exporter_ready" per Exporter {}
        "Is any exporter still starting?" => "dsh_exporter_ready == 0";

    /// Where the state starts counting.
    CountFrom: Gauge "dsh_exporter_count_from_timestamp_seconds" per Exporter {}
        "Was a state lost?" => "changes(dsh_exporter_count_from_timestamp_seconds[1d]) > 0";

    /// 0 if the last reload failed. The files that were loaded before it stay in force.
    ReloadSuccessful: Gauge "dsh_exporter_config_last_reload_successful" per Exporter {}
        "Was an edit refused?" => "dsh_exporter_config_last_reload_successful == 0";

    /// When the config that is in force was loaded, at the start or by a reload.
    ReloadTime: Gauge "dsh_exporter_config_last_reload_success_timestamp_seconds" per Exporter {}
        "How old is the config in force?" => "time() - dsh_exporter_config_last_reload_success_timestamp_seconds";

    /// Session logs in the stores.
    Logs: Gauge "dsh_exporter_logs_followed" per Exporter {}
        "Does it see any logs at all?" => "dsh_exporter_logs_followed == 0";

    /// Stores that do not exist yet, or whose glob matches nothing.
    MissingStores: Gauge "dsh_exporter_stores_missing" per Exporter {}
        "Is a store's path wrong?" => "dsh_exporter_stores_missing > 0";

    /// Logs and folders that cannot be read: permission, unsupported, damaged, limit or io. The exporter's log names
    /// each.
    Unreadable: Gauge "dsh_exporter_unreadable_logs" per Exporter { cause: UnreadableCause }
        "Is a quiet host really quiet?" => "dsh_exporter_unreadable_logs > 0";

    /// Events that could not be used, or only in part: damaged_frame, invalid_line, missing_events, limit,
    /// invalid_field, invalid_usage or invalid_replacement. Events that are lost together count as one.
    SkippedEvents: Counter "dsh_exporter_skipped_events_total" per Exporter { cause: SkipCause }
        "Are any figures short?" => "sum by (cause) (increase(dsh_exporter_skipped_events_total[1h])) > 0";

    /// Bytes of logs that wait to be read.
    Behind: Gauge "dsh_exporter_behind_bytes" per Exporter {}
        "Does it keep up?" => "min_over_time(dsh_exporter_behind_bytes[10m]) > 0";

    /// Active sessions whose gauges are shown, or hidden by the limit on sessions.
    ActiveSessions: Gauge "dsh_exporter_active_sessions" per Exporter { gauges: Visibility }
        "Is the limit on sessions too low?" => r#"dsh_exporter_active_sessions{gauges="hidden"} > 0"#;

    /// 0 while the state cannot be written, as on a full disk. Counters wait until it can.
    StateWritable: Gauge "dsh_exporter_state_writable" per Exporter {}
        "Why do the counters stand still?" => "dsh_exporter_state_writable == 0";

    /// Bytes read from logs.
    ReadBytes: Counter "dsh_exporter_read_bytes_total" per Exporter {}
        "How much does it read?" => "rate(dsh_exporter_read_bytes_total[5m])";

    /// Times that file notifications failed or overflowed. Polling then finds the changes.
    WatchFailures: Counter "dsh_exporter_watch_failures_total" per Exporter {}
        "Why do changes show a little late?" => "increase(dsh_exporter_watch_failures_total[1h]) > 0";

    /// Requests whose own samples no scrape carried, for lack of slots or because they grew too old. Counters still
    /// include them.
    DroppedRequests: Counter "dsh_exporter_dropped_requests_total" per Exporter {}
        "Does a history have gaps?" => "increase(dsh_exporter_dropped_requests_total[1h]) > 0";

    /// Additions that went to the value other, because of the cap on this label or on all series.
    LabelOverflows: Counter "dsh_exporter_label_overflows_total" per Exporter { label: &'static str }
        "Which limit should be raised?" => "sum by (label) (increase(dsh_exporter_label_overflows_total[1d])) > 0";

    /// Batches from the harness plugin: accepted, gap (the sender fills it), unauthorized, invalid, too_large,
    /// too_fast, timeout or unavailable.
    IngestBatches: Counter "dsh_exporter_ingest_batches_total" per Exporter { outcome: IngestOutcome }
        "Are senders being refused?"
        => r#"sum by (outcome) (increase(dsh_exporter_ingest_batches_total{outcome!~"accepted|gap"}[1h])) > 0"#;

    /// Always 1. The id is random, and lasts as long as the state.
    Identity: Gauge "dsh_exporter_identity_info" per Exporter { id: Text }
        "Does an exporter arrive by two paths, which doubles every sum?"
        => "count by (id) (dsh_exporter_identity_info) > 1";
}

impl BuildInfo {
    pub fn of_this_build() -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            revision: env!("BUILD_REVISION"),
            branch: env!("BUILD_BRANCH"),
            rustc: env!("BUILD_RUSTC"),
        }
    }
}

#[derive(IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Visibility {
    Shown,
    Hidden,
}

/// What became of a batch from the plugin.
#[derive(Debug, Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum IngestOutcome {
    Accepted,
    Gap,
    Unauthorized,
    Invalid,
    TooLarge,
    TooFast,
    Timeout,
    Unavailable,
}

/// How the exporter itself is doing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Health {
    pub state_id: Name,
    pub count_from: Millis,
    pub ready: bool,
    pub config_loaded_at: Millis,
    pub has_reload_failed: bool,
    pub logs: usize,
    pub missing_stores: usize,
    pub unreadable: Vec<(UnreadableCause, usize)>,
    pub behind_bytes: u64,
    pub state_unwritable: bool,
}

fn count(counters: &mut Counters, fact: &Fact, _: FactContext) {
    if let FactKind::Skipped { cause, .. } = fact.kind {
        counters.add(SkippedEvents { cause }, 1);
    }
}

pub(in crate::metrics) fn set_gauges(
    gauges: &mut Gauges,
    health: &Health,
    shown_sessions: usize,
    hidden_sessions: usize,
) {
    let build = BuildInfo::of_this_build();
    gauges.set(build, 1);
    gauges.set(Identity { id: text(&health.state_id) }, 1);
    gauges.set(Ready {}, health.ready);
    gauges.set(CountFrom {}, health.count_from as f64 / 1000.0);
    gauges.set(ReloadSuccessful {}, !health.has_reload_failed);
    gauges.set(ReloadTime {}, health.config_loaded_at as f64 / 1000.0);
    gauges.set(Logs {}, health.logs);
    gauges.set(MissingStores {}, health.missing_stores);
    for &(cause, count) in &health.unreadable {
        gauges.set(Unreadable { cause }, count);
    }
    gauges.set(Behind {}, health.behind_bytes);
    gauges.set(StateWritable {}, !health.state_unwritable);
    gauges.set(ActiveSessions { gauges: Visibility::Shown }, shown_sessions);
    gauges.set(ActiveSessions { gauges: Visibility::Hidden }, hidden_sessions);
}
