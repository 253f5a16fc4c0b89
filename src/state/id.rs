//! The random id that tells one exporter from another.

use std::io::{ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::error::Error;
use crate::model::Name;

pub fn create_folder(folder: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// The id that a new state in this folder will have. It has a file of its own, since it is needed before there is a state.
pub fn reserved(folder: &Path) -> Result<Name, Error> {
    let path = folder.join("id");
    if !path.try_exists()? {
        create_folder(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        writeln!(draft, "{:016x}", fastrand::u64(..))?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error.into()),
            _ => {}
        }
    }
    match std::fs::read_to_string(path)?.trim() {
        "" => Err(Error::Damaged("the file `id` is empty".into())),
        id => Ok(id.into()),
    }
}
