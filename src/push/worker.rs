//! The loop that pushes one queue for `serve`: first its backlog, and then the totals and gauges.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use strum::VariantArray;

use super::backlog;
use super::client::{Client, Rejection};
use super::report::Report;
use super::sender::{Outcome, Retry, Sender};
use super::snapshot::Snapshots;
use crate::encode::BatchEncoder;
use crate::lock;
use crate::metrics::{Consumer, Registry, pushing};
use crate::model::{Clock, DropCause, Queue, Signal};
use crate::state::{self, Delivery, StateReader};
use crate::throttle::Throttle;

/// What is new in the outbox waits at most this long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A series that was sent at its start gets its true total this soon.
const FOLLOW_UP: Duration = Duration::from_secs(1);

/// A backlog holds the totals up for no longer than this. Their series end after 5 minutes without a sample.
const LONGEST_DELAY: Duration = Duration::from_secs(180);

/// How long a worker goes on after it is told to stop. Supervisors commonly kill a process 10 s after asking it.
pub const LAST_CHANCE: Duration = Duration::from_secs(5);

/// Pushes one queue. It does not write the state, and changes no value in the registry.
pub struct Worker {
    queue: Queue,
    sender: Sender,
    state: StateReader,
    registry: Arc<Mutex<Registry>>,
    clock: Clock,
    /// Only a queue of metrics has them.
    snapshots: Option<Snapshots>,
    report: Report,
    /// Hands a report to the state's owner, and returns whether it was committed.
    submit: Box<dyn Fn(Report) -> bool + Send>,
    /// The batches that are done and still in the outbox. On a full disk they stay there, and must not be sent again.
    done: HashSet<i64>,
    throttle: Throttle,
}

impl Worker {
    pub fn new(
        client: Client,
        encoder: BatchEncoder,
        state: StateReader,
        registry: Arc<Mutex<Registry>>,
        clock: Clock,
        submit: impl Fn(Report) -> bool + Send + 'static,
    ) -> Result<Self, state::Error> {
        let queue = client.queue();
        let started = state.meta()?.created;
        let mut report = Report::new(queue);
        let dropped = DropCause::VARIANTS.iter().map(|&cause| pushing::dropped(queue, cause));
        report.counts =
            dropped.chain([pushing::sent(queue), pushing::failures(queue)]).map(|series| (series, 0)).collect();
        Ok(Self {
            queue,
            sender: Sender::new(client, clock.clone()),
            state,
            registry,
            clock,
            snapshots: (queue.signal == Signal::Metrics).then(|| Snapshots::new(queue, encoder, started)),
            report,
            submit: Box::new(submit),
            done: HashSet::default(),
            throttle: Throttle::default(),
        })
    }

    /// Pushes until the other end of `stop` is dropped, and then once more. What it does not send stays in the state.
    pub fn run(mut self, stop: &Receiver<()>) {
        let wait = |pause| stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
        let interval = self.sender.client.endpoint.interval;
        let started = Instant::now();
        self.submit_report();
        // The first push is worth more once the stores have been read.
        while !lock(&self.registry).health.ready && started.elapsed() < interval && wait(Duration::from_millis(50)) {}

        let mut next_snapshot = Instant::now();
        loop {
            let pause = self.push(interval, &mut next_snapshot).unwrap_or_else(|retry| {
                self.sender.warn(&retry);
                retry.pause
            });
            self.submit_report();
            if !wait(pause) {
                break;
            }
        }
        if let Err(retry) = self.push_last() {
            self.sender.warn(&retry);
        }
        self.submit_report();
    }

    /// Sends what is due, and returns how long to wait.
    fn push(&mut self, interval: Duration, next_snapshot: &mut Instant) -> Result<Duration, Retry> {
        let backlog = self.send_backlog(Instant::now() + interval);
        if self.snapshots.is_some()
            && let Some(delay) = Instant::now().checked_duration_since(*next_snapshot)
            && may_send_snapshot(&backlog, delay, || self.backlog_is_aging())
        {
            let has_sent_starts = self.send_snapshot(false)?;
            *next_snapshot = Instant::now() + if has_sent_starts { interval.min(FOLLOW_UP) } else { interval };
        }
        let is_empty = backlog?;
        Ok(match self.snapshots {
            _ if !is_empty => Duration::ZERO,
            Some(_) => next_snapshot.saturating_duration_since(Instant::now()).min(LONGEST_WAIT),
            None => interval,
        })
    }

    /// Half of the time is kept for the totals. They stay back if they would make the server refuse the rest later.
    fn push_last(&mut self) -> Result<(), Retry> {
        let backlog = self.send_backlog(Instant::now() + LAST_CHANCE / 2);
        if self.snapshots.is_some() && !self.backlog_is_aging() {
            if self.send_snapshot(false)? {
                self.send_snapshot(false)?;
            }
            self.send_snapshot(true)?;
        }
        backlog.map(drop)
    }

    fn backlog_is_aging(&self) -> bool {
        backlog::is_aging(&self.state, self.queue, self.clock.now())
    }

    /// Sends until nothing is left, or until the deadline. Returns whether nothing is left.
    fn send_backlog(&mut self, deadline: Instant) -> Result<bool, Retry> {
        let mut after = 0;
        loop {
            let page = backlog::read_page(&self.state, self.queue, after, &self.done, self.clock.now());
            let Some(page) = page.map_err(|error| self.cannot_read(&error))? else { return Ok(true) };
            after = page.last_id;
            for id in page.damaged {
                tracing::error!(
                    "pushing {}: dropped a batch that is damaged in the state",
                    self.sender.client.endpoint
                );
                self.report.deliveries.push((id, Delivery::Dropped(DropCause::Rejected)));
            }
            let mut losses = Losses::default();
            let sent = self.sender.send(&mut &page.ready[..], |&id, batch, outcome| {
                losses.add(batch.items, outcome);
                self.report.deliveries.push((id, outcome.into()));
                ControlFlow::Continue(())
            });
            self.log_losses(losses);
            self.submit_report();
            sent?;
            if !page.ready.is_empty() && Instant::now() >= deadline {
                return Ok(false);
            }
        }
    }

    /// Returns whether any series went out at its start, and so is owed its true total.
    ///
    /// A series stays at its start until the state knows that it has arrived. So it never steps back, whatever is lost.
    fn send_snapshot(&mut self, is_last: bool) -> Result<bool, Retry> {
        self.submit_report();
        let Some(snapshots) = &mut self.snapshots else { return Ok(false) };
        let now = self.clock.now();
        let mut values = snapshots.values(&lock(&self.registry), is_last, now);
        let time_series = snapshots.time_series(&mut values);
        let batches = snapshots.encode(&time_series);

        let mut losses = Losses::default();
        let sent = self.sender.send(&mut &batches[..], |some, batch, outcome| {
            losses.add(batch.items, outcome);
            self.report.counts.extend(Delivery::from(outcome).counts(self.queue, batch.items));
            // A server that objects to one series may have kept the others, which must not stay at their start.
            if !matches!(outcome, Outcome::Rejected { cause: Rejection::NotAdmitted | Rejection::InTheFuture, .. }) {
                some.iter().for_each(|time_series| snapshots.note_arrival(time_series));
                let first_samples = some.iter().filter_map(|sent| values.first_samples.remove(&sent.series));
                self.report.first_samples.extend(first_samples);
            }
            ControlFlow::Continue(())
        });
        self.log_losses(losses);
        sent?;
        lock(&self.registry).note_read(Consumer::Push(self.queue.destination), now);
        Ok(!self.report.first_samples.is_empty())
    }

    fn submit_report(&mut self) {
        if let failed @ 1.. = self.sender.take_failed_requests() {
            self.report.counts.push((pushing::failures(self.queue), failed));
        }
        if self.report.is_empty() {
            return;
        }
        let report = std::mem::replace(&mut self.report, Report::new(self.queue));
        self.done.extend(report.deliveries.iter().map(|(id, _)| id));
        if (self.submit)(report) {
            self.done.clear();
        }
    }

    fn cannot_read(&mut self, error: &state::Error) -> Retry {
        self.sender.retry(format!("the state cannot be read: {error}"), None)
    }

    fn log_losses(&mut self, Losses { items, last_rejection }: Losses) {
        if let Some((cause, message)) = last_rejection
            && self.throttle.allows(format!("{cause:?}"))
        {
            tracing::error!("pushing {}: dropped {items} items: {message}", self.sender.client.endpoint);
        }
    }
}

/// What was given up in one round of sending, for the log.
#[derive(Default)]
struct Losses {
    items: u64,
    last_rejection: Option<(Rejection, String)>,
}

impl Losses {
    fn add(&mut self, items: u32, outcome: Outcome) {
        if let Outcome::Rejected { cause, message } = outcome {
            self.items += u64::from(items);
            self.last_rejection = Some((cause, message.to_owned()));
        }
    }
}

/// Whether a snapshot with this `delay` goes out after the backlog fared like this.
///
/// The backlog goes first, since a fresh sample makes Prometheus refuse what is an hour older.
fn may_send_snapshot(backlog: &Result<bool, Retry>, delay: Duration, is_aging: impl FnOnce() -> bool) -> bool {
    match backlog {
        Ok(true) => true,
        Ok(false) => delay > LONGEST_DELAY || !is_aging(),
        Err(retry) => delay > LONGEST_DELAY && !retry.is_asked_for,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_wait_for_the_backlog_but_not_for_ever() {
        let retry = |is_asked_for| {
            Err(Retry {
                message: String::new(),
                pause: Duration::ZERO,
                is_asked_for,
                is_locked_out: false,
                failures: 1,
            })
        };
        let backlogs = [Ok(true), Ok(false), retry(false), retry(true)];
        let after = |seconds| {
            backlogs.each_ref().map(|backlog| may_send_snapshot(backlog, Duration::from_secs(seconds), || true))
        };
        assert_eq!((after(60), after(200)), ([true, false, false, false], [true, true, true, false]));
        assert!(may_send_snapshot(&Ok(false), Duration::ZERO, || false), "a busy queue is never empty");
    }
}
