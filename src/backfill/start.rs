//! Where the state starts counting. A backfill's counters end there, so that the two add up to the whole history.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;

use crate::model::Millis;
use crate::storage::{self, State, StateReader};

pub struct StateStart {
    pub time: Millis,
    folder: PathBuf,
    /// The state has yet to be told of this time.
    is_unsaved: AtomicBool,
}

impl StateStart {
    /// The start of the state in this folder. If no `serve` has used the state yet, that is now.
    pub fn of(folder: &Path, now: Millis) -> Result<Self, storage::ErrorInFolder> {
        let read = || {
            let stored = StateReader::open(folder)?.map(|state| state.meta()).transpose()?.map(|meta| meta.count_from);
            let is_new = stored.is_none_or(|start| start <= now) && State::is_unused(folder)?;
            let time = stored.filter(|_| !is_new).unwrap_or(now);
            Ok(Self { time, folder: folder.to_owned(), is_unsaved: is_new.into() })
        };
        read().map_err(|error: storage::Error| error.in_folder(folder))
    }

    pub fn is_new(&self) -> bool {
        self.is_unsaved.load(Ordering::SeqCst)
    }

    /// Makes a new start the state's.
    pub fn save(&self) -> anyhow::Result<()> {
        if self.is_unsaved.swap(false, Ordering::SeqCst) {
            let saved = match State::postpone_start(&self.folder, self.time) {
                Err(storage::Error::InUse) => None,
                saved => Some(saved.map_err(|error| error.in_folder(&self.folder))?),
            };
            ensure!(saved == Some(self.time), "a serve has started on this state meanwhile. Run the backfill again");
        }
        Ok(())
    }
}
