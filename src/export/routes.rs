//! The endpoints that Prometheus and supervisors call.

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT, VARY};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::Semaphore;
use xxhash_rust::xxh3::xxh3_64;

use super::exposition;
use crate::metrics::Board;
use crate::web::Peer;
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
    headers: HeaderMap,
) -> Response {
    let scraper = xxh3_64(format!("{} {:?}", peer.ip(), headers.get(USER_AGENT)).as_bytes());
    let turn = shared.turns.clone().acquire_owned().await;
    let render = move || {
        let _turn = turn;
        let samples = lock(&shared.board).scrape(scraper, now());
        encoded(&headers, exposition::CONTENT_TYPE, |mut out| {
            exposition::encode(samples, &mut out).map_err(io::Error::other)
        })
    };
    tokio::task::spawn_blocking(render).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// A response with what `write` writes, compressed if the request's headers allow it.
pub fn encoded(
    headers: &HeaderMap,
    content_type: &'static str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Response {
    let (gzip, mut body) = (accepts_gzip(headers), Vec::new());
    let written = if gzip {
        let mut compressor = BufWriter::with_capacity(64 << 10, GzEncoder::new(&mut body, Compression::fast()));
        write(&mut compressor).and_then(|()| compressor.flush()).and_then(|()| compressor.get_mut().try_finish())
    } else {
        write(&mut body)
    };
    if written.is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    let coding = gzip.then_some([(CONTENT_ENCODING, "gzip")]);
    ([(CONTENT_TYPE, content_type), (VARY, "Accept-Encoding")], coding, body).into_response()
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let mut codings =
        headers.get_all(ACCEPT_ENCODING).iter().flat_map(HeaderValue::to_str).flat_map(|list| list.split(','));
    codings.any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let is_refused = weight.trim().strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}
