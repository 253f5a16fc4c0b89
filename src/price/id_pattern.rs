//! How a `[[price]]` table names providers and models.

use glob::{MatchOptions, Pattern};
use serde::Deserialize;

/// An exact id, or a pattern in which `*` matches any text and letter case does not matter.
///
/// No other character is special, because ids such as `claude-opus-4-6[1m]` exist.
#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "String")]
pub(super) struct IdPattern {
    text: String,
    glob: Option<Pattern>,
}

impl IdPattern {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_exact(&self) -> bool {
        self.glob.is_none()
    }

    pub fn matches(&self, id: &str) -> bool {
        match &self.glob {
            Some(glob) => glob.matches_with(id, MatchOptions { case_sensitive: false, ..MatchOptions::new() }),
            None => self.text == id,
        }
    }
}

impl TryFrom<String> for IdPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "expected an id, or a pattern such as \"gpt-*\"";
        if text.is_empty() || text.contains("**") {
            return Err(EXPECTED);
        }
        let literals: Vec<String> = text.split('*').map(Pattern::escape).collect();
        let glob = (literals.len() > 1).then(|| Pattern::new(&literals.join("*")));
        Ok(Self { glob: glob.transpose().map_err(|_| EXPECTED)?, text })
    }
}
