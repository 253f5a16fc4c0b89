//! The token file: one token a line, each with an optional name for its deployment before it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::rate_limiter::RateLimiter;
use crate::model::Name;

/// Shorter tokens can be guessed.
const MIN_TOKEN_CHARS: usize = 16;

const SYNTAX: [char; 6] = ['"', '\'', '=', ':', ',', ';'];

/// A token file that cannot be used. The message holds no token.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the token file {}: {problem}", .path.display())]
pub struct Error {
    path: PathBuf,
    problem: String,
}

/// One line of the file, and how fast its senders have been sending.
pub(super) struct Token {
    pub name: Option<Name>,
    secret: String,
    pub rate_limiter: Mutex<RateLimiter>,
}

/// The tokens that senders may present.
pub struct Tokens(Vec<Arc<Token>>);

impl Tokens {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
        text.and_then(|text| Self::parse(&text)).map_err(|problem| Error { path: path.to_owned(), problem })
    }

    /// The error names the line and the cause.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut tokens: Vec<Arc<Token>> = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let (name, token): (Option<Name>, _) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => continue,
                [first, ..] if first.starts_with('#') => continue,
                [token] => (None, token),
                [name, token] => (Some(name.into()), token),
                _ => return Err(format!("line {number}: expected a token, or a name and a token")),
            };
            // Base64 ends in `=`. Anywhere else, these signs are the syntax of another kind of file.
            if name.as_deref().unwrap_or_default().contains(SYNTAX) || token.trim_end_matches('=').contains(SYNTAX) {
                return Err(format!(
                    "line {number}: write `name token` with a space, and without quotes, `=`, `:`, `,` or `;`"
                ));
            }
            if token.len() < MIN_TOKEN_CHARS || !token.is_ascii() {
                let advice = "`openssl rand -hex 32` makes one";
                return Err(format!("line {number}: a token has {MIN_TOKEN_CHARS} or more ASCII characters; {advice}"));
            }
            if tokens.iter().any(|earlier| earlier.secret == token) {
                return Err(format!("line {number}: this token is there twice"));
            }
            let rate_limiter = Mutex::new(RateLimiter(Instant::now()));
            tokens.push(Arc::new(Token { name, secret: token.to_owned(), rate_limiter }));
        }
        if tokens.is_empty() { Err("it holds no token".into()) } else { Ok(Self(tokens)) }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn find(&self, presented: &[u8]) -> Option<Arc<Token>> {
        use subtle::ConstantTimeEq;
        self.0.iter().find(|token| token.secret.as_bytes().ct_eq(presented).into()).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::Tokens;

    #[test]
    fn a_file_as_editors_save_it_is_read() {
        let tokens = Tokens::parse("\u{feff}0123456789abcdef \r\n\r\n# runners\r\nci\tfedcba9876543210").unwrap();
        let name_of = |secret: &[u8]| tokens.find(secret).map(|token| token.name.clone());
        assert_eq!(name_of(b"0123456789abcdef"), Some(None));
        assert_eq!(name_of(b"fedcba9876543210"), Some(Some("ci".into())));
        assert_eq!(name_of(b"0123456789abcde"), None);
    }

    #[test]
    fn the_syntax_of_another_kind_of_file_is_not_taken_for_a_token() {
        for line in [r#"ci="T""#, "ci=T", r#"ci "T""#, "'T'", "ci: T", "ci:T", "ci,T", "export CI=T"] {
            let problem = Tokens::parse(&line.replace('T', "0123456789abcdef")).err().unwrap();
            assert!(problem.starts_with("line 1: write `name token`"), "{problem}");
        }
        assert!(Tokens::parse("ci 0123456789ab+/==").unwrap().find(b"0123456789ab+/==").is_some());
    }

    #[test]
    fn an_error_names_the_line_and_not_the_token() {
        let problem = Tokens::parse("\nci hunter2").err().unwrap();
        assert!(problem.starts_with("line 2: ") && !problem.contains("hunter2"), "{problem}");
    }
}
