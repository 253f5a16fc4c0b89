//! The table of tool calls that may have started a subagent.

use rusqlite::Connection;

use super::rows::{all_rows, execute, from_json, to_json};
use crate::model::{DAY, Millis, Name};
use crate::session::SubagentSpawn;

/// A spawn is written again whenever its session wakes. A subagent that outlasts that by this long gets its own traces.
const KEEP_FOR: Millis = 30 * DAY;

pub fn write(database: &Connection, spawn: &SubagentSpawn, now: Millis) -> rusqlite::Result<()> {
    execute(database, "DELETE FROM spawns WHERE written < ?", [now - KEEP_FOR])?;
    execute(database, "REPLACE INTO spawns VALUES (?, ?, ?)", (spawn.session.id.as_str(), to_json(spawn), now))
}

/// The spawns of the sessions with this id.
pub fn read(database: &Connection, parent: &Name) -> rusqlite::Result<Vec<SubagentSpawn>> {
    all_rows(database, "SELECT spawn FROM spawns WHERE parent = ?", [parent.as_str()], |row| from_json(row, 0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Agent, SessionKey};
    use crate::state::open;

    #[test]
    fn a_spawn_is_forgotten_a_month_after_it_was_last_written() {
        let folder = tempfile::tempdir().unwrap();
        let database = open::database(folder.path(), 0, 0).unwrap();
        for (parent, now) in [("old", 0), ("woken", 0), ("woken", 1), ("new", KEEP_FOR + 1)] {
            let session = SessionKey { agent: Agent::Dsh, id: parent.into(), created_at: 0 };
            let spawn =
                SubagentSpawn { session, origin: None, turn: 1, call: 1, children: Vec::new(), from: 0, until: 9 };
            write(&database, &spawn, now).unwrap();
        }
        assert_eq!(["old", "woken", "new"].map(|parent| read(&database, &parent.into()).unwrap().len()), [0, 1, 1]);
    }
}
