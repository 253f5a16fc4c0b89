//! Generates a session's events and writes them as they become due.

use std::io;

use super::session::Session;
use super::store::Store;
use super::turn::run_step;

/// A session with more unwritten batches than this is written early, to bound its memory.
const MAX_BUFFERED_BATCHES: usize = 256;

/// Generates and writes every event up to `time`.
pub fn play_to(session: &mut Session, time: i64, store: &mut Store) -> io::Result<()> {
    while !session.ended && session.log.clock <= time {
        run_step(session);
        if session.log.batches.len() > MAX_BUFFERED_BATCHES {
            // The batch at the session's current time may still grow, so it is held back.
            write_due(session, time.min(session.log.clock - 1), store)?;
        }
    }
    write_due(session, time, store)
}

fn write_due(session: &mut Session, time: i64, store: &mut Store) -> io::Result<()> {
    store.write(&mut session.log, time)?;
    session.child_logs.iter_mut().try_for_each(|log| store.write(log, time))?;
    session.child_logs.retain(|log| !log.batches.is_empty());
    Ok(())
}
