//! The JSON that the page's script reads. It is private to the page; `scan --json` is for other programs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{FromRef, Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::assets;
use super::guard::{self, Hosts};
use super::idle_cache::IdleCache;
use super::list::{PastSessions, listing};
use super::open::OpenSessions;
use super::sources::Sources;
use crate::lock;
use crate::model::{Millis, Name, SessionKey};
use crate::price::Currency;
use crate::report::history::{EventRow, MessageView, PastRequest};
use crate::session::Summary;

/// What the page has read is dropped once nobody has looked at it for this long.
const KEEP_FOR: Duration = Duration::from_secs(5 * 60);

/// Requests beyond this many at once wait.
const CONCURRENT_REQUESTS: usize = 2;

struct Api {
    sources: Arc<Sources>,
    past: IdleCache<Mutex<PastSessions>>,
    open: IdleCache<OpenSessions>,
    permits: Arc<Semaphore>,
}

/// The page. Each request is answered from the sources that were in force when it arrived.
#[derive(Clone)]
pub struct Page(Arc<Mutex<Arc<Api>>>);

impl FromRef<Page> for Arc<Api> {
    fn from_ref(page: &Page) -> Self {
        lock(&page.0).clone()
    }
}

impl Page {
    pub fn new(sources: Sources) -> Self {
        Self(Arc::new(Mutex::new(Api::new(sources))))
    }

    /// Forgets what the page has read, and reads these sources from now on.
    pub fn reload(&self, sources: Sources) {
        *lock(&self.0) = Api::new(sources);
    }

    /// `/`, `/session/…`, and what they load.
    pub fn router(&self, hosts: Hosts) -> Router {
        Router::new()
            .route("/api/sessions", get(sessions))
            .route("/api/session/{label}", get(session))
            .route("/api/session/{label}/messages", get(messages))
            .with_state(self.clone())
            .route_layer(from_fn(guard::same_origin_only))
            .merge(assets::router())
            .route_layer(from_fn_with_state(hosts, guard::protect_page))
    }
}

impl Api {
    fn new(sources: Sources) -> Arc<Self> {
        Arc::new(Self {
            sources: Arc::new(sources),
            past: IdleCache::new(KEEP_FOR),
            open: IdleCache::new(KEEP_FOR),
            permits: Arc::new(Semaphore::new(CONCURRENT_REQUESTS)),
        })
    }

    /// Does the work off the thread that answers scrapes. `None` means that there is no such thing.
    async fn respond(&self, work: impl FnOnce(&Arc<Sources>) -> Option<Vec<u8>> + Send + 'static) -> Response {
        let permit = self.permits.clone().acquire_owned().await;
        let sources = self.sources.clone();
        let respond = move || {
            let _permit = permit;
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

#[derive(Deserialize)]
struct ListQuery {
    /// The version of the list that the browser has.
    #[serde(default)]
    since: Millis,
}

async fn sessions(State(api): State<Arc<Api>>, Query(query): Query<ListQuery>) -> Response {
    let past = api.past.get();
    api.respond(move |sources| json(&listing(&past, sources, query.since))).await
}

/// What the browser has of a session: so many requests, from this reading of its log.
#[derive(Deserialize)]
struct SessionQuery {
    fold: Option<u32>,
    #[serde(default)]
    from: usize,
}

/// A session, without the first `from` requests and their events, which the browser has.
#[derive(Serialize)]
struct SessionUpdate<'a> {
    label: Name,
    summary: &'a Summary,
    currency: &'a Currency,
    live: bool,
    has_log: bool,
    fold: u32,
    lines: u64,
    from: usize,
    requests: &'a [PastRequest],
    events: &'a [EventRow],
    parent: Option<&'a Name>,
    subagents: Vec<Name>,
    forks: Vec<Name>,
}

async fn session(State(api): State<Arc<Api>>, Path(name): Path<String>, Query(query): Query<SessionQuery>) -> Response {
    let sessions = api.open.get();
    let work = move |sources: &Arc<Sources>| {
        let open = sessions.get(&name, sources);
        let mut open = lock(&open);
        open.update(&name, sources);
        let from_log = open.reader.summary();
        let label = from_log.as_ref().map_or(name.into(), |summary| summary.key.label());
        // A session that the plugin sends has no log here.
        let active = sources.active_sessions().into_iter().find(|active| active.snapshot.summary.key.label() == label);
        let history = &open.history;
        let from = if query.fold == Some(open.generation) { query.from.min(history.requests.len()) } else { 0 };
        json(&SessionUpdate {
            summary: from_log.as_ref().or(active.as_ref().map(|active| &active.snapshot.summary))?,
            currency: &sources.config.currency,
            live: active.is_some(),
            has_log: from_log.is_some(),
            label,
            fold: open.generation,
            lines: open.reader.session().lines(),
            from,
            requests: &history.requests[from..],
            events: &history.events[history.events.partition_point(|event| event.request <= from as u64)..],
            parent: open.family.parent.as_ref().or(active.as_ref().and_then(|active| active.lineage.parent.as_ref())),
            subagents: open.family.subagents.iter().map(SessionKey::label).collect(),
            forks: open.family.forks.iter().map(SessionKey::label).collect(),
        })
    };
    api.respond(work).await
}

#[derive(Deserialize)]
struct MessagesQuery {
    request: Option<u64>,
}

#[derive(Serialize)]
struct Messages<'a> {
    request: Option<u64>,
    visible: Vec<MessageView<'a>>,
    removed: Vec<MessageView<'a>>,
}

async fn messages(
    State(api): State<Arc<Api>>,
    Path(name): Path<String>,
    Query(query): Query<MessagesQuery>,
) -> Response {
    let sessions = api.open.get();
    let request = query.request;
    let work = move |sources: &Arc<Sources>| {
        let open = sessions.get(&name, sources);
        let mut open = lock(&open);
        open.update(&name, sources);
        if open.log.is_none() || request.is_some_and(|number| open.history.request(number).is_none()) {
            return None;
        }
        let transcript = &open.history.transcript;
        json(&Messages { request, visible: transcript.visible(request), removed: transcript.removed(request) })
    };
    api.respond(work).await
}
