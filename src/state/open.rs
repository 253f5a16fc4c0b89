//! Opens the state's database without ever harming one that cannot be used.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::error::Error;
use super::id::{self, create_folder};
use super::location::{self, DATABASE, Location};
use super::migrations::{FORMAT_VERSION, migrate};
use crate::model::Millis;

/// "DSHX"
const APPLICATION_ID: i32 = 0x4453_4858;

const LOCK: &str = "lock";
const JOURNAL: &str = "state.db-wal";

/// Opens a file that only its owner may read, and creates it if need be.
pub fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).read(true).open(path)
}

/// Creates the folder if need be, and locks it for as long as the returned file is open.
pub fn lock(folder: &Path) -> Result<File, Error> {
    create_folder(folder)?;
    let lock = private_file(&folder.join(LOCK))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Whether an exporter is using the folder. It creates nothing.
pub fn is_locked(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn database_path(folder: &Path) -> Result<PathBuf, Error> {
    let length = |name| folder.join(name).metadata().map_or(0, |file| file.len());
    if length(DATABASE) == 0 && length(JOURNAL) > 0 {
        // SQLite would take it for new, and delete the journal.
        return Err(Error::Damaged(format!("{DATABASE} is empty or missing, but has a journal")));
    }
    Ok(folder.join(DATABASE))
}

/// Opens the database of a locked folder, and brings it to the current format. A new one starts counting at `count_from`.
pub fn database(folder: &Path, count_from: Millis, now: Millis) -> Result<Connection, Error> {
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
    let version = format_version(&database)?;
    verify(&database)?;

    if version == 0 {
        // The number of a state that was lost says nothing about the new one.
        location::note_commit(folder, 0)?;
        // The file then shrinks as a backlog drains. It cannot be turned on later.
        database.execute_batch("PRAGMA auto_vacuum = FULL")?;
    }
    // A total is shown once it is committed, so not even a power cut may take a commit back. macOS needs `fullfsync`.
    database.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608",
    )?;
    if version < FORMAT_VERSION {
        let id = if version == 0 { id::reserved(folder)? } else { Default::default() };
        let born = Location::of(folder).born;
        migrate(&mut database, move |new| {
            new.execute("INSERT INTO meta VALUES (?, ?, 0, ?, ?)", (count_from, now, id.as_str(), born))?;
            new.pragma_update(None, "application_id", APPLICATION_ID)
        })?;
        // The format must be in the database itself, to be found even if the journal is lost.
        database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(database)
}

/// Fails if the database is damaged. It reads the whole file.
pub fn verify(database: &Connection) -> Result<(), Error> {
    match database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Ok(()),
        verdict => Err(Error::Damaged(verdict.replace('\n', " "))),
    }
}

/// Opens a state for reading, beside an exporter that may be using it. `None` if there is none.
pub fn read_only(folder: &Path) -> Result<Option<Connection>, Error> {
    let path = database_path(folder)?;
    if !path.try_exists()? {
        return Ok(None);
    }
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    Ok((format_version(&database)? > 0).then_some(database))
}

/// 0 for a database that holds no state yet.
pub fn format_version(database: &Connection) -> Result<i32, Error> {
    let number = |query| database.query_row(query, [], |row| row.get::<_, i32>(0));
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, version @ 1..=FORMAT_VERSION) => Ok(version),
        (APPLICATION_ID, found) if found > FORMAT_VERSION => Err(Error::Newer { found, supported: FORMAT_VERSION }),
        (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(0),
        _ => Err(Error::Damaged(format!("{DATABASE} is not a dsh-exporter state"))),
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
        let batch = "INSERT INTO outbox (destination, signal, queued, items, time, body)
                      VALUES ('otlp', 'traces', 0, 1, 0, zeroblob(1000000))";
        assert!(size_after(batch) > 1_000_000);
        assert_eq!(size_after("DELETE FROM outbox"), empty);
    }
}
