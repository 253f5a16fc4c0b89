//! Sends a lane's requests, and accounts for each in the log and the counters.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::Desk;
use crate::model::Millis;
use crate::push::client::{Client, Rejection, SendResult};
use crate::storage::{Fate, Loss, Problem, Receipts};
use crate::{lock, now};

/// A lane has to wait: for as long as the server asked, if it did.
pub struct Setback(pub Option<Duration>);

/// Lets each kind of log line through once a minute. The counters have every occurrence.
pub struct Throttle(BTreeMap<String, Instant>);

impl Throttle {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn allows(&mut self, kind: String) -> bool {
        self.0.retain(|_, last| last.elapsed() < Duration::from_secs(60));
        !self.0.contains_key(&kind) && self.0.insert(kind, Instant::now()).is_none()
    }
}

/// A request that is not to be repeated.
pub struct Refused {
    pub cause: Rejection,
    message: String,
}

pub struct Courier {
    pub client: Client,
    pub desk: Desk,
    /// What the state has yet to be told. On a full disk it waits here, so that nothing is sent again and again.
    pub receipts: Receipts,
    throttle: Throttle,
    has_complained: bool,
    /// The server turns away even an empty request.
    is_locked_out: bool,
}

impl Courier {
    pub fn new(client: Client, desk: Desk) -> Self {
        let (lane, mut receipts) = (client.lane(), Receipts::default());
        for series in [lane.sent(), lane.failures()].into_iter().chain(Loss::ALL.map(|loss| lane.dropped(loss))) {
            receipts.count(series, 0);
        }
        let mut courier =
            Self { client, desk, receipts, throttle: Throttle::new(), has_complained: false, is_locked_out: false };
        courier.settle();
        courier
    }

    /// Returns how many items the server rejected of a request that it accepted.
    pub fn send(&mut self, body: &[u8], times: RangeInclusive<Millis>) -> Result<Result<u32, Refused>, Setback> {
        let (answer, endpoint) = (self.offer(body, times), &self.client.endpoint);
        if !matches!(answer, SendResult::Accepted { .. }) {
            self.receipts.count(endpoint.lane.failures(), 1);
        }
        match answer {
            SendResult::Accepted { rejected, message } => {
                if std::mem::take(&mut self.has_complained) {
                    tracing::info!("pushing {endpoint} works again");
                }
                if (rejected > 0 || !message.is_empty()) && self.throttle.allows(format!("partial {}", rejected > 0)) {
                    tracing::warn!("pushing {endpoint}: the server rejected {rejected} items and says: {message}");
                }
                Ok(Ok(rejected))
            }
            SendResult::Retryable { message, after, .. } => {
                if self.throttle.allows(format!("later {}", self.is_locked_out)) {
                    self.has_complained = true;
                    tracing::warn!("cannot push {endpoint}, and will keep trying: {message}");
                }
                Err(Setback(after))
            }
            SendResult::Permanent { message, cause } => Ok(Err(Refused { cause, message })),
        }
    }

    /// Data is given up only if it is at fault. A wrong password or path makes it wait, while empty requests try the way.
    fn offer(&mut self, body: &[u8], times: RangeInclusive<Millis>) -> SendResult {
        if self.is_locked_out
            && let Some(later) = self.knock()
        {
            return later;
        }
        match self.client.send(body, Some(times), now()) {
            refusal @ SendResult::Permanent { cause: Rejection::NotAdmitted, .. } => self.knock().unwrap_or(refusal),
            answer => answer,
        }
    }

    /// `None` if the server looks at an empty request.
    fn knock(&mut self) -> Option<SendResult> {
        let answer = self.client.send(&[], None, now());
        self.is_locked_out = matches!(answer, SendResult::Permanent { cause: Rejection::NotAdmitted, .. });
        match answer {
            SendResult::Permanent { message, cause } if self.is_locked_out => {
                Some(SendResult::retryable(message + cause.advice()))
            }
            SendResult::Retryable { .. } => Some(answer),
            _ => None,
        }
    }

    /// Logs that so many items are dropped.
    pub fn give_up(&mut self, Refused { cause, message }: Refused, items: u32) -> Fate {
        if self.throttle.allows(format!("{cause:?}")) {
            tracing::error!("pushing {}: dropped {items} items: {message}{}", self.client.endpoint, cause.advice());
        }
        Fate::Dropped(if cause == Rejection::TooOld { Loss::TooOld } else { Loss::Rejected })
    }

    pub fn cannot_read(&mut self, problem: &Problem) -> Setback {
        if self.throttle.allows("state".into()) {
            tracing::error!("cannot push {}, because of the state: {problem}", self.client.endpoint);
        }
        Setback(None)
    }

    /// Hands the receipts to the state, and shows the result.
    pub fn settle(&mut self) {
        if self.receipts.is_empty() {
            return;
        }
        let (mut state, now) = (lock(&self.desk.state), now());
        match state.settle(self.client.lane(), &self.receipts, now) {
            Ok(movements) => {
                self.receipts = Receipts::default();
                let backlogs = state.backlogs();
                let mut board = lock(&self.desk.board);
                movements.into_iter().for_each(|(series, before, after)| board.publish(series, before, after, now));
                board.backlogs.extend(backlogs.into_iter().flatten());
            }
            Err(problem) if self.throttle.allows("receipts".into()) => {
                tracing::warn!("cannot note in the state what was pushed: {problem}");
            }
            Err(_) => {}
        }
    }
}
