//! The endpoints that Prometheus and supervisors call.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tokio::sync::Semaphore;
use xxhash_rust::xxh3::xxh3_64;

use crate::encode::exposition;
use crate::http::server::Peer;
use crate::lock;
use crate::metrics::Registry;
use crate::model::Clock;

/// How the user agents of people and of health checks begin. An unknown one may store what it gets.
const NON_SCRAPERS: [&str; 7] = ["curl/", "Wget", "HTTPie/", "Mozilla/", "kube-probe/", "Blackbox", "Consul Health"];

/// Scrapes beyond this many at once wait, so that many clients cost no more memory than two.
const CONCURRENT_SCRAPES: usize = 2;

struct Shared {
    registry: Arc<Mutex<Registry>>,
    clock: Clock,
    permits: Arc<Semaphore>,
}

/// `/metrics`, `/-/healthy` and `/-/ready`.
pub fn router(registry: Arc<Mutex<Registry>>, clock: Clock) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/-/healthy", get(async || "Healthy.\n"))
        .route("/-/ready", get(ready))
        .with_state(Arc::new(Shared { registry, clock, permits: Arc::new(Semaphore::new(CONCURRENT_SCRAPES)) }))
}

/// A page for `/` that only links to the metrics.
pub fn landing_page() -> Router {
    const PAGE: &str = "<!doctype html><html lang=en><meta charset=utf-8><title>dsh-exporter</title>\
                        <h1>dsh-exporter</h1><p><a href=metrics>Metrics</a></p></html>\n";
    Router::new().route("/", get(async || axum::response::Html(PAGE)))
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match lock(&shared.registry).health.ready {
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
    let permit = shared.permits.clone().acquire_owned().await;
    let render = move || {
        let _permit = permit;
        let samples = match scraper(&method, peer, &headers) {
            Some(scraper) => lock(&shared.registry).scrape(scraper, shared.clock.now()),
            None => lock(&shared.registry).peek(shared.clock.now()),
        };
        let mut body = Vec::new();
        match exposition::encode(samples, &prometheus::gather(), &mut body) {
            Ok(()) => ([(CONTENT_TYPE, exposition::CONTENT_TYPE)], body).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    tokio::task::spawn_blocking(render).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// Tells one scraper from another. `None` for a client that is known not to store the answer.
fn scraper(method: &Method, peer: SocketAddr, headers: &HeaderMap) -> Option<u64> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let asks_for_metrics = ["version=0.0.4", "application/openmetrics-text"].iter().any(|it| text(ACCEPT).contains(it));
    let is_no_scraper = !asks_for_metrics && NON_SCRAPERS.iter().any(|agent| text(USER_AGENT).starts_with(agent));
    (method == Method::GET && !is_no_scraper).then(|| xxh3_64(format!("{} {}", peer.ip(), text(USER_AGENT)).as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_client_is_taken_for_a_scraper() {
        let scrapes = |method, agent: &str, accept: &str| {
            let headers = [(USER_AGENT, agent), (ACCEPT, accept)].map(|(name, value)| (name, value.parse().unwrap()));
            scraper(&method, ([127, 0, 0, 1], 1).into(), &headers.into_iter().collect()).is_some()
        };
        assert!(scrapes(Method::GET, "Prometheus/3.5.0", "*/*") && scrapes(Method::GET, "", "text/plain"));
        assert!(scrapes(Method::GET, "curl/8.5.0", "text/plain;version=0.0.4"));
        assert!(!scrapes(Method::GET, "curl/8.5.0", "*/*") && !scrapes(Method::GET, "Mozilla/5.0 (X11)", "text/html"));
        assert!(!scrapes(Method::HEAD, "Prometheus/3.5.0", "text/plain;version=0.0.4"));
    }
}
