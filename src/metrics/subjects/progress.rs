//! How far an agent's planned work has come: its todo list and its agent graph.

use crate::metrics::descriptor::metrics;
use crate::metrics::recorder::{Gauges, Subject};
use crate::model::GraphStatus;
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, set_gauges, ..Subject::EMPTY };

metrics! {
    /// Items in the session's todo list. Absent before the first list.
    Todos: Gauge "dsh_session_todos" per Session { status: &'static str }
        "How much is left to do?" => r#"sum by (session) (dsh_session_todos{status!="completed"})"#;

    /// Always 1, once the session has published an agent graph: active or closed.
    GraphInfo: Gauge "dsh_graph_info" per Session { status: GraphStatus }
        "How many graphs are running?" => r#"count(dsh_graph_info{status="active"})"#;

    /// The revision of the agent graph.
    GraphRevision: Gauge "dsh_graph_revision" per Session {}
        "Which graph has stopped moving?" => "changes(dsh_graph_revision[10m]) == 0";

    /// Work items in the agent graph.
    GraphWork: Gauge "dsh_graph_work_items" per Session { status: &'static str }
        "Has any work failed?" => r#"dsh_graph_work_items{status="failed"} > 0"#;

    /// Work, records and inputs that the graph's snapshot leaves out.
    GraphOmitted: Gauge "dsh_graph_omitted_items" per Session { kind: &'static str }
        "Are the graph's figures complete?" => "dsh_graph_omitted_items > 0";

    /// 1 while the agent graph waits to wake its session.
    GraphPendingWake: Gauge "dsh_graph_pending_wake" per Session {}
        "Is a wake-up stuck?" => "min_over_time(dsh_graph_pending_wake[10m]) == 1";
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, _: &Lineage) {
    for (status, count) in session.todos.iter().flat_map(|todos| todos.0) {
        gauges.set(Todos { status }, count);
    }
    let Some(graph) = &session.graph else { return };
    gauges.set(GraphInfo { status: graph.status }, 1);
    gauges.set(GraphRevision {}, graph.revision);
    graph.work.0.into_iter().for_each(|(status, count)| gauges.set(GraphWork { status }, count));
    graph.omitted.0.into_iter().for_each(|(kind, count)| gauges.set(GraphOmitted { kind }, count));
    gauges.set(GraphPendingWake {}, graph.pending_wake);
}
