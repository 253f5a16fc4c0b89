//! The table of requests that scrapers have yet to get. A request enters with the totals that it adds to.

use rusqlite::Connection;

use super::rows::{all_rows, execute, from_json, session_key, to_json};
use crate::metrics::{PendingRequest, RequestChanges};
use crate::model::SessionKey;

pub fn write(database: &Connection, changes: &RequestChanges) -> rusqlite::Result<()> {
    for ((key, time), request) in changes {
        let (agent, id) = (key.agent.into_str(), key.id.as_str());
        match request {
            Some(PendingRequest { samples, slot }) => {
                let row = (agent, id, key.created_at, time, to_json(samples), slot.map(|slot| slot as i64));
                execute(database, "REPLACE INTO pending_requests VALUES (?, ?, ?, ?, ?, ?)", row)
            }
            None => {
                let delete = "DELETE FROM pending_requests WHERE agent = ? AND id = ? AND created_at = ? AND time = ?";
                execute(database, delete, (agent, id, key.created_at, time))
            }
        }?;
    }
    Ok(())
}

pub fn read(database: &Connection) -> rusqlite::Result<Vec<(SessionKey, PendingRequest)>> {
    all_rows(database, "SELECT agent, id, created_at, samples, slot FROM pending_requests", [], |row| {
        let slot = row.get::<_, Option<u8>>(4)?.map(usize::from);
        Ok((session_key(row)?, PendingRequest { samples: from_json(row, 3)?, slot }))
    })
}
