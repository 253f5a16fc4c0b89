//! Options that several commands share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use etcetera::BaseStrategy;

use crate::agent::dsh::layout;
use crate::config::Config;
use crate::metrics::is_own_label;
use crate::tail::{LogError, LogFile, Store, logs_in};

/// Where the logs are, and how to read them.
#[derive(clap::Args)]
pub struct InputOptions {
    /// A dsh home, its `sessions` folder, one log, or a glob such as '/home/*/.dsh'. Can be repeated
    ///
    /// [default: the config file's stores, else $DSH_HOME, else ~/.dsh]
    #[arg(long = "store", env = "DSH_EXPORTER_STORE", value_name = "PATH")]
    stores: Vec<Store>,

    /// A TOML file with prices, compaction thresholds, limits, project names and labels for stores
    ///
    /// [default: dsh-exporter/config.toml in the platform's config folder, such as ~/.config, if it exists]
    #[arg(long, env = "DSH_EXPORTER_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Where the config file is looked for when no option names one. `None` if there is no home folder.
pub fn default_config_file() -> Option<PathBuf> {
    let platform = etcetera::base_strategy::choose_native_strategy().ok()?;
    // macOS keeps ~/Library/Preferences for its own property lists.
    let folder = if cfg!(target_os = "macos") { platform.data_dir() } else { platform.config_dir() };
    Some(folder.join("dsh-exporter").join("config.toml"))
}

impl InputOptions {
    /// The config that the option names, or else the one in the platform's config folder.
    pub fn config(&self) -> anyhow::Result<Arc<Config>> {
        // A link that leads nowhere is an error, and not a missing file.
        let found = default_config_file().filter(|path| self.config.is_none() && path.symlink_metadata().is_ok());
        let Some(path) = found else { return self.named_config() };
        tracing::info!("using the config file {}", path.display());
        Ok(Arc::new(Config::load(&path, is_own_label)?))
    }

    /// Only the config that the option names. A demo takes this one, since the user's own is about real sessions.
    pub fn named_config(&self) -> anyhow::Result<Arc<Config>> {
        let config = self.config.as_deref().map(|path| Config::load(path, is_own_label)).transpose()?;
        Ok(Arc::new(config.unwrap_or_default()))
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
        let home = layout::default_home().context("there is no home folder; give --store")?;
        Ok(vec![Store::new(&home)?])
    }

    /// Every log in the stores as of now, and what kept any from being found.
    pub fn logs(&self, config: &Config) -> anyhow::Result<(Vec<LogFile>, Vec<LogError>)> {
        Ok(logs_in(&self.stores(config)?))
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
