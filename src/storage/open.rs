//! Opens the state's database without ever harming one that cannot be used.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::model::Millis;

/// Raise it with any change to `schema.sql` or to what the values mean, and migrate older states in [`database`].
const FORMAT_VERSION: i32 = 1;

/// "DSHX"
const APPLICATION_ID: i32 = 0x4453_4858;

const DATABASE: &str = "state.db";
const JOURNAL: &str = "state.db-wal";

/// A state that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the state in {}: {problem}", .folder.display())]
pub struct Error {
    pub folder: PathBuf,
    pub problem: Problem,
}

/// What is wrong with a state, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("another dsh-exporter is using it. Stop that one, or give this one its own --state-dir")]
    InUse,
    #[error(
        "it has format {0}, from a newer dsh-exporter (this one reads format {FORMAT_VERSION}). It was left as it is. \
         Run the newer version, or choose another --state-dir"
    )]
    Newer(i32),
    #[error(
        "it is damaged ({0}). It was left as it is. Restore the folder from a backup, or move it away to start \
         counting anew"
    )]
    Damaged(String),
    #[error("{0}. Check the folder's owner and free space, or choose another --state-dir")]
    Io(#[from] io::Error),
    #[error("{0}. Check the folder's owner and free space")]
    Database(rusqlite::Error),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
        // Errors without a code are rows that do not hold what they should; `Unknown` is a missing table.
        match error.sqlite_error_code() {
            None | Some(DatabaseCorrupt | NotADatabase | Unknown) => Self::Damaged(error.to_string()),
            Some(_) => Self::Database(error),
        }
    }
}

fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).read(true).open(path)
}

pub fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Creates the folder if need be, and claims it for as long as the returned file is open.
pub fn claim(folder: &Path) -> Result<File, Problem> {
    create_folder(folder)?;
    let lock = private_file(&folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Problem::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn database_path(folder: &Path) -> Result<PathBuf, Problem> {
    let length = |name| folder.join(name).metadata().map_or(0, |file| file.len());
    if length(DATABASE) == 0 && length(JOURNAL) > 0 {
        // SQLite would take it for new, and delete the journal.
        return Err(Problem::Damaged(format!("{DATABASE} is empty or missing, but has a journal")));
    }
    Ok(folder.join(DATABASE))
}

/// When the database's file was made, in nanoseconds. 0 on a file system that does not say.
pub fn birth(folder: &Path) -> i64 {
    let born = folder.join(DATABASE).metadata().and_then(|file| file.created()).ok();
    born.and_then(|born| born.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_nanos() as i64)
}

/// Opens the database of a claimed folder. A new one starts counting at `count_from`.
pub fn database(folder: &Path, count_from: Millis, now: Millis) -> Result<Connection, Problem> {
    let path = database_path(folder)?;
    // SQLite gives a new journal the mode of the database.
    private_file(&path)?;
    // A restored file has the mode of its copy. Some file systems have no modes to set.
    #[cfg(unix)]
    for name in [DATABASE, JOURNAL, "state.db-shm"] {
        let _ = std::fs::set_permissions(folder.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o600));
    }
    let mut database = Connection::open(path)?;
    // Closing then does not write to a state that was refused.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let is_new = !check_format(&database)?;
    match database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => {}
        verdict => return Err(Problem::Damaged(verdict.replace('\n', " "))),
    }

    if is_new {
        // The file then shrinks as a backlog drains. It cannot be turned on later.
        database.execute_batch("PRAGMA auto_vacuum = FULL")?;
    }
    // A total is shown once it is committed, so not even a power cut may take a commit back. macOS needs `fullfsync`.
    database.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608",
    )?;
    if is_new {
        let creation = database.transaction()?;
        creation.execute_batch(include_str!("schema.sql"))?;
        creation.execute(
            "INSERT INTO meta VALUES (?, ?, 0, ?, ?)",
            (count_from, now, super::id::reserved(folder)?.as_str(), birth(folder)),
        )?;
        creation.pragma_update(None, "application_id", APPLICATION_ID)?;
        creation.pragma_update(None, "user_version", FORMAT_VERSION)?;
        creation.commit()?;
        // The format must be in the database itself, to be found even if the journal is lost.
        database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(database)
}

/// Opens a state for reading, beside an exporter that may be using it. `None` if there is none.
pub fn read_only(folder: &Path) -> Result<Option<Connection>, Problem> {
    let path = database_path(folder)?;
    if !path.try_exists()? {
        return Ok(None);
    }
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    Ok(check_format(&database)?.then_some(database))
}

/// Whether the database holds a state already.
fn check_format(database: &Connection) -> Result<bool, Problem> {
    let number = |query| database.query_row(query, [], |row| row.get::<_, i32>(0));
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT_VERSION) => Ok(true),
        (APPLICATION_ID, version) if version > FORMAT_VERSION => Err(Problem::Newer(version)),
        (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(false),
        _ => Err(Problem::Damaged(format!("{DATABASE} is not a dsh-exporter state"))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn commits_are_flushed_fully_and_the_file_shrinks_with_its_backlog() {
        let folder = tempfile::tempdir().unwrap();
        let database = super::database(folder.path(), 0, 0).unwrap();
        assert!(database.query_row("PRAGMA fullfsync", [], |row| row.get::<_, bool>(0)).unwrap());
        let size_after = |sql: &str| {
            database.execute_batch(&format!("{sql}; PRAGMA wal_checkpoint(PASSIVE)")).unwrap();
            folder.path().join(super::DATABASE).metadata().unwrap().len()
        };
        let empty = size_after("SELECT 1");
        let parcel = "INSERT INTO outbox (destination, signal, queued, items, time, body)
                      VALUES ('otlp', 'traces', 0, 1, 0, zeroblob(1000000))";
        assert!(size_after(parcel) > 1_000_000);
        assert_eq!(size_after("DELETE FROM outbox"), empty);
    }
}
