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

use super::refusal::{MAX_BODY_BYTES, Refusal};
use super::sessions::{Accepted, Sessions, Upload};
use super::tokens::{Token, Tokens};
use crate::config::Config;
use crate::lock;
use crate::metrics::Series;
use crate::metrics::exporter::{IngestBatches, IngestOutcome};
use crate::model::{Clock, MAX_LABEL_CHARS, Name, printable};
use crate::serve::Inbox;

/// Where batches are posted.
pub const PATH: &str = "/ingest";

/// The header in which a sender names its host, for the log.
const HOST_HEADER: &str = "dsh-host";

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// What all unanswered batches together may hold.
const MAX_WAITING_BYTES: usize = 64 << 20;
const MAX_WAITING_BATCHES: usize = 512;

/// A faulty sender repeats itself, and must not flood the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

const CLEANUP_INTERVAL: Duration = Duration::from_secs(30);

/// Work for the thread that reads batches.
enum Job {
    Batch {
        upload: Upload,
        token: Arc<Token>,
        /// Takes the seq that the session's next batch is to start with.
        reply: oneshot::Sender<Result<u64, Refusal>>,
    },
    Reload(Arc<Config>),
}

/// Admits batches, and hands them to the thread that reads them.
pub struct Gateway {
    tokens: Mutex<Tokens>,
    free_bytes: Semaphore,
    jobs: SyncSender<Job>,
    inbox: Inbox,
    next_warning: Mutex<Instant>,
}

fn read_batches(queue: &Receiver<Job>, mut sessions: Sessions, inbox: &Inbox, clock: &Clock) {
    let mut last_cleanup = Instant::now();
    loop {
        match queue.recv_timeout(CLEANUP_INTERVAL) {
            Ok(Job::Batch { upload, token, reply }) => {
                let (bytes, outcome) = sessions.take(&upload, clock.now(), |facts| inbox.send_facts(facts));
                lock(&token.rate_limiter).add(bytes, Instant::now());
                // A sender that has given up waiting will send the batch again.
                match outcome {
                    Ok(Accepted { session, next_seq }) => {
                        inbox.send_gauges(session, move || drop(reply.send(Ok(next_seq))))
                    }
                    Err(refusal) => drop(reply.send(Err(refusal))),
                }
            }
            Ok(Job::Reload(config)) => sessions.set_config(config, inbox),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if last_cleanup.elapsed() >= CLEANUP_INTERVAL {
            sessions.close_ended(clock.now(), inbox);
            last_cleanup = Instant::now();
        }
    }
}

async fn ingest(State(gateway): State<Arc<Gateway>>, headers: HeaderMap, body: Body) -> Response {
    let (status, outcome, reply) = match gateway.accept(&headers, body).await {
        Ok(next_seq) => (StatusCode::OK, IngestOutcome::Accepted, json!({ "next_seq": next_seq })),
        Err(refusal) => {
            let (status, outcome) = refusal.status_and_outcome();
            let mut reply = json!({ "error": refusal.to_string() });
            match refusal {
                Refusal::Gap { next_seq } => reply["next_seq"] = next_seq.into(),
                _ => gateway.warn(&refusal, &headers),
            }
            (status, outcome, reply)
        }
    };
    gateway.inbox.increment_own_counter(Series::of(IngestBatches { outcome }));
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
    /// Starts the thread that reads batches. It ends when the gateway is dropped.
    pub fn start(tokens: Tokens, config: Arc<Config>, inbox: Inbox, clock: Clock) -> std::io::Result<Arc<Self>> {
        let (jobs, queue) = sync_channel(MAX_WAITING_BATCHES);
        let gateway = Self {
            tokens: Mutex::new(tokens),
            free_bytes: Semaphore::new(MAX_WAITING_BYTES),
            jobs,
            inbox: inbox.clone(),
            next_warning: Mutex::new(Instant::now()),
        };
        let sessions = Sessions::new(config);
        let thread = std::thread::Builder::new().name("gateway".into());
        thread.spawn(move || read_batches(&queue, sessions, &inbox, &clock))?;
        Ok(Arc::new(gateway))
    }

    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().route(PATH, post(ingest)).with_state(self.clone())
    }

    /// Batches that arrive from now on need one of these tokens, and are read with this config.
    pub fn reload(&self, tokens: Tokens, config: Arc<Config>) {
        *lock(&self.tokens) = tokens;
        let _ = self.jobs.send(Job::Reload(config));
    }

    /// Returns the seq that the session's next batch is to start with, once this one is committed.
    async fn accept(&self, headers: &HeaderMap, body: Body) -> Result<u64, Refusal> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let presented = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = presented
            .and_then(|(_, token)| lock(&self.tokens).find(token.trim().as_bytes()))
            .ok_or(Refusal::Unauthorized)?;
        let is_gzip = match headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes) {
            None | Some(b"identity") => false,
            Some(encoding) if encoding.eq_ignore_ascii_case(b"gzip") => true,
            Some(_) => return Err(Refusal::Encoding),
        };
        let size = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES as u64);
        if size > MAX_BODY_BYTES as u64 {
            return Err(Refusal::TooLarge);
        }
        if lock(&token.rate_limiter).is_exceeded(Instant::now()) {
            return Err(Refusal::TooFast);
        }

        let _permit = self.free_bytes.try_acquire_many(size as u32).map_err(|_| Refusal::TooFast)?;
        let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
        let body = body.map_err(|_| Refusal::Timeout)?.map_err(|_| match size {
            // Only a body of unknown length can overrun; any other was cut off.
            size if size == MAX_BODY_BYTES as u64 => Refusal::TooLarge,
            _ => Refusal::Timeout,
        })?;
        let upload = Upload { body, is_gzip, sender: token.name.clone() };
        let (reply, replied) = oneshot::channel();
        self.jobs.try_send(Job::Batch { upload, token, reply }).map_err(|error| match error {
            TrySendError::Full(_) => Refusal::TooFast,
            TrySendError::Disconnected(_) => Refusal::Unavailable,
        })?;
        replied.await.unwrap_or(Err(Refusal::Unavailable))
    }

    fn warn(&self, refusal: &Refusal, headers: &HeaderMap) {
        let mut next = lock(&self.next_warning);
        if Instant::now() >= *next {
            *next = Instant::now() + WARNING_INTERVAL;
            tracing::warn!("refused a batch from {}: {refusal}", host(headers));
        }
    }
}
