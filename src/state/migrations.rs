//! The state's format. Each version is the one before, plus one file of SQL.

use rusqlite::{Connection, Transaction};
use rusqlite_migration::{M, Migrations};

use super::error::Error;

/// Add a file for any change to the tables or to what their values mean. Never edit one that was released.
const STEPS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
];

pub const FORMAT_VERSION: i32 = STEPS.len() as i32;

/// Brings a database to the current format, in one transaction. `initialise` fills a new one at version 1.
pub fn migrate(
    database: &mut Connection,
    initialise: impl Fn(&Transaction) -> rusqlite::Result<()> + Clone + Send + Sync + 'static,
) -> Result<(), Error> {
    let first = M::up_with_hook(STEPS[0], move |transaction: &Transaction| Ok(initialise(transaction)?));
    let steps = [first].into_iter().chain(STEPS[1..].iter().map(|step| M::up(step)));
    Migrations::new(steps.collect()).to_latest(database).map_err(|error| match error {
        rusqlite_migration::Error::RusqliteError { err, .. } => err.into(),
        other => Error::Damaged(other.to_string()),
    })
}
