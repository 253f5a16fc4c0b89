//! Joins batches into requests, and decides what to do when a request fails: try again later, split it, or give it up.

use std::ops::ControlFlow;
use std::time::Duration;

use super::client::{Backoff, Client, REQUEST_BYTES, Rejection, SendResult};
use super::server_errors::ServerErrors;
use crate::encode::{BATCH_SPAN, Batch};
use crate::model::{Clock, DropCause, HOUR, Millis};
use crate::state::Delivery;
use crate::throttle::Throttle;

/// Prometheus refuses samples that are older than about this.
const OLD: Millis = HOUR;

/// The rest has to wait.
#[derive(Debug)]
pub struct Retry {
    pub message: String,
    pub pause: Duration,
    /// Whether the server named the pause.
    pub is_asked_for: bool,
    /// Whether the server refuses even an empty request, as with a wrong password or path.
    pub is_locked_out: bool,
    /// How many requests in a row have failed.
    pub failures: u32,
}

/// What became of one batch. It will not be sent again.
#[derive(Debug, Clone, Copy)]
pub enum Outcome<'a> {
    Accepted { rejected: u32 },
    Rejected { cause: Rejection, message: &'a str },
}

impl From<Outcome<'_>> for Delivery {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Accepted { rejected } => Self::Accepted { rejected },
            Outcome::Rejected { cause: Rejection::TooOld, .. } => Self::Dropped(DropCause::TooOld),
            Outcome::Rejected { .. } => Self::Dropped(DropCause::Rejected),
        }
    }
}

/// Sends the batches of one queue.
pub struct Sender {
    pub client: Client,
    clock: Clock,
    backoff: Backoff,
    throttle: Throttle,
    failed_requests: u32,
    is_locked_out: bool,
    has_warned: bool,
    server_errors: ServerErrors,
}

impl Sender {
    pub fn new(client: Client, clock: Clock) -> Self {
        Self {
            client,
            clock,
            backoff: Backoff::default(),
            throttle: Throttle::default(),
            failed_requests: 0,
            is_locked_out: false,
            has_warned: false,
            server_errors: ServerErrors::default(),
        }
    }

    /// Sends batches in order, and gives each one's tag and outcome to `on_outcome`, which can stop the sending. On
    /// an error, `pending` holds the batches that are still to be sent.
    pub fn send<T>(
        &mut self,
        pending: &mut &[(T, Batch)],
        mut on_outcome: impl FnMut(&T, &Batch, Outcome) -> ControlFlow<()>,
    ) -> Result<(), Retry> {
        let mut max_batches = usize::MAX;
        while !pending.is_empty() {
            let request = first_request(pending, max_batches);
            let flow = match self.attempt(request) {
                SendResult::Retryable { message, after, .. } => return Err(self.retry(message, after)),
                SendResult::Permanent { cause, .. } if may_pass_in_halves(request, cause) => {
                    max_batches = request.len().div_ceil(2);
                    continue;
                }
                SendResult::Permanent { message, cause } => {
                    let message = message + cause.advice();
                    let outcome = Outcome::Rejected { cause, message: &message };
                    request.iter().try_for_each(|(tag, batch)| on_outcome(tag, batch, outcome))
                }
                SendResult::Accepted { rejected: mut left, message } => {
                    self.log_acceptance(left, &message);
                    // The server does not say which items it rejected.
                    request.iter().try_for_each(|(tag, batch)| {
                        let rejected = left.min(batch.items);
                        left -= rejected;
                        on_outcome(tag, batch, Outcome::Accepted { rejected })
                    })
                }
            };
            if flow.is_break() {
                break;
            }
            self.backoff = Backoff::default();
            *pending = &pending[request.len()..];
            max_batches = max_batches.saturating_mul(2);
        }
        Ok(())
    }

    /// How many requests were refused or not answered since the last call.
    pub fn take_failed_requests(&mut self) -> u32 {
        std::mem::take(&mut self.failed_requests)
    }

    /// Waits as after a failed request, for a fault that is not the server's.
    pub fn retry(&mut self, message: String, asked: Option<Duration>) -> Retry {
        let pause = self.backoff.pause(asked);
        let Self { is_locked_out, backoff: Backoff { failures }, .. } = *self;
        Retry { message, pause, is_asked_for: asked.is_some(), is_locked_out, failures }
    }

    /// Logs that sending has to wait. The next accepted request then logs that it works again.
    pub fn warn(&mut self, retry: &Retry) {
        if self.throttle.allows(format!("retry {}", retry.is_locked_out)) {
            self.has_warned = true;
            tracing::warn!("cannot push {}, and will keep trying: {}", self.client.endpoint, retry.message);
        }
    }

    fn log_acceptance(&mut self, rejected: u32, message: &str) {
        let endpoint = &self.client.endpoint;
        if std::mem::take(&mut self.has_warned) {
            tracing::info!("pushing {endpoint} works again");
        }
        if (rejected > 0 || !message.is_empty()) && self.throttle.allows(format!("partial {}", rejected > 0)) {
            tracing::warn!("pushing {endpoint}: the server rejected {rejected} items and says: {message}");
        }
    }

    fn attempt<T>(&mut self, request: &[(T, Batch)]) -> SendResult {
        let now = self.clock.now();
        let times = || request.iter().map(|(_, batch)| batch.time);
        let times = times().min().unwrap_or(now)..=times().max().unwrap_or(now);
        let is_old = now - times.start() > OLD;
        let bodies: Vec<_> = request.iter().map(|(_, batch)| &batch.body[..]).collect();

        // Data is given up only if it is at fault. With a wrong password or path it waits, and empty requests probe.
        let still_locked_out = if self.is_locked_out { self.probe() } else { None };
        let result = still_locked_out.unwrap_or_else(|| match self.client.send(&bodies.concat(), Some(times), now) {
            refusal @ SendResult::Permanent { cause: Rejection::NotAdmitted, .. } => self.probe().unwrap_or(refusal),
            result => result,
        });
        self.failed_requests += u32::from(!matches!(result, SendResult::Accepted { .. }));
        self.server_errors.judge(result, is_old)
    }

    /// Sends an empty request. `None` if the server looks at it.
    fn probe(&mut self) -> Option<SendResult> {
        let result = self.client.send(&[], None, self.clock.now());
        self.is_locked_out = matches!(result, SendResult::Permanent { cause: Rejection::NotAdmitted, .. });
        match result {
            SendResult::Permanent { message, cause } if self.is_locked_out => {
                Some(SendResult::retryable(message + cause.advice()))
            }
            SendResult::Retryable { .. } => Some(result),
            _ => None,
        }
    }
}

/// As many batches from the front as fill a request, and at least one.
fn first_request<T>(pending: &[(T, Batch)], max_batches: usize) -> &[(T, Batch)] {
    let mut bytes = 0;
    let has_room = |(_, batch): &&(T, Batch)| {
        bytes += batch.body.len();
        bytes - batch.body.len() < REQUEST_BYTES
    };
    &pending[..pending.iter().take(max_batches).take_while(has_room).count()]
}

/// A server refuses a whole request for the sake of one sample, so the other batches may pass without it.
fn may_pass_in_halves<T>(request: &[(T, Batch)], cause: Rejection) -> bool {
    let [(_, first), .., (_, last)] = request else { return false };
    match cause {
        Rejection::TooLarge => true,
        Rejection::TooOld => first.time / BATCH_SPAN != last.time / BATCH_SPAN,
        // The totals and gauges of one push share their time. The next push makes up for them.
        Rejection::InTheFuture | Rejection::Invalid => first.time != last.time,
        Rejection::NotAdmitted => false,
    }
}
