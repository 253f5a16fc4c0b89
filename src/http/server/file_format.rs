//! The web configuration file as written, in the format of the Prometheus exporter toolkit. `settings.rs` checks it.
//!
//! Nothing here derives `Debug`, because the file holds secrets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::{Error as YamlError, MessageFormatter, Spanned, UserMessageFormatter};

use super::error::ConfigError;

/// The whole file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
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
    /// This has no effect. Clients fall back to HTTP/1.1 by themselves.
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

impl ConfigFile {
    /// Parses the file. A file that is empty or has only comments configures nothing.
    pub fn parse(yaml: &[u8]) -> Result<ConfigFile, ConfigError> {
        serde_saphyr::from_slice::<Option<ConfigFile>>(yaml).map(Option::unwrap_or_default).map_err(|error| {
            ConfigError {
                line: error.location().map(|location| location.line()),
                message: describe_without_secrets(error.without_snippet()),
            }
        })
    }
}

/// The parser quotes the text that it cannot parse, which may be a misplaced password, hash or key.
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
