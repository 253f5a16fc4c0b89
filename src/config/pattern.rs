//! Glob patterns in the configuration.

use serde::Deserialize;

/// A glob in which `*` matches anything, `/` included, and letter case does not matter.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(glob::Pattern);

impl TryFrom<String> for Pattern {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let home = std::env::home_dir().map(|home| glob::Pattern::escape(&home.to_string_lossy()));
        let expanded = text.strip_prefix("~/").zip(home).map(|(rest, home)| format!("{home}/{rest}"));
        glob::Pattern::new(expanded.as_deref().unwrap_or(&text).replace('\\', "/").trim_end_matches('/')).map(Self)
    }
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches_with(text, glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() })
    }
}
