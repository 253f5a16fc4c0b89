//! Follows the session logs of DeepSeek Harness and tells what fills each context window, request by request.
//!
//! This library serves the `dsh-exporter` binary, its tests and its benchmarks. It makes no promise to other programs.
//! `docs/architecture.md` shows how its folders fit together.
//!
//! This example reads a session of two lines, and gets the harness's estimate of the user's tokens.
//!
//! ```
//! use dsh_exporter::{Category, Detail, Estimate, Origin, SessionReader};
//!
//! let default_config = Default::default();
//! let mut reader = SessionReader::new(default_config, Origin::Log("session.jsonl".into()), Detail::Counts);
//! let mut ignore_facts = drop;
//! reader.push_line(br#"{"type":"session","version":4,"id":"main","createdAt":0}"#, &mut ignore_facts)?;
//! reader.push_line(br#"{"type":"user/message","seq":0,"time":1,"surfaceOp":"append",
//!     "data":{"content":[{"type":"text","text":"hello"}],"source":{"kind":"user"}}}"#, &mut ignore_facts)?;
//! assert_eq!(reader.summary().unwrap().estimate[Category::User], Estimate(10));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod agent;
mod backfill;
mod commands;
mod config;
pub mod demo;
mod encode;
mod fold;
mod http;
mod lock;
mod metrics;
mod model;
mod price;
mod push;
mod report;
mod serve;
mod session;
mod state;
mod tail;
mod throttle;

use lock::lock;

pub use backfill::Backfill;
pub use commands::main;
pub use config::Config;
pub use encode::BatchEncoder;
pub use encode::exposition::encode as encode_scrape;
pub use encode::remote_write::WriteRequest;
pub use fold::Detail;
pub use http::ingest::{Sessions as GatewaySessions, Tokens as GatewayTokens, Upload};
pub use metrics::{Deltas, RequestSamples, is_own_label};
pub use model::{Category, Clock, Composition, Estimate, Fact, FactKind};
pub use push::client::{Protocol, Response as PushResponse, SendResult};
pub use report::history::{Family, History};
pub use report::{Screen, show};
pub use serve::{Aggregator, AggregatorOptions, Follower, POLL_INTERVAL};
pub use session::{ACTIVE_FOR, FactBatch, LogReader, Marks, Origin, SessionReader, Summary};
pub use tail::{Cursor, Finder, LogFile, Store, Watcher, read_lines};
