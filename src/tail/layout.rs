//! Where the harness keeps its logs: `sessions/<project>/<id>/session[.vN].jsonl[.zstd]`.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;

use glob::{MatchOptions, Pattern};

use super::{LogError, Problem};
use crate::model::Millis;

/// How many folders below a root a session's own folder lies, at most.
pub const SESSION_DEPTH: u8 = 2;

/// The file that holds a session, as it was when it was found.
#[derive(Debug, Clone, PartialEq)]
pub struct LogFile {
    pub path: PathBuf,
    /// The format that its name gives.
    pub version: u64,
    pub compressed: bool,
    pub size: u64,
    pub modified: SystemTime,
}

impl LogFile {
    fn new(path: PathBuf, metadata: &Metadata) -> io::Result<Self> {
        let version = path.file_name().and_then(|name| generation(name.to_str()?)).map_or(0, |(version, _)| version);
        let compressed = path.extension().is_some_and(|extension| extension == "zstd" || extension == "zst");
        Ok(Self { path, version, compressed, size: metadata.len(), modified: metadata.modified()? })
    }

    pub fn modified_ms(&self) -> Millis {
        jiff::Timestamp::try_from(self.modified).map_or(0, jiff::Timestamp::as_millisecond)
    }
}

/// The version in a log's name and whether it is compressed. Of a folder's logs, the greatest is the session.
fn generation(name: &str) -> Option<(u64, bool)> {
    let (name, compressed) = name.strip_suffix(".zstd").map_or((name, false), |name| (name, true));
    match name.strip_prefix("session")?.strip_suffix(".jsonl")? {
        "" => Some((0, compressed)),
        version => Some((version.strip_prefix(".v")?.parse().ok()?, compressed)),
    }
}

/// What a path turned out to be.
pub enum Place {
    /// A session's folder, or a log that was named directly.
    Session(LogFile),
    /// A folder without a log, and the folders in it.
    Folder(Vec<OsString>),
}

pub fn look(path: &Path) -> Result<Place, LogError> {
    let at = |path: &Path| {
        let path = path.to_owned();
        |error: io::Error| Problem::from(error).at(path)
    };
    let entries = match fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => return log_at(path.to_owned()),
        Err(error) => return Err(at(path)(error)),
        Ok(entries) => entries,
    };
    let (mut best, mut folders) = (None, Vec::new());
    for entry in entries {
        let entry = entry.map_err(|error| at(path)(error))?;
        let name = entry.file_name();
        if let Some(generation) = name.to_str().and_then(generation) {
            best = best.max(Some((generation, name)));
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir()) {
            folders.push(name);
        }
    }
    best.map_or(Ok(Place::Folder(folders)), |(_, name)| log_at(path.join(name)))
}

fn log_at(path: PathBuf) -> Result<Place, LogError> {
    let log = fs::metadata(&path).and_then(|metadata| match metadata.is_file() {
        true => LogFile::new(path.clone(), &metadata),
        // Opening a pipe would wait for ever.
        false => Err(io::Error::other("not a regular file")),
    });
    log.map(Place::Session).map_err(|error| Problem::from(error).at(path))
}

/// A dsh home, any folder in it down to a session's, one log, or a glob of those.
#[derive(Debug, Clone, PartialEq)]
pub struct Store(PathBuf);

/// As in a shell, `*` stays within a folder. Unlike there, it matches `.dsh`.
const GLOB: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

impl FromStr for Store {
    type Err = io::Error;

    fn from_str(path: &str) -> io::Result<Self> {
        Self::new(Path::new(path))
    }
}

impl Store {
    pub fn new(path: &Path) -> io::Result<Self> {
        // A quoted glob, a variable or a config file has had no shell to expand `~`.
        let home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        std::path::absolute(home.as_deref().unwrap_or(path)).map(|path| Self(path.components().collect()))
    }

    /// Whether this path lies in the store.
    pub fn contains(&self, path: &Path) -> bool {
        let pattern = Pattern::new(&self.0.to_string_lossy());
        path.starts_with(&self.0)
            || pattern.is_ok_and(|pattern| path.ancestors().any(|folder| pattern.matches_path_with(folder, GLOB)))
    }

    /// The paths to look for sessions under, as of now. A folder that hides possible matches is an error.
    pub fn roots(&self) -> Vec<Result<PathBuf, LogError>> {
        let mut roots = Vec::new();
        expand(PathBuf::new(), &self.0, &mut roots);
        for root in roots.iter_mut().flatten() {
            let below = ["sessions", ".dsh/sessions"].into_iter().find(|below| root.join(below).is_dir());
            root.extend(below);
        }
        roots
    }

    /// Every log in the store, and every place that could not be looked at.
    pub fn logs(&self) -> Vec<Result<LogFile, LogError>> {
        fn walk(path: &Path, depth: u8, found: &mut Vec<Result<LogFile, LogError>>) {
            match look(path) {
                Ok(Place::Session(log)) => found.push(Ok(log)),
                Ok(Place::Folder(names)) if depth < SESSION_DEPTH => {
                    names.into_iter().for_each(|name| walk(&path.join(name), depth + 1, found));
                }
                Err(error) if !error.problem.is_absence() => found.push(Err(error)),
                _ => {}
            }
        }
        let (mut found, roots) = (Vec::new(), self.roots());
        if roots.is_empty() {
            found.push(Err(Problem::NoStore.at(&self.0)));
        }
        for root in roots {
            match root {
                Ok(root) => walk(&root, 0, &mut found),
                Err(error) => found.push(Err(error)),
            }
        }
        found
    }
}

/// The glob crate takes a folder that it may not enter for one without matches, which would look like a quiet host.
fn expand(base: PathBuf, rest: &Path, found: &mut Vec<Result<PathBuf, LogError>>) {
    let mut components = rest.components();
    let Some(next) = components.next() else { return found.push(Ok(base)) };
    let (literal, rest) = (base.join(next), components.as_path());
    let failure = match fs::metadata(&literal) {
        Ok(_) => return expand(literal, rest, found),
        Err(error) => Problem::from(error),
    };
    let text = next.as_os_str().to_string_lossy();
    let pattern = Pattern::new(&text).ok().filter(|_| text.contains(['*', '?', '[']));
    match pattern.map(|pattern| (fs::read_dir(&base).map_err(Problem::from), pattern)) {
        Some((Ok(entries), pattern)) => {
            let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
            names.retain(|name| pattern.matches_with(&name.to_string_lossy(), GLOB));
            names.sort();
            if text == "**" {
                expand(base.clone(), rest, found);
                let folders =
                    names.iter().map(|name| base.join(name)).filter(|path| path.is_dir() && !path.is_symlink());
                folders.for_each(|folder| expand(folder, &Path::new("**").join(rest), found));
            } else {
                names.iter().for_each(|name| expand(base.join(name), rest, found));
            }
        }
        Some((Err(problem), _)) if !problem.is_absence() => found.push(Err(problem.at(base))),
        None if !failure.is_absence() => found.push(Err(failure.at(literal))),
        _ => {}
    }
}
