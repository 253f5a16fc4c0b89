//! The metric reference, as Markdown.

use std::fmt::Write;

use super::all_subjects;
use super::descriptor::{Label, Level};

const INTRODUCTION: &str = "# Metrics

<!-- Generated from src/metrics/subjects by `dsh-exporter metrics`. -->

The categories are `system`, `tool_schemas`, `user`, `injected`, `assistant` and `tool_results`. Their tokens are
measured from the provider's counts. [figures.md](figures.md) defines them, and the other figures. What is unknown is absent, never 0.
All series but those of requests and of the exporter also carry their [store's labels](configuration.md#stores).
On Linux a scrape adds the usual `process_*` metrics.
";

fn heading(level: Level) -> (&'static str, &'static str) {
    match level {
        Level::Request => (
            "Per request",
            "One sample at the request's own time. Scraped, they also carry `slot`. Read them with an instant query on \
             a range selector, and take totals from the counters.",
        ),
        Level::Session => ("Per active session", "A session is active for 15 minutes after its latest event."),
        Level::Route => {
            ("Per project and model", "The route is that of the latest request; a summary call has its own.")
        }
        Level::Project => ("Per project", "These leave out the model, to keep the number of series down."),
        Level::Store => ("Per store", "These leave out the project too."),
        Level::Exporter => ("The exporter", "Its counters are kept in the state, like all others."),
    }
}

/// The text of `docs/metrics.md`.
pub fn reference() -> String {
    let mut page = INTRODUCTION.to_owned();
    let code = |labels: &[Label]| labels.iter().map(|label| format!("`{}`", label.name)).collect::<Vec<_>>().join(", ");
    let mut metrics: Vec<_> = all_subjects::all().filter(|metric| !metric.is_genai()).collect();
    metrics.sort_by_key(|metric| metric.level);
    for metrics in metrics.chunk_by(|a, b| a.level == b.level) {
        let level = metrics[0].level;
        let (title, note) = heading(level);
        let labelled =
            if level.labels().is_empty() { String::new() } else { format!("Labelled {}. ", code(level.labels())) };
        let _ = write!(
            page,
            "\n## {title}\n\n{labelled}{note}\n\n| Metric | Meaning | Question and query |\n|---|---|---|\n"
        );
        for metric in metrics {
            let (name, kind, help) = (metric.name, metric.kind.name(), metric.help);
            let by = if metric.labels.is_empty() { String::new() } else { format!(" by {}", code(metric.labels)) };
            let (question, query) = metric.example;
            let _ = writeln!(page, "| `{name}`<br>{kind}{by} | {help} | {question}<br>`{query}` |");
        }
    }
    page
}
