//! Decides from which time each root of a store is counted, so that the past of a new one never arrives as a burst.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::path::Path;

use foldhash::HashMap;

use crate::model::{MINUTE, Millis};
use crate::state::{Changes, Error, State, earliest_above};
use crate::tail::{PathKey, Store};

/// An idle exporter writes the time of its last look this often.
const SAVE_LOOK_EVERY: Millis = 5 * MINUTE;

/// The roots that a state has met.
pub struct Roots {
    count_from: HashMap<PathKey, Millis>,
    /// `None` until the state's first look at its stores.
    last_look: Option<Millis>,
    saved_look: Option<Millis>,
}

impl Roots {
    pub fn of(state: &State) -> Result<Self, Error> {
        let last_look = state.last_look()?;
        Ok(Self { count_from: state.roots()?.into_iter().collect(), last_look, saved_look: last_look })
    }

    /// `None` for a path under no known root.
    pub fn count_from(&self, path: &Path) -> Option<Millis> {
        let Ok(time) = earliest_above(path, |root| Ok::<_, Infallible>(self.count_from.get(&root).copied()));
        time
    }

    /// Takes the roots that a look at the stores found. The look began at `time`, and the state counts from `start`.
    ///
    /// The stores of the first look count from `start`, even if they appear later. Any other root counts from the last
    /// look that lacked it.
    pub fn note_look<'a>(
        &mut self,
        stores: &'a [Store],
        found: impl Iterator<Item = &'a Path>,
        time: Millis,
        start: Millis,
        changes: &mut Changes,
    ) {
        let named = if self.last_look.is_none() { stores } else { &[] };
        let count_from = self.last_look.map_or(start, |look| look.max(start));
        for root in named.iter().map(Store::path).chain(found) {
            let key = PathKey::of(root);
            if !self.count_from.contains_key(&key) {
                let count_from = self.count_from(root).unwrap_or(count_from);
                self.count_from.insert(key, count_from);
                changes.roots.push((key, count_from));
            }
        }
        self.last_look = Some(time);
        if self.saved_look.is_none_or(|saved| (time - saved).abs() >= SAVE_LOOK_EVERY) {
            self.save_look(changes);
        }
    }

    pub fn last_look(&self) -> Option<Millis> {
        self.last_look
    }

    /// Takes back the looks at these times, which a wrong clock gave. The first of them is now.
    pub fn revoke(&mut self, times: &RangeInclusive<Millis>) {
        self.count_from.values_mut().filter(|time| times.contains(time)).for_each(|time| *time = *times.start());
        self.last_look = self.last_look.and(Some(*times.start()));
    }

    /// Has the time of the last look written with these changes.
    pub fn save_look(&mut self, changes: &mut Changes) {
        self.saved_look = self.last_look;
        changes.last_look = self.last_look;
    }
}
