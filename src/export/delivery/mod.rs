//! Pushing for `serve`: a thread for each lane empties its part of the outbox, and sends the totals and gauges.

mod backlog;
mod courier;
mod snapshot;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::client::{Backoff, Client};
use super::packing::Packer;
use crate::event::Millis;
use crate::lock;
use crate::metrics::Board;
use crate::metrics::catalog::PUSH_DROPPED;
use crate::state::{Loss, Movement, Signal, State};
use courier::{Courier, Setback, Throttle};
use snapshot::Snapshots;

/// What is new in the outbox waits at most this long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A series that was sent at its starting amount gets its real one this soon.
const FOLLOW_UP: Duration = Duration::from_secs(1);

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
        // The backlog goes first, since a fresh sample makes Prometheus refuse what is an hour older.
        let mut outcome = backlog::send(&mut courier, Instant::now() + interval);
        if let Some(snapshots) = &mut snapshots
            && Instant::now() >= next_snapshot
            && !matches!(outcome, Err(Setback(Some(_))))
        {
            let sent = snapshots.send(&mut courier, false);
            if let Ok(has_introduced) = sent {
                next_snapshot = Instant::now() + if has_introduced { interval.min(FOLLOW_UP) } else { interval };
            }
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

    // Half of the time is kept for the totals.
    let _ = backlog::send(&mut courier, Instant::now() + LAST_CHANCE / 2);
    if let Some(snapshots) = &mut snapshots {
        let _ = snapshots.send_last(&mut courier);
    }
    courier.settle();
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
