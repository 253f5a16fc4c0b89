//! What the surroundings of a database say about it. A database that disagrees was restored or copied.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const DATABASE: &str = "state.db";

/// The file that holds the number of the latest commit.
pub const COMMITS: &str = "commits";

#[derive(Debug, Clone, Copy)]
pub struct Location {
    /// When the database's file was made, in nanoseconds. 0 on a file system that does not say.
    pub born: i64,
    /// A hash of the host's name and the folder's path.
    pub hash: i64,
    /// The database has had at least this many commits.
    pub commits: i64,
}

impl Location {
    pub fn of(folder: &Path) -> Self {
        let born = folder.join(DATABASE).metadata().and_then(|file| file.created()).ok();
        let born = born.and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        let path = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let host = xxh3_64(gethostname::gethostname().as_encoded_bytes());
        let commits = std::fs::read_to_string(folder.join(COMMITS)).ok();
        Self {
            born: born.map_or(0, |since| since.as_nanos() as i64),
            hash: xxh3_64_with_seed(path.as_os_str().as_encoded_bytes(), host) as i64,
            commits: commits.and_then(|text| text.trim().parse().ok()).unwrap_or(0),
        }
    }
}

/// Writes the number of a commit that is on disk. The file needs no flush, since a number that lags raises no alarm.
pub fn note_commit(folder: &Path, number: i64) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.create(true).write(true).truncate(false).open(folder.join(COMMITS))?;
    file.write_all(format!("{number:020}\n").as_bytes())
}
