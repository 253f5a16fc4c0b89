//! The random id that tells one exporter from another.

use std::io::{ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Problem, open};
use crate::model::Name;

/// The id of the state in this folder, or else the id that a state made there will have.
pub fn id(folder: &Path) -> Result<Name, Problem> {
    // A state that cannot be read is for whoever opens it to recover or refuse.
    match open::read_only(folder) {
        Ok(Some(database)) => Ok(database.query_row("SELECT id FROM meta", [], |row| row.get::<_, String>(0))?.into()),
        _ => reserved(folder),
    }
}

/// It has a file of its own, since it is needed before there is a state.
pub fn reserved(folder: &Path) -> Result<Name, Problem> {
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
