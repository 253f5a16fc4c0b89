//! The table of logs that need no reading while their fingerprints stay the same.

use rusqlite::Connection;

use super::rows::{all_rows, execute};
use crate::tail::{Fingerprint, PathKey};

pub fn read(database: &Connection) -> rusqlite::Result<Vec<(PathKey, Fingerprint)>> {
    all_rows(database, "SELECT place, stamp FROM finished_logs", [], |row| {
        Ok((PathKey(row.get::<_, i64>(0)? as u64), Fingerprint(row.get::<_, i64>(1)? as u64)))
    })
}

/// `None` is for a log that is gone.
pub fn write(database: &Connection, PathKey(key): PathKey, fingerprint: Option<Fingerprint>) -> rusqlite::Result<()> {
    match fingerprint {
        Some(Fingerprint(hash)) => {
            execute(database, "REPLACE INTO finished_logs VALUES (?, ?)", [key as i64, hash as i64])
        }
        None => execute(database, "DELETE FROM finished_logs WHERE place = ?", [key as i64]),
    }
}
