//! The options of the gateway.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;

use crate::config::Config;
use crate::http::ingest::{self, Tokens};
use crate::http::server::Server;
use crate::model::Clock;
use crate::serve::Inbox;

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway")]
#[group(id = "ingest-options")]
pub struct Arguments {
    /// Take sessions from the harness plugin at /ingest, from senders that have a token in this file. Stores are
    /// then followed only if they are named
    #[arg(long = "ingest.token-file", env = "DSH_EXPORTER_INGEST_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Arguments {
    pub fn is_on(&self) -> bool {
        self.token_file.is_some()
    }

    /// The ingest endpoint, or nothing if it is off.
    pub fn router(&self, server: &mut Server, config: Arc<Config>, inbox: Inbox) -> anyhow::Result<Router> {
        let Some(path) = &self.token_file else { return Ok(Router::new()) };
        let router = ingest::router(Tokens::load(path)?, config, inbox, Clock::System)?;
        server.enable_ingest(ingest::PATH);
        tracing::info!("taking sessions from the harness plugin at {}{}", server.urls()[0], ingest::PATH);
        Ok(router)
    }
}
