//! The JSON that the page's script reads. It is private to the page; `scan --json` is for other programs.

use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;
use tokio::sync::Semaphore;

use super::Sources;
use super::lapsing::Lapsing;
use super::list::{Past, listing};
use super::open::OpenSessions;
use crate::metrics::session_label;
use crate::model::Name;
use crate::report::history::{EventRow, Request, Shown};
use crate::summary::Summary;
use crate::{lock, now};

/// What the page has read is dropped once nobody has looked at it for this long.
const KEEP_FOR: Duration = Duration::from_secs(5 * 60);

/// Answers beyond this many at once wait their turn.
const CONCURRENT_ANSWERS: usize = 2;

struct Api {
    sources: Arc<Sources>,
    past: Lapsing<Mutex<Past>>,
    open: Lapsing<OpenSessions>,
    turns: Arc<Semaphore>,
}

pub fn router(sources: Sources) -> Router {
    let (past, open, turns) = (Lapsing::new(KEEP_FOR), Lapsing::new(KEEP_FOR), Semaphore::new(CONCURRENT_ANSWERS));
    Router::new()
        .route("/api/sessions", get(sessions))
        .route("/api/session/{label}", get(session))
        .route("/api/session/{label}/messages", get(messages))
        .with_state(Arc::new(Api { sources: Arc::new(sources), past, open, turns: Arc::new(turns) }))
}

impl Api {
    /// Does the work off the thread that answers scrapes. `None` means that there is no such thing.
    async fn answer(&self, work: impl FnOnce(&Arc<Sources>) -> Option<Vec<u8>> + Send + 'static) -> Response {
        let (turn, sources) = (self.turns.clone().acquire_owned().await, self.sources.clone());
        let respond = move || {
            let _turn = turn;
            match work(&sources) {
                Some(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            }
        };
        tokio::task::spawn_blocking(respond).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
    }
}

fn json(value: &impl Serialize) -> Option<Vec<u8>> {
    Some(serde_json::to_vec(value).expect("figures and names serialise"))
}

fn number<T: FromStr>(uri: &Uri, key: &str) -> Option<T> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
}

async fn sessions(State(api): State<Arc<Api>>, uri: Uri) -> Response {
    let past = api.past.get();
    api.answer(move |sources| json(&listing(&past, sources, number(&uri, "since").unwrap_or(0)))).await
}

/// A session, without the first `from` requests and their events, which the browser has.
#[derive(Serialize)]
struct SessionUpdate<'a> {
    label: Name,
    summary: &'a Summary,
    live: bool,
    has_log: bool,
    fold: u32,
    lines: u64,
    from: usize,
    requests: &'a [Request],
    events: &'a [EventRow],
    subagents: &'a [Name],
}

async fn session(State(api): State<Arc<Api>>, Path(name): Path<String>, uri: Uri) -> Response {
    let sessions = api.open.get();
    let work = move |sources: &Arc<Sources>| {
        let open = sessions.get(&name);
        let mut open = lock(&open);
        open.update(&name, sources);
        let (history, active) = (&open.history, lock(&sources.board).sessions(now()));
        let on_board = |label: &str| active.iter().find(|session| session.label == label);
        let folded = open.log.as_ref().and_then(|log| history.summary(log, &sources.config));
        let summary = folded.as_ref().or_else(|| Some(&on_board(&name)?.summary))?;
        let label = session_label(&summary.session, summary.created_at);
        let from = number(&uri, "from").filter(|_| number(&uri, "fold") == Some(open.fold));
        let from = history.requests.len().min(from.unwrap_or(0));
        json(&SessionUpdate {
            live: on_board(&label).is_some(),
            label,
            summary,
            has_log: folded.is_some(),
            fold: open.fold,
            lines: history.lines(),
            from,
            requests: &history.requests[from..],
            events: &history.events[history.events.partition_point(|event| event.request <= from as u64)..],
            subagents: &history.subagents,
        })
    };
    api.answer(work).await
}

#[derive(Serialize)]
struct Messages<'a> {
    request: Option<u64>,
    visible: Vec<Shown<'a>>,
    removed: Vec<Shown<'a>>,
}

async fn messages(State(api): State<Arc<Api>>, Path(name): Path<String>, uri: Uri) -> Response {
    let sessions = api.open.get();
    let work = move |sources: &Arc<Sources>| {
        let (open, request) = (sessions.get(&name), number(&uri, "request"));
        let mut open = lock(&open);
        open.update(&name, sources);
        let transcript = &open.history.transcript;
        if open.log.is_none() || request.is_some_and(|number| open.history.request(number).is_none()) {
            return None;
        }
        json(&Messages { request, visible: transcript.visible(request), removed: transcript.removed(request) })
    };
    api.answer(work).await
}
