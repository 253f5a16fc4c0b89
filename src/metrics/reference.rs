//! The metric reference, as Markdown.

use std::fmt::Write;

use super::{Group, Kind, catalog};

const INTRODUCTION: &str = "# Metrics

<!-- Generated from src/metrics/catalog.rs by `dsh-exporter metrics`. -->

The categories are `system`, `tool_schemas`, `user`, `injected`, `assistant` and `tool_results`. Their tokens are the
harness's estimates; [figures.md](figures.md) defines them, and the other figures. What is unknown is absent, never 0.
All series but those of requests and of the exporter also carry their [store's labels](configuration.md#stores).
On Linux a scrape adds the usual `process_*` metrics.
";

fn heading(group: Group) -> (&'static str, &'static str) {
    match group {
        Group::Request => (
            "Per request",
            "One sample at the request's own time. Scraped, they also carry `slot`. Read them with an instant query on \
             a range selector, and take totals from the counters.",
        ),
        Group::Session => ("Per active session", "A session is active for 15 minutes after its latest event."),
        Group::Route => {
            ("Per project and model", "The route is that of the latest request; a summary call has its own.")
        }
        Group::Project => ("Per project", "These leave out the model, to keep the number of series down."),
        Group::Store => ("Per store", "These leave out the project too."),
        Group::Exporter => ("The exporter", "Its counters are kept in the state, like all others."),
    }
}

/// The text of `docs/metrics.md`.
pub fn reference() -> String {
    let mut page = INTRODUCTION.to_owned();
    let code = |labels: &[&str]| labels.iter().map(|label| format!("`{label}`")).collect::<Vec<_>>().join(", ");
    for metrics in catalog::ALL.chunk_by(|a, b| a.group == b.group) {
        let group = metrics[0].group;
        let (title, note) = heading(group);
        let labelled =
            if group.labels().is_empty() { String::new() } else { format!("Labelled {}. ", code(group.labels())) };
        let _ = write!(
            page,
            "\n## {title}\n\n{labelled}{note}\n\n| Metric | Meaning | Question and query |\n|---|---|---|\n"
        );
        for metric in metrics {
            let kind = match metric.kind {
                Kind::Gauge => "gauge",
                Kind::Counter => "counter",
                Kind::Histogram(_) => "histogram",
            };
            let by = if metric.labels.is_empty() { String::new() } else { format!(" by {}", code(metric.labels)) };
            let (name, help, question, query) = (metric.name, metric.help, metric.question, metric.query);
            let _ = writeln!(page, "| `{name}`<br>{kind}{by} | {help} | {question}<br>`{query}` |");
        }
    }
    page
}
