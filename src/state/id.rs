//! The random id that tells one exporter from another.

use std::io::{ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Problem, open};
use crate::event::Name;

/// The id of the state in this folder. It is a file of its own, since a backfill may need it before there is a state.
pub fn id(folder: &Path) -> Result<Name, Problem> {
    let path = folder.join("id");
    if !path.try_exists()? {
        open::create_folder(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        writeln!(draft, "{:016x}", fastrand::u64(..))?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(&path) {
            Err(refusal) if refusal.error.kind() != ErrorKind::AlreadyExists => return Err(refusal.error.into()),
            _ => {}
        }
    }
    match std::fs::read_to_string(path)?.trim() {
        "" => Err(Problem::Damaged("the file `id` is empty".into())),
        id => Ok(id.into()),
    }
}
