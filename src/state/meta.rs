//! What a state says about itself.

use compact_str::format_compact;
use rusqlite::{Connection, Row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::location::Location;
use super::rows::{execute, name};
use crate::model::{Millis, Name};

#[derive(Debug, Clone, PartialEq)]
pub struct Meta {
    pub id: Name,
    pub count_from: Millis,
    pub created: Millis,
    /// Whether any process, this one or an earlier one, has read the stores to their end.
    pub has_ever_caught_up: bool,
    /// The database was restored or copied, and has had no commit since. Servers may know higher totals than it does.
    pub is_restored: bool,
    /// When the state last noticed that it was restored or copied.
    pub generation: Option<Millis>,
    /// Whether all series are to start at their totals once the stores have been read.
    pub reads_past: bool,
    /// When a scraper last came, to within a few minutes.
    pub last_scrape: Option<Millis>,
}

impl Meta {
    /// It also reads a state of an older format, which lacks some columns.
    pub(super) fn read(database: &Connection, location: Location) -> rusqlite::Result<Self> {
        let read = |row: &Row| {
            let number = |column| match row.get::<_, Option<i64>>(column) {
                Err(rusqlite::Error::InvalidColumnName(_)) => Ok(None),
                found => found,
            };
            let is_new_file = number("born")? != Some(location.born);
            let is_copy = is_new_file && number("location")?.is_some_and(|hash| hash != location.hash);
            let id = name(row, row.as_ref().column_index("id")?)?;
            Ok(Self {
                id: if is_copy { id_of_copy(&id, location) } else { id },
                count_from: row.get("count_from")?,
                created: row.get("created")?,
                has_ever_caught_up: row.get("caught_up")?,
                is_restored: is_new_file || number("commits")?.unwrap_or(0) < location.commits,
                generation: number("generation")?,
                reads_past: number("reads_past")? == Some(1),
                last_scrape: number("last_scrape")?,
            })
        };
        database.prepare_cached("SELECT * FROM meta")?.query_row([], read)
    }

    /// Writes it as that of the database in this location, and returns the number of the commit.
    pub(super) fn write(&self, database: &Connection, location: Location) -> rusqlite::Result<i64> {
        let Self { id, count_from, created, has_ever_caught_up, generation, reads_past, last_scrape, .. } = self;
        execute(
            database,
            "UPDATE meta SET id = ?, count_from = ?, created = ?, caught_up = ?, generation = ?, reads_past = ?,
             last_scrape = ?",
            (id.as_str(), count_from, created, has_ever_caught_up, generation, reads_past, last_scrape),
        )?;
        database
            .prepare_cached("UPDATE meta SET born = ?, location = ?, commits = max(commits, ?) + 1 RETURNING commits")?
            .query_row([location.born, location.hash, location.commits], |row| row.get(0))
    }
}

/// The original may go on pushing, so a copy needs an id of its own. Every command derives the same one.
fn id_of_copy(original: &str, location: Location) -> Name {
    format_compact!("{:016x}", xxh3_64_with_seed(original.as_bytes(), (location.hash ^ location.born) as u64))
}
