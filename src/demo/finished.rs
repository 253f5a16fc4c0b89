//! Stores of a chosen size, for benchmarks.

use std::io;
use std::path::Path;
use std::thread;

use fastrand::Rng;

use super::playback::play_to;
use super::session::{Role, Schedule, Session};
use super::store::Store;
use super::text::Language;
use super::time::{MINUTE, SECOND};
use super::written::Written;

/// Writes `count` finished sessions of exactly `requests_each` requests (at least one), with no event after `end_ms`.
///
/// There are no subagents or forks. It uses every core, and its memory does not grow with either number.
pub fn write_finished(
    sessions_dir: &Path,
    seed: u64,
    count: usize,
    requests_each: usize,
    end_ms: i64,
) -> io::Result<Written> {
    let requests = requests_each.max(1) as u64;
    let schedule = Schedule { requests, max_time_ms: end_ms, ..Schedule::UNLIMITED };
    // A request takes under 20 seconds on average, the user's pauses included.
    let latest_start = end_ms - 10 * MINUTE - requests as i64 * 20 * SECOND;
    let first_seed = Rng::with_seed(seed).u64(..);
    let workers = thread::available_parallelism().map_or(1, usize::from).min(count);
    let write_share = |worker: usize| -> io::Result<Written> {
        let mut store = Store::new(sessions_dir);
        for index in (worker..count).step_by(workers) {
            let rng = Rng::with_seed(first_seed.wrapping_add(index as u64)).fork();
            let start = latest_start - index as i64 * 25 * SECOND;
            let mut session = Session::new(rng, Language::get(false), Role::Solo, start, schedule);
            play_to(&mut session, end_ms, &mut store)?;
        }
        Ok(store.written)
    };
    thread::scope(|scope| {
        let shares: Vec<_> = (0..workers).map(|worker| scope.spawn(move || write_share(worker))).collect();
        let mut written = Written::default();
        for share in shares {
            written += share.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(written)
    })
}
