//! Checks that the state can be used, and says from when it counts.

use std::path::Path;

use jiff::tz::TimeZone;

use crate::model::Millis;
use crate::report::{Finding, format};
use crate::state::{Error, Meta, StateReader};

pub fn findings(folder: &Path, is_running: bool, now: Millis) -> Vec<Finding> {
    let place = folder.display();
    match inspect(folder, is_running) {
        Ok(Some(meta)) => vec![Finding::ok(format!("The state in {place} can be used.")), start(meta.count_from, now)],
        Ok(None) => vec![Finding::note(format!("There is no state in {place} yet.")).advice(
            "`serve` creates one. Its counters leave out earlier events, unless you give --count-from or run `backfill`.",
        )],
        Err(error) => vec![Finding::problem(error.in_folder(folder))],
    }
}

fn inspect(folder: &Path, is_running: bool) -> Result<Option<Meta>, Error> {
    // A running exporter may have rights that this command lacks, and it reports a state that it cannot write.
    if !is_running && let Some(nearest) = std::path::absolute(folder)?.ancestors().find(|folder| folder.exists()) {
        tempfile::tempfile_in(nearest)?;
    }
    let Some(state) = StateReader::open(folder)? else { return Ok(None) };
    state.verify()?;
    state.meta().map(Some)
}

fn start(count_from: Millis, now: Millis) -> Finding {
    let time = format::time(count_from, &TimeZone::UTC, "%Y-%m-%d %H:%M UTC");
    if count_from <= 0 {
        Finding::ok("It counts the events of all time.")
    } else if count_from <= now {
        Finding::note(format!("It counts events since {time}."))
            .advice("`dsh-exporter backfill` sends the earlier ones.")
    } else {
        Finding::problem(format!("It counts nothing before {time}, which is in the future."))
            .advice("Check this host's clock. If that is right, move the state's folder away to start a new state.")
    }
}
