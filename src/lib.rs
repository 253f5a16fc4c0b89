//! Follows the session logs of DeepSeek Harness and tells what fills each context window, request by request.
//!
//! Data flows one way: [`source`] reads lines, [`event`] decodes them, [`fold`] turns events into facts, [`metrics`]
//! gives facts their names, [`state`] remembers what was counted, and [`export`] and [`report`] show it.
//!
//! ```
//! use dsh_exporter::fold::Category;
//! use dsh_exporter::tail::LineFold;
//!
//! let mut fold = LineFold::default();
//! fold.push(br#"{"type":"session","version":4,"id":"main","createdAt":0}"#)?;
//! fold.push(br#"{"type":"user/message","seq":0,"time":1,"surfaceOp":"append",
//!                "data":{"content":[{"type":"text","text":"hello"}],"source":{"kind":"user"}}}"#)?;
//! assert_eq!(fold.session().unwrap().context()[Category::User], 10);
//! # Ok::<(), dsh_exporter::tail::Problem>(())
//! ```

pub mod agent;
pub mod backfill;
pub mod commands;
pub mod config;
pub mod demo;
pub mod encode;
pub mod fold;
pub mod http;
pub mod metrics;
pub mod model;
pub mod price;
pub mod push;
pub mod report;
pub mod serve;
pub mod storage;
pub mod summary;
pub mod tail;
mod text;

use std::sync::{Mutex, MutexGuard};

/// The wall clock.
pub fn now() -> model::Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// Locks a mutex. If a holder panicked, its data may be half changed, so the panic spreads.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no thread panics while it holds a lock")
}
