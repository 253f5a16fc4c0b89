//! OpenMetrics text with timestamps, as `promtool tsdb create-blocks-from` reads it.

use std::fmt::Write;

use super::flat::FlatSeries;
use super::identity::Identity;
use crate::metrics::{Descriptor, MetricKind, TimeSeries};

/// The last line of a file.
pub const END: &str = "# EOF\n";

/// The lines that start a metric's family.
pub fn family_header(metric: &Descriptor) -> String {
    let name = if metric.kind == MetricKind::Counter { metric.name.trim_end_matches("_total") } else { metric.name };
    format!("# TYPE {name} {}\n# HELP {name} {}\n", metric.kind.name(), escaped(metric.help))
}

/// The lines of a series, and their number. The format has no way to say that a series has ended.
pub fn samples(series: &TimeSeries, identity: &Identity) -> (String, usize) {
    let flat_series = FlatSeries::all_of(&series.series, identity);
    let names: Vec<_> = flat_series.iter().map(name_with_labels).collect();
    let mut text = String::new();
    let mut count = 0;
    for (time, value) in series.points.iter().filter_map(|(time, value)| Some((time, value.as_ref()?))) {
        for (flat, name) in flat_series.iter().zip(&names) {
            // Readers multiply the seconds as a float and round down, so the time is put inside its millisecond.
            let _ = writeln!(text, "{name} {} {}.{:03}1", flat.number(value), time / 1000, time % 1000);
            count += 1;
        }
    }
    (text, count)
}

fn name_with_labels(flat: &FlatSeries) -> String {
    let labels: Vec<_> = flat.labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
    format!("{}{{{}}}", flat.name, labels.join(","))
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
