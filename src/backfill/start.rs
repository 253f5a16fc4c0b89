//! Where `serve` starts counting. A backfill's counters end there, so that the two add up to the whole history.

use std::path::{Path, PathBuf};

use anyhow::ensure;

use crate::model::{Millis, Name, SessionKey};
use crate::state::{self, State, StateReader};
use crate::tail::LogFile;

pub struct StateStart {
    /// Where the state starts counting the stores that it began with.
    time: Millis,
    /// The earliest time from which `serve` could count a store that it has not met.
    last_look: Millis,
    /// `None` if no `serve` has used the state, whose start is then to be moved up to `time`.
    state: Option<StateReader>,
    folder: PathBuf,
}

impl StateStart {
    /// The start of the state in this folder. If no `serve` has used the state yet, that is now.
    pub fn of(folder: &Path, now: Millis) -> Result<Self, state::ErrorInFolder> {
        let read = || {
            let unused = Self { time: now, last_look: now, state: None, folder: folder.to_owned() };
            let Some(state) = StateReader::open(folder)? else { return Ok(unused) };
            let time = state.meta()?.count_from;
            if time <= now && State::is_unused(folder)? {
                return Ok(unused);
            }
            Ok(Self { time, last_look: state.last_look()?.unwrap_or(time), state: Some(state), ..unused })
        };
        read().map_err(|error: state::Error| error.in_folder(folder))
    }

    pub fn is_new(&self) -> bool {
        self.state.is_none()
    }

    /// The latest time from which any session is counted.
    pub fn latest(&self) -> Millis {
        self.time.max(self.last_look)
    }

    /// From when `serve` counts the session in these logs, and whether the state began with its store.
    pub fn of_session(&self, key: &SessionKey, logs: &[LogFile]) -> Result<(Millis, bool), state::ErrorInFolder> {
        let Some(state) = &self.state else { return Ok((self.time, true)) };
        let times: Result<Vec<_>, _> = logs.iter().map(|log| state.counted_from(key, &log.path)).collect();
        let earliest = times.map_err(|error| error.in_folder(&self.folder))?.into_iter().flatten().min();
        Ok(earliest.map_or((self.last_look, false), |time| (time, time <= self.time)))
    }

    /// See [`StateReader::session_label`].
    pub fn session_label(&self, key: &SessionKey) -> Result<Option<Name>, state::ErrorInFolder> {
        let Some(state) = &self.state else { return Ok(None) };
        state.session_label(key).map_err(|error| error.in_folder(&self.folder))
    }

    /// Makes a new start the state's.
    pub fn save(&self) -> anyhow::Result<()> {
        if self.is_new() {
            let saved = match State::postpone_start(&self.folder, self.time) {
                Err(state::Error::InUse) => None,
                saved => Some(saved.map_err(|error| error.in_folder(&self.folder))?),
            };
            ensure!(saved == Some(self.time), "a serve has started on this state meanwhile. Run the backfill again");
        }
        Ok(())
    }
}
