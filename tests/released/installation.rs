//! A temporary copy of the release's state, config and logs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::Connection;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::support::*;

/// Moves the times on which a rule of age depends. The session `recent` has no log, and its requests are unseen.
const SHIFT_TIMES: [&str; 7] = [
    "UPDATE meta SET created = created + ?1",
    "UPDATE totals SET touched = touched + ?1",
    "UPDATE label_values SET first_used = first_used + ?1, last_used = last_used + ?1",
    "UPDATE outbox SET queued = queued + ?1",
    "UPDATE launches SET written = written + ?1",
    "UPDATE unseen_bars SET time = time + ?1, bar = json_set(bar, '$.time', time + ?1)",
    "UPDATE sessions SET latest = latest + ?1, delivered = delivered + ?1 WHERE id = 'recent'",
];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/635ab82").join(name)
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The totals, as the release showed them just before it stopped.
pub fn released_totals() -> Scrape {
    Scrape::parse(fs::read_to_string(fixture("totals.txt")).unwrap())
}

/// The metrics as curl gets them, in which no series is held at its first value.
pub fn true_totals(exporter: &Exporter) -> Scrape {
    Scrape::parse(exporter.get("/metrics").1)
}

/// A copy in which the release stopped a minute ago.
pub struct Installation(Home);

impl Installation {
    /// The state and the logs are new files, as after a restore from a backup.
    pub fn restored() -> Self {
        println!("restoring from a backup");
        Self::copy()
    }

    /// The state and the logs are the files that the release left, as when only the binary is replaced.
    pub fn upgraded() -> Self {
        println!("upgrading in place");
        let installation = Self::copy();
        let database = installation.database();
        let born = installation.state().join("state.db").metadata().unwrap().created().unwrap_or(UNIX_EPOCH);
        database
            .execute("UPDATE meta SET born = ?", [born.duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64])
            .unwrap();
        installation.logs().iter().for_each(|path| keep_finished(&database, path));
        installation
    }

    /// Runs a check after an upgrade in place, and again after a restore.
    pub fn each(check: impl Fn(Self)) {
        check(Self::upgraded());
        check(Self::restored());
    }

    fn copy() -> Self {
        let installation = Self(Home::absent());
        copy_tree(&fixture("home"), &installation.0.path());
        copy_tree(&fixture("state"), &installation.state());
        copy_tree(&fixture("config.toml"), &installation.beside("config.toml"));
        let database = installation.database();
        let created: i64 = database.query_row("SELECT created FROM meta", [], |row| row.get(0)).unwrap();
        let shift = now() - 60_000 - created;
        for statement in SHIFT_TIMES {
            assert!(database.execute(statement, [shift]).unwrap() > 0, "{statement}");
        }
        installation
    }

    pub fn beside(&self, name: &str) -> PathBuf {
        self.0.beside(name)
    }

    pub fn state(&self) -> PathBuf {
        self.beside("state")
    }

    pub fn sessions(&self) -> PathBuf {
        self.0.sessions()
    }

    pub fn logs(&self) -> Vec<PathBuf> {
        logs_under(&self.sessions())
    }

    /// The database has the release's schema until the binary has opened it.
    pub fn database(&self) -> Connection {
        Connection::open(self.state().join("state.db")).unwrap()
    }

    /// The random id that the release gave to the state.
    pub fn id(&self) -> String {
        fs::read_to_string(fixture("state/id")).unwrap().trim().to_owned()
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = command();
        command.arg(name).arg("--config").arg(self.beside("config.toml")).arg("--state-dir").arg(self.state());
        command
    }

    pub fn serve(&self) -> Exporter {
        Exporter::spawn(&mut self.command("serve")).ready()
    }

    pub fn serve_with(&self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Exporter {
        Exporter::spawn(self.command("serve").args(options)).ready()
    }
}

/// Appends events that happen now to one of the release's logs.
pub fn resume(path: &Path, add_events: impl FnOnce(&mut Log)) {
    let mut log = Log::at("", now());
    log.events = json_lines(&decoded(path));
    log.header = log.events.remove(0);
    log.turn = log.events.iter().filter(|event| event["type"] == "turn/start").count() as u32;
    let written = log.events.len();
    add_events(&mut log);
    let lines: String = log.events[written..].iter().map(|event| format!("{event}\n")).collect();
    append(path, lines.as_bytes());
}

fn copy_tree(from: &Path, to: &Path) {
    if from.is_file() {
        return fs::write(to, fs::read(from).unwrap()).unwrap();
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy_tree(&entry.path(), &to.join(entry.file_name()));
    }
}

/// Makes the state's record of a finished log fit the copy. The release keeps a hash of the log's folder, and a hash of
/// its time, size and format.
fn keep_finished(database: &Connection, path: &Path) {
    let lines = json_lines(&decoded(path));
    let modified = Duration::from_millis(lines.last().unwrap()["time"].as_u64().unwrap());
    File::options().append(true).open(path).unwrap().set_modified(UNIX_EPOCH + modified).unwrap();
    let seed = path.metadata().unwrap().len() ^ (lines[0]["version"].as_u64().unwrap() << 56);
    let stamp = xxh3_64_with_seed(&modified.as_nanos().to_le_bytes(), seed);
    let place = xxh3_64(path.parent().unwrap().as_os_str().as_encoded_bytes());
    let changed = database.execute("UPDATE finished_logs SET place = ? WHERE stamp = ?", [place as i64, stamp as i64]);
    assert_eq!(changed.unwrap(), 1, "{} is not a finished log", path.display());
}
