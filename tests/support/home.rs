//! A temporary dsh home, and the commands that read it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use serde_json::Value;
use tempfile::TempDir;

use super::{Exporter, Log, Scrape, command, scan_json};

/// A folder with room for a home, a state and a config file.
pub struct Home(TempDir);

impl Home {
    /// The home itself does not exist until something is written to it.
    pub fn absent() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn of(logs: &[&Log]) -> Self {
        let home = Self::absent();
        fs::create_dir_all(home.sessions()).unwrap();
        logs.iter().for_each(|log| drop(log.unwritten().write(&home.sessions())));
        home
    }

    /// A path next to the home.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn path(&self) -> PathBuf {
        self.beside("home")
    }

    pub fn sessions(&self) -> PathBuf {
        self.path().join("sessions")
    }

    /// Writes a config file and returns the flag that names it.
    pub fn config(&self, text: &str) -> String {
        fs::write(self.beside("config.toml"), text).unwrap();
        format!("--config={}", self.beside("config.toml").display())
    }

    pub fn scan(&self, flags: &[&str]) -> Vec<Value> {
        scan_json(&self.path(), flags)
    }

    /// A `scan --json` that may fail.
    pub fn try_scan(&self, flags: &[&str]) -> Output {
        command().args(["scan", "--json", "--store"]).arg(self.path()).args(flags).output().unwrap()
    }

    /// Serves the home, counting its whole past.
    pub fn serve(&self, flags: &[&str]) -> Exporter {
        Exporter::start(&self.path(), &self.beside("state"), &[&["--count-from=all"], flags].concat())
    }
}

/// The metrics of a store's whole past.
pub fn metrics_of(store: &Path) -> Scrape {
    let state = tempfile::tempdir().unwrap();
    Exporter::start(store, state.path(), &["--count-from=all"]).scrape()
}
