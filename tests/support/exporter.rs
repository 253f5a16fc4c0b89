//! Runs the real binary.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::Scrape;

/// Only a hang takes this long. No test depends on how fast the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

/// The binary, with nothing of the caller's environment.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dsh-exporter"));
    command.env_clear().env("HOME", "/nonexistent").stdin(Stdio::null());
    command
}

pub fn json_lines(text: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(text).into_iter().map(Result::unwrap).collect()
}

/// The rows of a `scan --json` that succeeds.
pub fn scan_json(store: &Path, flags: &[&str]) -> Vec<Value> {
    let output = command().args(["scan", "--json", "--store"]).arg(store).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    json_lines(&output.stdout)
}

/// Tries until it gets a value. Otherwise it panics with the last complaint.
#[track_caller]
pub fn wait_for<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(complaint) => assert!(started.elapsed() < PATIENCE, "gave up waiting: {complaint}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A running `serve`, on a port of its own. Dropping it is `kill -9`.
pub struct Exporter {
    pub url: String,
    child: Child,
    log: NamedTempFile,
}

impl Exporter {
    /// Starts it and waits until it is ready.
    pub fn start(store: &Path, state: &Path, flags: &[&str]) -> Self {
        Self::spawn(command().arg("--store").arg(store).arg("--state-dir").arg(state).args(flags)).ready()
    }

    /// Starts it and waits until it listens.
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.args(["--web.listen-address", "127.0.0.1:0"]).stderr(File::create(&log).unwrap()).spawn();
        let mut exporter = Self { url: String::new(), child: child.unwrap(), log };
        exporter.url = wait_for(|| {
            let log = exporter.log();
            let url = log.split_once("listens on ").and_then(|(_, rest)| rest.split_once('\n'));
            assert!(url.is_some() || exporter.child.try_wait().unwrap().is_none(), "it ended: {}", exporter.log());
            url.map(|(url, _)| url.to_owned()).ok_or(log.clone())
        });
        exporter
    }

    pub fn ready(self) -> Self {
        wait_for(|| if self.get("/-/ready").0 == 200 { Ok(()) } else { Err(self.log()) });
        self
    }

    /// The status and body, as curl would get them.
    pub fn get(&self, path: &str) -> (u16, String) {
        self.get_accepting(path, "*/*")
    }

    fn get_accepting(&self, path: &str, types: &str) -> (u16, String) {
        let request = ureq::get(format!("{}{path}", self.url)).header("user-agent", "curl/8").header("accept", types);
        let request = request.config().proxy(None).http_status_as_error(false).build();
        let mut response = request.call().unwrap_or_else(|error| panic!("{error}\n{}", self.log()));
        (response.status().as_u16(), response.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap())
    }

    pub fn scrape(&self) -> Scrape {
        let (status, text) = self.get_accepting("/metrics", "text/plain;version=0.0.4");
        assert_eq!(status, 200);
        Scrape::parse(text)
    }

    /// The true totals, as curl gets them. It changes nothing for scrapers.
    pub fn look(&self) -> Scrape {
        Scrape::parse(self.get("/metrics").1)
    }

    /// Looks until the selector adds up to `expected`, and returns that look.
    #[track_caller]
    pub fn wait_until(&self, selector: &str, expected: f64) -> Scrape {
        wait_for(|| {
            let scrape = self.look();
            let sum = scrape.sum(selector);
            if sum == expected {
                Ok(scrape)
            } else {
                Err(format!("{selector} is {sum}, not {expected}\n{}", self.log()))
            }
        })
    }

    /// What it has written to standard error.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends SIGTERM and waits.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.child.wait().unwrap()
    }

    /// Sends SIGHUP, and waits until the log says how the reload went.
    pub fn reload(&self) {
        let reloads = || self.log().matches("reloaded the").count() + self.log().matches("the reload failed").count();
        let before = reloads();
        self.signal("HUP");
        wait_for(|| if reloads() > before { Ok(()) } else { Err(self.log()) });
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.pid());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        self.kill();
    }
}
