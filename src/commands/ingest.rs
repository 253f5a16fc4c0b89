//! The options of the gateway.

use std::path::PathBuf;
use std::sync::Arc;

use super::options::InputOptions;
use crate::config::Config;
use crate::http::ingest::{self, Gateway, Tokens};
use crate::http::server::Server;
use crate::model::Clock;
use crate::serve::Inbox;
use crate::tail::Store;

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

    /// The stores to follow. A gateway has no default store.
    pub fn stores(&self, input: &InputOptions, config: &Config) -> anyhow::Result<Vec<Store>> {
        if self.is_on() { Ok(input.named_stores(config)) } else { input.stores(config) }
    }

    /// Reads the token file, if the gateway is on.
    pub fn tokens(&self) -> anyhow::Result<Option<Tokens>> {
        Ok(self.token_file.as_deref().map(Tokens::load).transpose()?)
    }

    /// Starts the gateway, if it is on.
    pub fn start(
        &self,
        server: &mut Server,
        config: Arc<Config>,
        inbox: Inbox,
    ) -> anyhow::Result<Option<Arc<Gateway>>> {
        let Some(tokens) = self.tokens()? else { return Ok(None) };
        let gateway = Gateway::start(tokens, config, inbox, Clock::System)?;
        server.enable_ingest(ingest::PATH);
        tracing::info!("taking sessions from the harness plugin at {}{}", server.urls()[0], ingest::PATH);
        Ok(Some(gateway))
    }
}
