//! Reads the config, the prices and the gateway's tokens again while `serve` runs.

use std::sync::Arc;

use super::ingest;
use super::options::InputOptions;
use crate::http::ingest::Gateway;
use crate::http::page::{Page, Sources};
use crate::serve::Inbox;
use crate::tail::Store;

/// The options that name the files, and every part of `serve` that uses what the files say.
pub struct Reloader {
    pub input: InputOptions,
    pub ingest: ingest::Arguments,
    /// A demo keeps its own store, whatever the config names.
    pub is_demo: bool,
    pub inbox: Inbox,
    pub gateway: Option<Arc<Gateway>>,
    pub page: Page,
    /// The page's sources at the start.
    pub sources: Sources,
}

impl Reloader {
    /// Puts all of the files in force, or none if one is bad.
    pub fn reload(&self) {
        match self.try_reload() {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => {
                self.inbox.note_failed_reload();
                tracing::error!("the reload failed, so the previous configuration stays in force: {error:#}");
            }
        }
    }

    fn try_reload(&self) -> anyhow::Result<()> {
        let config = if self.is_demo { self.input.named_config()? } else { self.input.config()? };
        let tokens = self.ingest.tokens()?;
        let stores =
            if self.is_demo { self.sources.stores.clone() } else { self.ingest.stores(&self.input, &config)? };

        announce_stores(&stores);
        self.inbox.reload(config.clone(), stores.clone());
        if let Some((gateway, tokens)) = self.gateway.as_ref().zip(tokens) {
            gateway.reload(tokens, config.clone());
        }
        self.page.reload(Sources { stores, config, ..self.sources.clone() });
        Ok(())
    }
}

pub fn announce_stores(stores: &[Store]) {
    for store in stores {
        tracing::info!("following the store {store}");
    }
}
