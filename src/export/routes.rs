//! The endpoints that Prometheus and supervisors call.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::header::{ACCEPT, USER_AGENT};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tokio::sync::Semaphore;
use xxhash_rust::xxh3::xxh3_64;

use super::exposition;
use crate::metrics::Board;
use crate::web::{Peer, encoded};
use crate::{lock, now};

/// Scrapes beyond this many at once wait their turn, so that a crowd costs no more memory than a pair.
const CONCURRENT_SCRAPES: usize = 2;

struct Shared {
    board: Arc<Mutex<Board>>,
    turns: Arc<Semaphore>,
}

/// `/metrics`, `/-/healthy` and `/-/ready`.
pub fn router(board: Arc<Mutex<Board>>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/-/healthy", get(async || "Healthy.\n"))
        .route("/-/ready", get(ready))
        .with_state(Arc::new(Shared { board, turns: Arc::new(Semaphore::new(CONCURRENT_SCRAPES)) }))
}

/// A page for `/` that only links to the metrics.
pub fn landing_page() -> Router {
    const PAGE: &str = "<!doctype html><html lang=en><meta charset=utf-8><title>dsh-exporter</title>\
                        <h1>dsh-exporter</h1><p><a href=metrics>Metrics</a></p></html>\n";
    Router::new().route("/", get(async || axum::response::Html(PAGE)))
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match lock(&shared.board).health.ready {
        true => (StatusCode::OK, "Ready.\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "Still reading the stores.\n"),
    }
}

async fn metrics(
    State(shared): State<Arc<Shared>>,
    Extension(Peer(peer)): Extension<Peer>,
    method: Method,
    headers: HeaderMap,
) -> Response {
    let turn = shared.turns.clone().acquire_owned().await;
    let render = move || {
        let _turn = turn;
        let samples = match scraper(&method, peer, &headers) {
            Some(scraper) => lock(&shared.board).scrape(scraper, now()),
            None => lock(&shared.board).look(now()),
        };
        encoded(&headers, exposition::CONTENT_TYPE, |mut out| {
            exposition::encode(samples, &mut out).map_err(io::Error::other)
        })
    };
    tokio::task::spawn_blocking(render).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// Tells one scraper from another. `None` for a client that will not store the answer, such as curl or a browser.
fn scraper(method: &Method, peer: SocketAddr, headers: &HeaderMap) -> Option<u64> {
    let accepted = headers.get(ACCEPT).and_then(|types| types.to_str().ok()).unwrap_or_default();
    let is_scraper = headers.contains_key("x-prometheus-scrape-timeout-seconds")
        || ["version=0.0.4", "application/openmetrics-text"].iter().any(|format| accepted.contains(format));
    (is_scraper && method == Method::GET)
        .then(|| xxh3_64(format!("{} {:?}", peer.ip(), headers.get(USER_AGENT)).as_bytes()))
}
