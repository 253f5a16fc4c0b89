//! Why a state cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

/// What is wrong with a state, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another dsh-exporter is using it. Stop that one, or give this one its own --state-dir")]
    InUse,
    #[error(
        "it has format {found}, from a newer dsh-exporter (this one reads format {supported}). It was left as it is. \
         Run the newer version, or choose another --state-dir"
    )]
    Newer { found: i32, supported: i32 },
    #[error(
        "it is damaged ({0}). It was left as it is. Restore the folder from a backup, or move it away to start \
         counting anew"
    )]
    Damaged(String),
    #[error("{0}. Check the folder's owner and free space, or choose another --state-dir")]
    Io(#[from] io::Error),
    #[error("{0}. Check the folder's owner and free space")]
    Database(rusqlite::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
        // An error without a code is a row that does not hold what it should. `Unknown` is a missing table.
        match error.sqlite_error_code() {
            None | Some(DatabaseCorrupt | NotADatabase | Unknown) => Self::Damaged(error.to_string()),
            Some(_) => Self::Database(error),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the state in {}: {error}", .folder.display())]
pub struct ErrorInFolder {
    folder: PathBuf,
    error: Error,
}

impl Error {
    pub fn in_folder(self, folder: &Path) -> ErrorInFolder {
        ErrorInFolder { folder: folder.to_owned(), error: self }
    }
}
