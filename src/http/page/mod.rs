//! The built-in page. It carries figures and names, never conversation text.
//!
//! Until somebody opens it, it holds no memory and runs no thread.

mod api;
mod assets;
mod guard;
mod lapsing;
mod list;
mod open;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};

pub use guard::Hosts;

use crate::config::Config;
use crate::metrics::Board;
use crate::tail::{LogError, LogFile, Problem, Store};

/// Where the page's figures come from.
struct Sources {
    stores: Vec<Store>,
    config: Arc<Config>,
    board: Arc<Mutex<Board>>,
}

impl Sources {
    /// Every log in the stores, and how many places could not be looked at.
    fn logs(&self) -> (Vec<LogFile>, usize) {
        let (logs, errors): (Vec<_>, Vec<_>) = self.stores.iter().flat_map(Store::logs).partition(Result::is_ok);
        let is_fault = |error: &LogError| !matches!(error.problem, Problem::NoStore);
        (logs.into_iter().flatten().collect(), errors.into_iter().filter_map(Result::err).filter(is_fault).count())
    }
}

/// `/`, `/session/…`, and what they load.
pub fn router(stores: Vec<Store>, config: Arc<Config>, board: Arc<Mutex<Board>>, hosts: Hosts) -> Router {
    api::router(Sources { stores, config, board })
        .route_layer(from_fn(guard::same_origin_only))
        .merge(assets::router())
        .route_layer(from_fn_with_state(hosts, guard::protect_page))
}

/// Runs parallel work on threads of its own and on half of the cores, so that following and scrapes go on meanwhile.
fn aside<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .expect("the host can start a few threads")
        .install(work)
}
