//! The files `backfills-*`, in which earlier versions noted the periods that each server had taken.
//!
//! Their series have no run label. The facts of those periods become runs too, which those servers are taken to hold.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::model::Millis;

/// A hash of a server's URL.
pub type ServerKey = i64;

/// A `job` and an `instance`.
pub type SenderName = (String, String);

pub struct ReleasedFile {
    pub path: PathBuf,
    pub sender: SenderName,
    periods: Vec<Range<Millis>>,
}

pub struct ReleasedFiles(pub BTreeMap<ServerKey, ReleasedFile>);

impl ReleasedFiles {
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let hash = path.file_name().and_then(|name| name.to_str()?.strip_prefix("backfills-"));
            let Some(key) = hash.and_then(|hash| u64::from_str_radix(hash, 16).ok()) else { continue };
            let unreadable = || format!("cannot read {}", path.display());
            let text = fs::read_to_string(&path).with_context(unreadable)?;
            let lines: Vec<(SenderName, (Millis, Millis))> =
                text.lines().map(serde_json::from_str).collect::<Result<_, _>>().with_context(unreadable)?;
            if let Some((sender, _)) = lines.first() {
                let periods = lines.iter().map(|(_, (since, until))| *since..*until).collect();
                files.insert(key as ServerKey, ReleasedFile { path, sender: sender.clone(), periods });
            }
        }
        Ok(Self(files))
    }

    /// All of time in stretches, each with its start and the servers that hold it.
    pub fn stretches(&self) -> Vec<(Millis, Vec<ServerKey>)> {
        let periods = self.0.values().flat_map(|file| &file.periods);
        let mut starts = Vec::from_iter(periods.flat_map(|period| [period.start, period.end]).chain([Millis::MIN]));
        starts.sort_unstable();
        let holders = |time| {
            let files = self.0.iter().filter(|(_, file)| file.periods.iter().any(|period| period.contains(&time)));
            Vec::from_iter(files.map(|(key, _)| *key))
        };
        let mut stretches = Vec::from_iter(starts.into_iter().map(|start| (start, holders(start))));
        stretches.dedup_by(|next, kept| next.1 == kept.1);
        stretches
    }
}
