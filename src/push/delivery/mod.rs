//! Pushing for `serve`: a thread for each lane empties its part of the outbox, and sends the totals and gauges.

mod backlog;
mod courier;
mod snapshot;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::client::{Backoff, Client};
use super::packing::Packer;
use crate::metrics::Board;
use crate::metrics::catalog::PUSH_DROPPED;
use crate::model::Millis;
use crate::storage::{Fate, Lane, Loss, Movement, Problem, Receipts, Signal, State};
use crate::{lock, now};
use courier::{Courier, Setback, Throttle};
use snapshot::Snapshots;

/// What is new in the outbox waits at most this long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A series that was sent at its starting amount gets its real one this soon.
const FOLLOW_UP: Duration = Duration::from_secs(1);

/// A backlog that cannot be sent holds the totals up for no longer. Their series end after 5 minutes without a sample.
const LONGEST_HOLD: Duration = Duration::from_secs(180);

/// One start without the URL must not cost the backlog.
const KEEP_UNUSED_FOR: Millis = 7 * 86_400_000;

/// Supervisors commonly kill a process 10 s after asking it to stop.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// What senders work from.
#[derive(Clone)]
pub struct Desk {
    pub state: Arc<Mutex<State>>,
    pub board: Arc<Mutex<Board>>,
    /// When the state's counters stood at 0.
    pub started: Millis,
}

/// The running senders.
pub struct Delivery {
    stops: Vec<Sender<()>>,
    all_ended: Receiver<()>,
}

impl Delivery {
    pub fn start(clients: Vec<Client>, packer: &Packer, desk: &Desk) -> std::io::Result<Self> {
        if let Err(problem) = review_unused(desk, &packer.lanes) {
            tracing::warn!("cannot tidy what waits in the state: {problem}");
        }
        let ((running, all_ended), mut stops) = (mpsc::channel(), Vec::new());
        for client in clients {
            tracing::info!(
                "pushing {} as job {}, instance {}",
                client.endpoint,
                packer.identity.job(),
                packer.identity.instance
            );
            let ((stop, stopped), running) = (mpsc::channel(), running.clone());
            let snapshots = (client.lane().signal == Signal::Metrics).then(|| Snapshots::new(packer.clone()));
            let courier = Courier::new(client, desk.clone());
            std::thread::Builder::new().name("push".into()).spawn(move || {
                let _running = running;
                run(courier, snapshots, &stopped);
            })?;
            stops.push(stop);
        }
        Ok(Self { stops, all_ended })
    }

    /// Gives each lane a last chance. What it does not send stays in the state.
    pub fn finish(self) {
        drop(self.stops);
        if self.all_ended.recv_timeout(LAST_CHANCE) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!("stopping before all was pushed; the rest goes out after the next start");
        }
    }
}

fn run(mut courier: Courier, mut snapshots: Option<Snapshots>, stopped: &Receiver<()>) {
    let rest = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
    let (interval, started) = (courier.client.endpoint.interval, Instant::now());
    // The first push is worth more once the stores have been read.
    while !lock(&courier.desk.board).health.ready && started.elapsed() < interval && rest(Duration::from_millis(50)) {}

    let (mut backoff, mut next_snapshot) = (Backoff::default(), Instant::now());
    loop {
        let mut outcome = backlog::send(&mut courier, Instant::now() + interval);
        if let Some(snapshots) = &mut snapshots
            && let Some(late) = Instant::now().checked_duration_since(next_snapshot)
            && may_pass(&outcome, late, || backlog::is_old(&courier))
        {
            let sent = snapshots.send(&mut courier, false);
            next_snapshot = Instant::now()
                + match sent {
                    Ok(true) => interval.min(FOLLOW_UP),
                    Ok(false) => interval,
                    Err(_) => Duration::ZERO,
                };
            outcome = sent.and(outcome);
        }
        courier.settle();
        let pause = match outcome {
            Err(Setback(asked)) => backoff.pause(asked),
            Ok(is_empty) => {
                backoff = Backoff::default();
                let snapshot = snapshots.as_ref().map(|_| next_snapshot.saturating_duration_since(Instant::now()));
                if is_empty { snapshot.map_or(interval, |due| due.min(LONGEST_WAIT)) } else { Duration::ZERO }
            }
        };
        if !rest(pause) {
            break;
        }
    }

    // Half of the time is kept for the totals, unless they would spoil what is left for the next start.
    let _ = backlog::send(&mut courier, Instant::now() + LAST_CHANCE / 2);
    if let Some(snapshots) = snapshots.as_mut().filter(|_| !backlog::is_old(&courier)) {
        let _ = snapshots.send_last(&mut courier);
    }
    courier.settle();
}

/// Whether a snapshot that is so `late` goes out after the backlog fared like this.
///
/// The backlog goes first, since a fresh sample makes Prometheus refuse what is an hour older.
fn may_pass(backlog: &Result<bool, Setback>, late: Duration, is_old: impl FnOnce() -> bool) -> bool {
    match backlog {
        Ok(true) => true,
        Err(Setback(Some(_))) => false,
        Ok(false) => late > LONGEST_HOLD || !is_old(),
        Err(Setback(None)) => late > LONGEST_HOLD,
    }
}

/// Tells of what waits for lanes that are not in use, and drops what has waited for a week.
fn review_unused(desk: &Desk, used: &[Lane]) -> Result<(), Problem> {
    let (mut state, now) = (lock(&desk.state), now());
    for lane in Lane::all().filter(|lane| !used.contains(lane)) {
        let (old, kept): (Vec<_>, Vec<_>) =
            state.waiting(lane)?.into_iter().partition(|(_, since)| now - since > KEEP_UNUSED_FOR);
        if !old.is_empty() {
            let fates = old.iter().map(|(id, _)| (*id, Fate::Dropped(Loss::TooOld))).collect();
            state.settle(lane, &Receipts { fates, ..Receipts::default() }, now)?;
            tracing::warn!("dropped {lane} that waited for over a week, since they are no longer pushed");
        }
        if !kept.is_empty() {
            tracing::warn!("{lane} are not pushed, but some still wait. They are kept for a week, for the next URL");
        }
    }
    lock(&desk.board).backlogs = state.backlogs()?;
    Ok(())
}

/// Logs what a commit has dropped from a full backlog.
pub fn report_evictions(movements: &[Movement]) {
    static THROTTLE: Mutex<Throttle> = Mutex::new(Throttle::new());
    for (series, before, after) in movements.iter().filter(|(series, ..)| *series.metric == PUSH_DROPPED) {
        if let [(_, destination), (_, signal), (_, cause)] = &series.labels[..]
            && cause == Loss::BacklogFull.name()
            && after != before
            && lock(&THROTTLE).allows(format!("{destination} {signal}"))
        {
            tracing::error!(
                "the backlog for {destination} is full, so its oldest {signal} are dropped ({} items so far). \
                 --push.backlog-limit gives it more room, if the disk has any",
                after.value
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_wait_for_the_backlog_but_not_for_ever() {
        let backlogs = [Ok(true), Ok(false), Err(Setback(None)), Err(Setback(Some(Duration::ZERO)))];
        let after =
            |seconds| backlogs.each_ref().map(|backlog| may_pass(backlog, Duration::from_secs(seconds), || true));
        assert_eq!((after(60), after(200)), ([true, false, false, false], [true, true, true, false]));
        assert!(may_pass(&Ok(false), Duration::ZERO, || false), "a busy lane is never empty");
    }
}
