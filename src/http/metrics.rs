//! The endpoints that Prometheus and supervisors call.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::Semaphore;

use crate::encode::exposition;
use crate::http::answers::Answers;
use crate::lock;
use crate::metrics::Registry;
use crate::model::Clock;

/// What a client names in `Accept` to ask for one of Prometheus's formats.
const SCRAPE_FORMATS: [&str; 4] =
    ["version=0.0.4", "version=1.0.0", "application/openmetrics-text", "application/vnd.google.protobuf"];

const SCRAPE_TIMEOUT: &str = "x-prometheus-scrape-timeout-seconds";

/// Scrapes beyond this many at once wait, so that many clients cost no more memory than two.
const CONCURRENT_SCRAPES: usize = 2;

struct Shared {
    registry: Arc<Mutex<Registry>>,
    clock: Clock,
    permits: Arc<Semaphore>,
    answers: Answers,
}

/// `/metrics`, `/-/healthy` and `/-/ready`.
pub fn router(registry: Arc<Mutex<Registry>>, clock: Clock) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/-/healthy", get(async || "Healthy.\n"))
        .route("/-/ready", get(ready))
        .with_state(Arc::new(Shared {
            registry,
            clock,
            permits: Arc::new(Semaphore::new(CONCURRENT_SCRAPES)),
            answers: Answers::default(),
        }))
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

async fn metrics(State(shared): State<Arc<Shared>>, method: Method, headers: HeaderMap) -> Response {
    let permit = shared.permits.clone().acquire_owned().await;
    let render = move || {
        let _permit = permit;
        let samples = match is_scrape(&method, &headers) {
            true => lock(&shared.registry).scrape(shared.clock.now()),
            false => lock(&shared.registry).peek(shared.clock.now()),
        };
        let mut body = Vec::new();
        match exposition::encode(samples, &prometheus::gather(), &mut body) {
            Ok(()) => ([(CONTENT_TYPE, exposition::CONTENT_TYPE)], shared.answers.body(body)).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    tokio::task::spawn_blocking(render).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// Whether the client negotiates a Prometheus format, and so will store the answer.
fn is_scrape(method: &Method, headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let asks_for_format = accepted.any(|types| SCRAPE_FORMATS.iter().any(|format| types.contains(format)));
    method == Method::GET && (asks_for_format || headers.contains_key(SCRAPE_TIMEOUT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_client_that_negotiates_is_a_scraper() {
        let scrapes = |method, name: &str, value: &str| {
            is_scrape(&method, &HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert!(scrapes(Method::GET, "accept", "text/plain;version=0.0.4;q=1,*/*;q=0.1"));
        assert!(scrapes(Method::GET, "accept", "application/openmetrics-text"));
        assert!(scrapes(Method::GET, SCRAPE_TIMEOUT, "10"));
        assert!(!scrapes(Method::GET, "user-agent", "ELB-HealthChecker/2.0"));
        assert!(!scrapes(Method::GET, "accept", "*/*") && !scrapes(Method::GET, "accept", "text/plain"));
        assert!(!scrapes(Method::HEAD, "accept", "text/plain;version=0.0.4"));
    }
}
