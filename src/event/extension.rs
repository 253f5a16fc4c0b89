//! Events of optional plugins and community extensions.
//!
//! Unrelated extensions reuse type names, so an event of another shape is skipped, not refused.

use serde::{Deserialize, Serialize};

use super::scalar::{Lossy, name, name_or_unknown};
use super::shapes::SummaryCall;
use super::{Body, Name, Route, Usage};

/// Todo items by status.
pub type TodoCounts = Counts<3>;

/// A count for each of some names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counts<const N: usize>(pub [(&'static str, u64); N]);

impl<const N: usize> Serialize for Counts<N> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0)
    }
}

/// A step in preparing a summary for review.
#[derive(Debug, Clone, PartialEq)]
pub enum PreparationStage {
    Planned { strategy: Name },
    Call { route: Option<Route>, usage: Option<Usage> },
    Ready,
    Failed,
    Discarded,
}

/// A snapshot of an agent graph.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Graph {
    #[serde(skip)]
    pub id: Name,
    pub revision: u64,
    /// `active` or `closed`.
    pub status: &'static str,
    pub work: Counts<6>,
    pub omitted: Counts<3>,
    pub pending_wake: bool,
}

/// The event, if this is a known type in its known shape.
pub fn read(kind: &str, data: &str) -> Option<Body> {
    fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Option<T> {
        serde_json::from_str(data).ok()
    }
    Some(match kind {
        "todo/write" => Body::Todos(by_status(&parse::<Todos>(data)?.todos, ["pending", "in_progress", "completed"])),
        "subagent/catalog" => Body::SubagentLaunched { child: parse::<Catalog>(data)?.child_id.0 },
        "context/rewrite" => {
            let rewrite: Rewrite = parse(data)?;
            Body::Rewrite { mode: rewrite.mode.0, replacement_seq: rewrite.replacement_seq }
        }
        "graph/change" => Body::Graph(Box::new(parse::<GraphChange>(data)?.into())),
        _ => {
            let stage = kind.strip_prefix("compaction/preparation/")?;
            let Preparation { preparation_id, plan, call } = parse(data)?;
            let stage = match stage {
                "planned" => PreparationStage::Planned { strategy: name_or_unknown(plan?.strategy) },
                "call" => {
                    let (route, usage) = call?.spent();
                    PreparationStage::Call { route, usage }
                }
                "ready" => PreparationStage::Ready,
                "failed" => PreparationStage::Failed,
                "discarded" => PreparationStage::Discarded,
                _ => return None,
            };
            Body::Preparation { id: preparation_id.0, stage }
        }
    })
}

#[derive(Deserialize)]
struct Item {
    status: Lossy,
}

fn by_status<const N: usize>(items: &[Item], statuses: [&'static str; N]) -> Counts<N> {
    Counts(statuses.map(|status| (status, items.iter().filter(|item| item.status.0 == status).count() as u64)))
}

#[derive(Deserialize)]
struct Todos {
    todos: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Catalog {
    child_id: Lossy,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rewrite {
    mode: Lossy,
    replacement_seq: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preparation {
    preparation_id: Lossy,
    plan: Option<Plan>,
    call: Option<SummaryCall>,
}

#[derive(Deserialize)]
struct Plan {
    strategy: Option<Lossy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GraphChange {
    graph_id: Lossy,
    revision: u64,
    snapshot: Snapshot,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    status: Option<Lossy>,
    work: Vec<Item>,
    #[serde(default)]
    omitted: Omitted,
    #[serde(default)]
    pending_wake: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Omitted {
    work: u64,
    records: u64,
    inputs: u64,
}

impl From<GraphChange> for Graph {
    fn from(GraphChange { graph_id, revision, snapshot }: GraphChange) -> Self {
        let Omitted { work, records, inputs } = snapshot.omitted;
        Self {
            id: graph_id.0,
            revision,
            status: if name(snapshot.status).is_some_and(|status| status == "closed") { "closed" } else { "active" },
            work: by_status(&snapshot.work, ["requested", "claimed", "executing", "stopped", "finished", "failed"]),
            omitted: Counts([("work", work), ("records", records), ("inputs", inputs)]),
            pending_wake: snapshot.pending_wake,
        }
    }
}
