//! `POST /ingest`.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::json;
use tokio::sync::{Semaphore, oneshot};

use super::allowance::Allowance;
use super::sessions::{Delivery, Sessions};
use super::{MAX_BODY_BYTES, Refusal, Tokens};
use crate::config::{Config, MAX_LABEL_CHARS};
use crate::metrics::catalog;
use crate::model::Name;
use crate::serve::Feed;
use crate::text::printable;
use crate::{lock, now};

/// Where batches are posted.
pub const PATH: &str = "/ingest";

/// The header in which a sender names its host, for the log.
const HOST_HEADER: &str = "dsh-host";

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// What all unanswered batches together may hold.
const MAX_WAITING_BYTES: usize = 64 << 20;
const MAX_WAITING_BATCHES: usize = 512;

/// A faulty sender repeats itself, and must not flood the log.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

const TIDY_INTERVAL: Duration = Duration::from_secs(30);

type Answer = oneshot::Sender<Result<u64, Refusal>>;

struct Gateway {
    tokens: Tokens,
    allowances: Arc<Mutex<Vec<Allowance>>>,
    room: Semaphore,
    jobs: SyncSender<(Delivery, usize, Answer)>,
    feed: Feed,
    next_complaint: Mutex<Instant>,
}

/// Starts the thread that folds batches, which ends with the returned router.
pub fn router(tokens: Tokens, config: Arc<Config>, feed: Feed) -> std::io::Result<Router> {
    let allowances = Arc::new(Mutex::new(vec![Allowance(Instant::now()); tokens.count()]));
    let (jobs, queue) = sync_channel(MAX_WAITING_BATCHES);
    let worker = (Sessions::new(config, feed.clone()), feed.clone(), allowances.clone());
    std::thread::Builder::new()
        .name("gateway".into())
        .spawn(move || fold_batches(&queue, worker.0, &worker.1, &worker.2))?;
    let (room, next_complaint) = (Semaphore::new(MAX_WAITING_BYTES), Mutex::new(Instant::now()));
    let gateway = Gateway { tokens, allowances, room, jobs, feed, next_complaint };
    Ok(Router::new().route(PATH, post(ingest)).with_state(Arc::new(gateway)))
}

fn fold_batches(
    queue: &Receiver<(Delivery, usize, Answer)>,
    mut sessions: Sessions,
    feed: &Feed,
    allowances: &Mutex<Vec<Allowance>>,
) {
    let mut tidied = Instant::now();
    loop {
        match queue.recv_timeout(TIDY_INTERVAL) {
            Ok((delivery, token, answer)) => {
                let (bytes, outcome) = sessions.take(&delivery, now());
                lock(allowances)[token].spend(bytes, Instant::now());
                // A sender that has given up waiting will send the batch again.
                match outcome {
                    Ok((glimpse, next_seq)) => feed.show(glimpse, move || drop(answer.send(Ok(next_seq)))),
                    Err(refusal) => drop(answer.send(Err(refusal))),
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if tidied.elapsed() >= TIDY_INTERVAL {
            sessions.put_idle_to_rest(now());
            tidied = Instant::now();
        }
    }
}

async fn ingest(State(gateway): State<Arc<Gateway>>, headers: HeaderMap, body: Body) -> Response {
    let (status, outcome, reply) = match gateway.accept(&headers, body).await {
        Ok(next_seq) => (StatusCode::OK, "accepted", json!({ "next_seq": next_seq })),
        Err(refusal) => {
            let ((status, outcome), mut reply) = (refusal.kind(), json!({ "error": refusal.to_string() }));
            match refusal {
                Refusal::Gap { next_seq } => reply["next_seq"] = next_seq.into(),
                _ => gateway.complain(&refusal, &headers),
            }
            (status, outcome, reply)
        }
    };
    gateway.feed.count_own(&catalog::INGESTED, outcome);
    let mut response = (status, [(CONTENT_TYPE, "application/json")], reply.to_string()).into_response();
    response.headers_mut().extend(match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from(2))),
        _ => None,
    });
    response
}

fn host(headers: &HeaderMap) -> Name {
    let host =
        headers.get(HOST_HEADER).map(|host| String::from_utf8_lossy(host.as_bytes())).filter(|host| !host.is_empty());
    printable(host.as_deref().unwrap_or("unknown")).chars().take(MAX_LABEL_CHARS).collect()
}

impl Gateway {
    /// Returns the seq that the session's next batch is to start with, once this one is committed.
    async fn accept(&self, headers: &HeaderMap, body: Body) -> Result<u64, Refusal> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let presented = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (token, name) =
            presented.and_then(|(_, token)| self.tokens.find(token.trim().as_bytes())).ok_or(Refusal::Unauthorized)?;
        let is_gzip = match headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes) {
            None | Some(b"identity") => false,
            Some(encoding) if encoding.eq_ignore_ascii_case(b"gzip") => true,
            Some(_) => return Err(Refusal::Encoding),
        };
        let size = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES as u64);
        if size > MAX_BODY_BYTES as u64 {
            return Err(Refusal::TooLarge);
        }
        if lock(&self.allowances)[token].is_spent(Instant::now()) {
            return Err(Refusal::TooFast);
        }

        let _room = self.room.try_acquire_many(size as u32).map_err(|_| Refusal::TooFast)?;
        let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
        let body = body.map_err(|_| Refusal::Timeout)?.map_err(|_| match size {
            // Only a body of unknown length can overrun; any other was cut off.
            size if size == MAX_BODY_BYTES as u64 => Refusal::TooLarge,
            _ => Refusal::Timeout,
        })?;
        let delivery = Delivery { body, is_gzip, sender: name.cloned() };
        let (answer, answered) = oneshot::channel();
        self.jobs.try_send((delivery, token, answer)).map_err(|error| match error {
            TrySendError::Full(_) => Refusal::TooFast,
            TrySendError::Disconnected(_) => Refusal::Unavailable,
        })?;
        answered.await.unwrap_or(Err(Refusal::Unavailable))
    }

    fn complain(&self, refusal: &Refusal, headers: &HeaderMap) {
        let mut next = lock(&self.next_complaint);
        if Instant::now() >= *next {
            *next = Instant::now() + COMPLAINT_INTERVAL;
            tracing::warn!("refused a batch from {}: {refusal}", host(headers));
        }
    }
}
