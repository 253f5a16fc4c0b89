//! How pushing goes.

use crate::metrics::descriptor::metrics;
use crate::metrics::recorder::{Gauges, Subject};
use crate::metrics::series::Series;
use crate::model::{Destination, DropCause, Queue, Signal};

pub const SUBJECT: Subject = Subject { metrics: METRICS, ..Subject::EMPTY };

metrics! {
    /// The time of the latest push, or 0 after a clean stop. It is never scraped, and stands in for up.
    Heartbeat: Gauge "dsh_exporter_heartbeat_timestamp_seconds" per Exporter {}
        "Which exporters have stopped pushing?"
        => "time() - (last_over_time(dsh_exporter_heartbeat_timestamp_seconds[1d]) > 0) > 600";

    /// Samples, spans and log records that a destination has accepted.
    Sent: Counter "dsh_exporter_push_sent_total" per Exporter { destination: Destination, signal: Signal }
        "How much is pushed?" => "sum by (destination, signal) (rate(dsh_exporter_push_sent_total[1h]))";

    /// Requests that a destination refused or did not answer.
    Failures: Counter "dsh_exporter_push_failures_total" per Exporter { destination: Destination, signal: Signal }
        "Is pushing failing?" => "increase(dsh_exporter_push_failures_total[15m]) > 0";

    /// Samples, spans and log records that were given up: rejected, too_old or backlog_full.
    Dropped: Counter "dsh_exporter_push_dropped_total" per Exporter
        { destination: Destination, signal: Signal, cause: DropCause }
        "Was anything lost on the way?" => "sum by (cause) (increase(dsh_exporter_push_dropped_total[1d])) > 0";

    /// Bytes in the state that wait to be pushed.
    Backlog: Gauge "dsh_exporter_push_backlog_bytes" per Exporter { destination: Destination }
        "Is a destination falling behind?" => "min_over_time(dsh_exporter_push_backlog_bytes[15m]) > 0";
}

pub fn sent(Queue { destination, signal }: Queue) -> Series {
    Series::of(Sent { destination, signal })
}

pub fn failures(Queue { destination, signal }: Queue) -> Series {
    Series::of(Failures { destination, signal })
}

pub fn dropped(Queue { destination, signal }: Queue, cause: DropCause) -> Series {
    Series::of(Dropped { destination, signal, cause })
}

pub(in crate::metrics) fn set_gauges(gauges: &mut Gauges, backlogs: &[(Destination, u64)]) {
    for &(destination, bytes) in backlogs {
        gauges.set(Backlog { destination }, bytes);
    }
}
