//! Options that several commands share.

use std::path::PathBuf;

use anyhow::Context;
use etcetera::BaseStrategy;

use crate::config::Config;
use crate::metrics::is_own_label;
use crate::tail::{LogError, LogFile, Store};

/// Where the logs are, and how to read them.
#[derive(clap::Args)]
pub struct Input {
    /// A dsh home, its `sessions` folder, one log, or a glob such as '/home/*/.dsh'. Can be repeated
    ///
    /// [default: the config file's stores, else $DSH_HOME, else ~/.dsh]
    #[arg(long = "store", env = "DSH_EXPORTER_STORE", value_name = "PATH")]
    stores: Vec<Store>,

    /// A TOML file with prices, compaction thresholds, limits, project names and labels for stores
    #[arg(long, env = "DSH_EXPORTER_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Input {
    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(self.config.as_deref().map(|path| Config::load(path, is_own_label)).transpose()?.unwrap_or_default())
    }

    /// The stores that an option or the config file names.
    pub fn named_stores(&self, config: &Config) -> Vec<Store> {
        if self.stores.is_empty() { config.stores() } else { self.stores.clone() }
    }

    /// Those, or else the harness's own.
    pub fn stores(&self, config: &Config) -> anyhow::Result<Vec<Store>> {
        let named = self.named_stores(config);
        if !named.is_empty() {
            return Ok(named);
        }
        let home = std::env::var_os("DSH_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = home
            .or_else(|| Some(std::env::home_dir()?.join(".dsh")))
            .context("there is no home folder; give --store")?;
        Ok(vec![Store::new(&home)?])
    }

    /// Every log in the stores as of now, and what kept any from being found.
    pub fn logs(&self, config: &Config) -> anyhow::Result<(Vec<LogFile>, Vec<LogError>)> {
        let (mut logs, mut errors) = (Vec::new(), Vec::new());
        for found in self.stores(config)?.iter().flat_map(Store::logs) {
            match found {
                Ok(log) => logs.push(log),
                Err(error) => errors.push(error),
            }
        }
        logs.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        logs.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
        Ok((logs, errors))
    }
}

/// Where the state is.
#[derive(clap::Args)]
pub struct StateFolder {
    /// The folder for the exporter's own database
    ///
    /// [default: dsh-exporter in the platform's state folder, such as ~/.local/state]
    #[arg(long, env = "DSH_EXPORTER_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl StateFolder {
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        if let Some(folder) = &self.state_dir {
            return Ok(folder.clone());
        }
        let platform =
            etcetera::base_strategy::choose_native_strategy().context("there is no home folder; give --state-dir")?;
        // On Windows the data folder roams between machines, and a state belongs to one.
        let local = if cfg!(windows) { platform.cache_dir() } else { platform.data_dir() };
        Ok(platform.state_dir().unwrap_or(local).join("dsh-exporter"))
    }
}
