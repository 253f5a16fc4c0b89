//! A store: a folder that holds logs, or a glob of such folders.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use glob::{MatchOptions, Pattern};

use super::error::{LogError, ReadError};
use super::log_file::LogFile;
use crate::agent::dsh::layout::{LogName, SESSION_DEPTH, SESSION_FOLDERS};
use crate::model::printable;

/// What a path turned out to be.
pub enum Entry {
    /// A session's folder, or a log that was named directly.
    Session(LogFile),
    /// A folder without a log, and the folders in it.
    Folder(Vec<OsString>),
}

pub fn inspect(path: &Path) -> Result<Entry, LogError> {
    let with_path = |error: io::Error| ReadError::from(error).at(path);
    let entries = match fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
            return LogFile::at(path.to_owned()).map(Entry::Session);
        }
        entries => entries.map_err(with_path)?,
    };
    let mut newest_log = None;
    let mut folders = Vec::new();
    for entry in entries {
        let entry = entry.map_err(with_path)?;
        let name = entry.file_name();
        if let Some(log_name) = name.to_str().and_then(LogName::parse) {
            newest_log = newest_log.max(Some((log_name, name)));
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir()) {
            folders.push(name);
        }
    }
    match newest_log {
        Some((_, name)) => LogFile::at(path.join(name)).map(Entry::Session),
        None => Ok(Entry::Folder(folders)),
    }
}

/// Every log in these stores, once and in order of path, and what kept any from being found.
pub fn logs_in(stores: &[Store]) -> (Vec<LogFile>, Vec<LogError>) {
    let mut logs = Vec::new();
    let mut errors = Vec::new();
    for found in stores.iter().flat_map(Store::logs) {
        match found {
            Ok(log) => logs.push(log),
            Err(error) => errors.push(error),
        }
    }
    logs.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    logs.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
    (logs, errors)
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

impl fmt::Display for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&printable(&self.0.to_string_lossy()))
    }
}

impl Store {
    pub fn new(path: &Path) -> io::Result<Self> {
        // A quoted glob, a variable or a config file has had no shell to expand `~`.
        let home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        std::path::absolute(home.as_deref().unwrap_or(path)).map(|path| Self(path.components().collect()))
    }

    /// The path or glob, made absolute.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether this path lies in the store.
    pub fn contains(&self, path: &Path) -> bool {
        starts_with_match(path, &self.0)
    }

    /// The paths to look for sessions under, as of now. A folder that hides possible matches is an error.
    pub fn roots(&self) -> Vec<Result<PathBuf, LogError>> {
        let mut roots = Vec::new();
        expand(PathBuf::new(), &self.0, &mut roots);
        for root in roots.iter_mut().flatten() {
            let below = SESSION_FOLDERS.into_iter().find(|below| root.join(below).is_dir());
            root.extend(below);
        }
        roots
    }

    /// Every log in the store, and every place that could not be looked at.
    pub fn logs(&self) -> Vec<Result<LogFile, LogError>> {
        fn walk(path: &Path, depth: u8, found: &mut Vec<Result<LogFile, LogError>>) {
            match inspect(path) {
                Ok(Entry::Session(log)) => found.push(Ok(log)),
                Ok(Entry::Folder(names)) if depth < SESSION_DEPTH => {
                    names.into_iter().for_each(|name| walk(&path.join(name), depth + 1, found));
                }
                Err(error) if !error.error.is_not_found() => found.push(Err(error)),
                _ => {}
            }
        }
        let mut found = Vec::new();
        let roots = self.roots();
        if roots.is_empty() {
            found.push(Err(ReadError::NoStore.at(&self.0)));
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

/// Whether a path starts with a match of the glob. As in [`expand`], each part of the glob also matches its own text.
fn starts_with_match(path: &Path, glob: &Path) -> bool {
    let (mut names, mut parts) = (path.iter(), glob.iter());
    let Some(part) = parts.next() else { return true };
    let name = names.next();
    if part == "**" {
        return starts_with_match(path, parts.as_path()) || name.is_some() && starts_with_match(names.as_path(), glob);
    }
    let matches = |name: &OsStr| {
        name == part
            || Pattern::new(&part.to_string_lossy())
                .is_ok_and(|pattern| pattern.matches_with(&name.to_string_lossy(), GLOB))
    };
    name.is_some_and(matches) && starts_with_match(names.as_path(), parts.as_path())
}

/// Expands a glob. The glob crate takes a folder that it may not enter for one without matches, which would look like a quiet host.
fn expand(base: PathBuf, rest: &Path, found: &mut Vec<Result<PathBuf, LogError>>) {
    let mut components = rest.components();
    let Some(next) = components.next() else { return found.push(Ok(base)) };
    let literal = base.join(next);
    let rest = components.as_path();
    let failure = match fs::metadata(&literal) {
        Ok(_) => return expand(literal, rest, found),
        Err(error) => ReadError::from(error),
    };
    let text = next.as_os_str().to_string_lossy();
    let pattern = Pattern::new(&text).ok().filter(|_| text.contains(['*', '?', '[']));
    match pattern.map(|pattern| (fs::read_dir(&base).map_err(ReadError::from), pattern)) {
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
        Some((Err(error), _)) if !error.is_not_found() => found.push(Err(error.at(base))),
        None if !failure.is_not_found() => found.push(Err(failure.at(literal))),
        _ => {}
    }
}
