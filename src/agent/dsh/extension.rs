//! Events of optional plugins and community extensions.
//!
//! Unrelated extensions reuse type names, so an event of another shape is skipped, not refused.

use serde::Deserialize;

use super::members::Items;
use super::scalar::{Lossy, name, name_or_unknown};
use super::stream::SummaryCall;
use crate::model::{Counts, EventKind, Graph, GraphStatus, PreparationStage};

/// For a known type, the function that reads its `data`, if that has the known shape.
pub fn reader(kind: &str) -> Option<fn(&str) -> Option<EventKind>> {
    Some(match kind {
        "todo/write" => |data| {
            Some(EventKind::Todos(by_status(&parse::<Todos>(data)?.todos.0, ["pending", "in_progress", "completed"])))
        },
        "subagent/catalog" => |data| Some(EventKind::SubagentSpawned { child: parse::<Catalog>(data)?.child_id.0 }),
        "context/rewrite" => |data| Some(EventKind::Edit { mode: parse::<Rewrite>(data)?.mode.0 }),
        "graph/change" => |data| Some(EventKind::Graph(Box::new(parse::<GraphChange>(data)?.into()))),
        "compaction/preparation/planned" => |data| {
            preparation(data, |logged| {
                Some(PreparationStage::Planned { strategy: name_or_unknown(logged.plan?.strategy) })
            })
        },
        "compaction/preparation/call" => |data| {
            preparation(data, |logged| {
                logged
                    .call
                    .map(SummaryCall::into_route_and_usage)
                    .map(|(route, usage)| PreparationStage::Call { route, usage })
            })
        },
        "compaction/preparation/ready" => |data| preparation(data, |_| Some(PreparationStage::Ready)),
        "compaction/preparation/failed" => |data| preparation(data, |_| Some(PreparationStage::Failed)),
        "compaction/preparation/discarded" => |data| preparation(data, |_| Some(PreparationStage::Discarded)),
        _ => return None,
    })
}

fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Option<T> {
    serde_json::from_str(data).ok()
}

fn preparation(data: &str, stage: impl FnOnce(Preparation) -> Option<PreparationStage>) -> Option<EventKind> {
    let logged: Preparation = parse(data)?;
    Some(EventKind::Preparation { id: logged.preparation_id.0.clone(), stage: stage(logged)? })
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
    todos: Items<Item>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Catalog {
    child_id: Lossy,
}

#[derive(Deserialize)]
struct Rewrite {
    mode: Lossy,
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
    work: Items<Item>,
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
            status: if name(snapshot.status).is_some_and(|status| status == "closed") {
                GraphStatus::Closed
            } else {
                GraphStatus::Active
            },
            work: by_status(&snapshot.work.0, ["requested", "claimed", "executing", "stopped", "finished", "failed"]),
            omitted: Counts([("work", work), ("records", records), ("inputs", inputs)]),
            pending_wake: snapshot.pending_wake,
        }
    }
}
