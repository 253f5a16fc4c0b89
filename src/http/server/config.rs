//! The configuration file as written, in the format of the Prometheus exporter toolkit.
//!
//! Nothing here derives `Debug`, because the file holds secrets.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::{Error as YamlError, MessageFormatter, Spanned, UserMessageFormatter};

use super::Error;

/// The whole file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub tls_server_config: Option<TlsConfig>,
    pub http_server_config: Option<HttpConfig>,
    pub basic_auth_users: Option<BTreeMap<String, Spanned<String>>>,
    pub rate_limit: Option<RateLimit>,
}

/// The `tls_server_config` section.
#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    pub cert: Option<Spanned<String>>,
    pub cert_file: Option<Spanned<String>>,
    pub key: Option<Spanned<String>>,
    pub key_file: Option<Spanned<String>>,
    pub client_ca: Option<Spanned<String>>,
    pub client_ca_file: Option<Spanned<String>>,
    pub client_auth_type: Option<Spanned<String>>,
    pub client_allowed_sans: Option<Spanned<Vec<String>>>,
    pub min_version: Option<Spanned<TlsVersion>>,
    pub max_version: Option<Spanned<TlsVersion>>,
    pub cipher_suites: Option<Spanned<Vec<String>>>,
    pub curve_preferences: Option<Spanned<Vec<String>>>,
    pub prefer_server_cipher_suites: Option<bool>,
}

/// A value of `min_version` or `max_version`.
#[derive(Clone, Copy, Deserialize, PartialEq, PartialOrd)]
#[serde(rename_all = "UPPERCASE")]
pub enum TlsVersion {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

/// The `http_server_config` section.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    pub headers: Option<BTreeMap<String, Spanned<String>>>,
    /// Has no effect: clients fall back to HTTP/1.1 by themselves.
    #[serde(rename = "http2")]
    _http2: Option<bool>,
}

/// The `rate_limit` section, read only to refuse it when it is switched on.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub interval: Option<Spanned<String>>,
    #[serde(rename = "burst")]
    _burst: Option<IgnoredAny>,
}

impl Config {
    /// Parses the file. One that is empty, or all comments, configures nothing.
    pub fn parse(yaml: &[u8]) -> Result<Config, Problem> {
        serde_saphyr::from_slice::<Option<Config>>(yaml).map(Option::unwrap_or_default).map_err(|error| Problem {
            line: error.location().map(|location| location.line()),
            message: describe_without_secrets(error.without_snippet()),
        })
    }
}

/// The parser quotes what it stumbled on, which may be a misplaced password, hash or key.
fn describe_without_secrets(error: &YamlError) -> String {
    let looks_like_key =
        |text: &str| text.len() < 40 && text.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
    match error {
        YamlError::SerdeUnknownField { field, expected, .. } => {
            let name = if looks_like_key(field) { format!(" `{field}`") } else { String::new() };
            format!("unknown key{name}; use one of {}", expected.join(", "))
        }
        YamlError::SerdeUnknownVariant { expected, .. } => format!("unknown value; use one of {}", expected.join(", ")),
        YamlError::SerdeInvalidType { expected, .. } | YamlError::SerdeInvalidValue { expected, .. } => {
            format!("wrong kind of value; write {expected}")
        }
        _ => format!("{}; correct the YAML", UserMessageFormatter.format_message(error)),
    }
}

/// What is wrong with the configuration, and how to fix it.
pub struct Problem {
    line: Option<u64>,
    message: String,
}

impl Problem {
    /// A problem with the file as a whole.
    pub fn new(message: impl Into<String>) -> Problem {
        Problem { line: None, message: message.into() }
    }

    /// A problem with one value.
    pub fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> Problem {
        Problem { line: Some(value.referenced.line()), message: message.into() }
    }

    /// Names the file that has the problem.
    pub fn in_file(self, path: &Path) -> Error {
        Error::Config { path: path.to_owned(), line: self.line, problem: self.message }
    }
}
