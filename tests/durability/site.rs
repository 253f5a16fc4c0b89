//! A store and a state in a temporary folder, and what the tests ask of an exporter that runs there.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Exporter, Log, Scrape, append, command, usage, wait_for};

pub const REQUESTS: &str = "dsh_requests_total";
pub const INPUT_TOKENS: &str = r#"dsh_usage_tokens_total{type="input",purpose="request"}"#;
pub const UNREADABLE: &str = "dsh_exporter_unreadable_logs";

pub const MINUTE: i64 = 60_000;
pub const DAY: i64 = 24 * 60 * MINUTE;

pub struct Site {
    pub folder: TempDir,
    pub store: PathBuf,
    pub state: PathBuf,
}

impl Site {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (store, state) = (folder.path().join("sessions"), folder.path().join("state"));
        fs::create_dir(&store).unwrap();
        let site = Self { folder, store, state };
        site.configure("");
        site
    }

    /// Sets the config file for the next start.
    pub fn configure(&self, text: &str) {
        fs::write(self.folder.path().join("config.toml"), text).unwrap();
    }

    /// An exporter that counts from the beginning, run by the words of `wrapper` if there are any.
    pub fn command(&self, wrapper: &[&str]) -> Command {
        let mut command = command();
        if let [program, arguments @ ..] = wrapper {
            let binary = command.get_program().to_owned();
            command = Command::new(program);
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).args(arguments).arg(binary);
        }
        command.arg("--store").arg(&self.store).arg("--state-dir").arg(&self.state);
        command.arg("--config").arg(self.folder.path().join("config.toml")).env("DSH_EXPORTER_COUNT_FROM", "all");
        command
    }

    pub fn start(&self) -> Exporter {
        self.start_under(&[])
    }

    pub fn start_under(&self, wrapper: &[&str]) -> Exporter {
        Exporter::spawn(&mut self.command(wrapper)).ready()
    }

    /// Appends a turn of so many requests, each with 100 input tokens. Returns the log's path.
    pub fn work(&self, log: &mut Log, requests: usize) -> PathBuf {
        log.ask("go on");
        for _ in 0..requests {
            log.call(usage(100, 0, 10));
        }
        log.end_turn().write(&self.store)
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.state.join("state.db")).unwrap()
    }

    /// Waits until so many requests are committed, without a scrape.
    pub fn wait_for_commit(&self, requests: u32) {
        let query = "SELECT total(amount ->> 'value') FROM totals WHERE metric = ?";
        let database = self.database();
        wait_for(|| {
            let total: f64 = database.query_row(query, [REQUESTS], |row| row.get(0)).unwrap();
            if total == f64::from(requests) { Ok(()) } else { Err(format!("{total} requests are committed")) }
        });
    }
}

pub fn ago(millis: i64) -> i64 {
    jiff::Timestamp::now().as_millisecond() - millis
}

/// Gives a file these bytes as the harness would: it cuts off what differs, and appends the rest.
pub fn rewrite(path: &Path, bytes: &[u8]) {
    let old = fs::read(path).unwrap_or_default();
    let kept = old.iter().zip(bytes).take_while(|(old, new)| old == new).count();
    if kept < old.len() {
        OpenOptions::new().write(true).open(path).unwrap().set_len(kept as u64).unwrap();
    }
    append(path, &bytes[kept..]);
}

/// Looks until a counter has this value. It fails at once if the counter goes past it.
#[track_caller]
pub fn reach(exporter: &Exporter, selector: &str, expected: usize) -> Scrape {
    wait_for(|| {
        let scrape = exporter.look();
        let (sum, expected) = (scrape.sum(selector), expected as f64);
        assert!(sum <= expected, "{selector} is {sum}, past {expected}");
        if sum == expected { Ok(scrape) } else { Err(format!("{selector} is {sum} of {expected}\n{}", exporter.log())) }
    })
}

/// Every series of the counters and histograms about sessions.
pub fn counters(scrape: &Scrape) -> BTreeMap<String, f64> {
    let is_counter = |name: &str| ["_total", "_bucket", "_count", "_sum"].iter().any(|end| name.ends_with(end));
    let points = scrape.points.iter().filter(|point| is_counter(&point.name));
    points
        .filter(|point| point.name.starts_with("dsh_") && !point.name.starts_with("dsh_exporter_"))
        .map(|point| (format!("{}{:?}", point.name, point.labels), point.value))
        .collect()
}

/// Runs `test` for each case, all at once.
pub fn for_each<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| cases.into_iter().for_each(|case| drop(scope.spawn(|| test(case)))));
}
