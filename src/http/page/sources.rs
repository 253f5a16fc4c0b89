//! Where the page's figures come from.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::config::Config;
use crate::lock;
use crate::metrics::{ActiveSession, Registry};
use crate::model::Clock;
use crate::tail::{LogFile, ReadError, Store, logs_in};

/// The stores are walked at most this often, and for at most one part in this many of the time.
const MIN_PAUSE: Duration = Duration::from_secs(2);
const PAUSE_PER_WALK: u32 = 30;

#[derive(Clone)]
pub struct Sources {
    pub stores: Vec<Store>,
    pub config: Arc<Config>,
    pub registry: Arc<Mutex<Registry>>,
    pub clock: Clock,
}

impl Sources {
    /// Every log in the stores, and how many paths could not be looked at.
    pub(super) fn logs(&self) -> (Vec<LogFile>, usize) {
        let (logs, errors) = logs_in(&self.stores);
        (logs, errors.iter().filter(|failure| !matches!(failure.error, ReadError::NoStore)).count())
    }

    pub(super) fn active_sessions(&self) -> Vec<Arc<ActiveSession>> {
        lock(&self.registry).sessions(self.clock.now())
    }
}

/// How long to wait after a walk through the stores that took this long.
pub fn pause_after_walk(took: Duration) -> Duration {
    MIN_PAUSE.max(took * PAUSE_PER_WALK)
}

/// Runs parallel work on threads of its own and on half of the cores, so that following and scrapes go on meanwhile.
pub fn in_background_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.expect("the host can start a few threads").install(work)
}
