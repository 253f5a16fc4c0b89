//! Puts batches on disk the way the harness does, and adds up what they hold.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::ops::AddAssign;
use std::path::{Path, PathBuf};

use zstd::bulk::Compressor;

use super::log::Log;

/// Totals of what is on disk. Events that a fork inherited count once, for the parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// Logs, including those of subagents and forks.
    pub sessions: u64,
    /// Completed requests.
    pub requests: u64,
    /// Uncached prompt tokens. The four token totals cover replies and failed attempts, not summaries.
    pub input: u64,
    /// Prompt tokens read from the provider's cache.
    pub cache_read: u64,
    /// Prompt tokens written to the provider's cache.
    pub cache_write: u64,
    /// Generated tokens.
    pub output: u64,
    /// Completed compactions.
    pub compactions: u64,
    /// Pruned tool results.
    pub prunes: u64,
    /// Changes of model inside a session.
    pub model_switches: u64,
    /// Tool calls.
    pub tool_calls: u64,
}

impl AddAssign for Written {
    fn add_assign(&mut self, other: Written) {
        self.sessions += other.sessions;
        self.requests += other.requests;
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.output += other.output;
        self.compactions += other.compactions;
        self.prunes += other.prunes;
        self.model_switches += other.model_switches;
        self.tool_calls += other.tool_calls;
    }
}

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

/// Makes a private file that appears whole.
fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    let (mut folders, mut file) = (DirBuilder::new(), OpenOptions::new());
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
