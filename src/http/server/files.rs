//! Detects changes to the configuration file and the files that it names.

use std::path::{Path, PathBuf};
use std::{fs, io};

use xxhash_rust::xxh3::xxh3_64;

/// The files that the settings were read from, each with a digest of its content.
///
/// Contents are compared because a modification time can miss a quick edit or a swapped symlink.
#[derive(Default)]
pub struct WatchedFiles(Vec<(PathBuf, u64)>);

impl WatchedFiles {
    /// Reads a file and remembers it.
    pub fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path).inspect(|bytes| self.0.push((path.to_owned(), xxh3_64(bytes))))
    }

    /// Whether any file now differs, or cannot be read.
    pub fn changed(&self) -> bool {
        self.0.iter().any(|(path, digest)| !fs::read(path).is_ok_and(|bytes| xxh3_64(&bytes) == *digest))
    }
}
