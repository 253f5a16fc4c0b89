//! Pushing, against a receiver that fails on demand. `tests/backends` has the real servers.

mod backfill;
mod check;
mod connections;
mod delivery;
mod receiver;
mod settings;
#[path = "../support/mod.rs"]
mod support;
mod traces;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use support::{Exporter, Log, command, usage};

/// A store and a state.
struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(host.store()).unwrap();
        host
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn store(&self) -> PathBuf {
        self.path("sessions")
    }

    fn command(&self, name: &str, store: &Path) -> Command {
        let mut command = command();
        command.arg(name).arg("--store").arg(store).arg("--state-dir").arg(self.path("state"));
        command
    }

    fn serve(&self, flags: &[&str], variables: &[(&str, &str)]) -> Exporter {
        let mut command = self.command("serve", &self.store());
        Exporter::spawn(command.args(["--push.interval", "200ms"]).args(flags).envs(variables.iter().copied())).ready()
    }

    fn backfill(&self, store: &Path, flags: &[&str]) -> Output {
        self.command("backfill", store).args(flags).output().unwrap()
    }

    /// Writes a session with one turn of so many requests.
    fn work(&self, mut log: Log, requests: usize) -> Log {
        log.ask("hello");
        (0..requests).for_each(|_| _ = log.call(usage(100, 0, 10)));
        log.end_turn().write(&self.store());
        log
    }
}

fn hours_ago(hours: i64) -> i64 {
    crate::support::now() - hours * 3_600_000
}

/// Waits until something is true.
#[track_caller]
fn until(mut is_true: impl FnMut() -> bool) {
    support::wait_for(|| is_true().then_some(()).ok_or("not yet".into()));
}
