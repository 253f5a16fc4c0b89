//! Puts batches on disk the way the harness does, and adds up what they hold.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use zstd::bulk::Compressor;

use super::log::Log;
use super::written::Written;

/// A `sessions` folder being written.
pub struct Store {
    root: PathBuf,
    compressor: Compressor<'static>,
    pub written: Written,
}

impl Store {
    pub fn new(root: &Path) -> Store {
        Store { root: root.to_owned(), compressor: Compressor::default(), written: Written::default() }
    }

    /// Writes the batches of `log` that are due by `time`, one frame each.
    pub fn write(&mut self, log: &mut Log, time: i64) -> io::Result<()> {
        let due = log.batches.iter().take_while(|batch| batch.time <= time).count();
        if due == 0 {
            return Ok(());
        }
        self.compressor.set_compression_level(1)?;
        self.compressor.include_checksum(true)?;
        let mut frames = Vec::new();
        for lines in log.header.iter().chain(log.batches.range(..due).map(|batch| &batch.lines)) {
            frames.append(&mut self.compressor.compress(lines.as_bytes())?);
        }
        let path = self.root.join(&log.folder).join("session.v4.jsonl.zstd");
        match log.header {
            Some(_) => create(&path, &frames),
            None => OpenOptions::new().append(true).open(&path).and_then(|mut file| file.write_all(&frames)),
        }
        .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))?;
        self.written.sessions += u64::from(log.header.take().is_some());
        log.batches.drain(..due).for_each(|batch| self.written += batch.counts);
        Ok(())
    }
}

/// Creates a file atomically, readable only by its owner.
fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        file.mode(0o600);
    }
    folders.recursive(true).create(path.parent().unwrap_or(path))?;
    let temporary = path.with_extension("tmp");
    file.write(true).create(true).truncate(true).open(&temporary)?.write_all(content)?;
    std::fs::rename(temporary, path)
}
