//! Where the harness keeps its logs: `~/.dsh/sessions/<project>/<id>/session[.vN].jsonl[.zstd]`.

use std::path::{Path, PathBuf};

const HOME_FOLDER: &str = ".dsh";

/// Where the sessions are, seen from the harness's home and from a user's.
pub const SESSION_FOLDERS: [&str; 2] = ["sessions", ".dsh/sessions"];

/// How many folders below `sessions` a session's own folder lies.
pub const SESSION_DEPTH: u8 = 2;

/// The harness's home for the current user.
pub fn default_home() -> Option<PathBuf> {
    let from_environment = std::env::var_os("DSH_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    from_environment.or_else(|| Some(std::env::home_dir()?.join(HOME_FOLDER)))
}

/// The home folder of the user who owns this log, if its path shows that.
pub fn owner_home(log: &Path) -> Option<&Path> {
    log.ancestors().find(|folder| folder.file_name() == Some(HOME_FOLDER.as_ref()))?.parent()
}

/// What a log's file name says. An upgrade leaves the old file in place, so the greatest in a folder is the session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogName {
    pub format: u64,
    compressed: bool,
}

impl LogName {
    /// `None` for a file that is no log.
    pub fn parse(name: &str) -> Option<Self> {
        let plain_name = name.strip_suffix(".zstd");
        let format = match plain_name.unwrap_or(name).strip_prefix("session")?.strip_suffix(".jsonl")? {
            "" => 0,
            version => version.strip_prefix(".v")?.parse().ok()?,
        };
        Some(Self { format, compressed: plain_name.is_some() })
    }
}

/// The name of a log's folder. It is the session's id, unless that has characters that the harness escapes.
pub fn likely_id(log: &Path) -> Option<&str> {
    log.parent()?.file_name()?.to_str()
}
