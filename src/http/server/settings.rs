//! What the server runs with: the web configuration, checked, with the certificates and keys that it names loaded.

use std::collections::BTreeMap;
use std::path::Path;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use serde_saphyr::Spanned;

use super::auth::Users;
use super::error::ConfigError;
use super::file_format::{ConfigFile, TlsConfig};
use super::files::WatchedFiles;
use super::tls::Tls;

/// The headers that the exporter toolkit lets a file set.
const CONFIGURABLE_HEADERS: [HeaderName; 5] = [
    header::CONTENT_SECURITY_POLICY,
    header::STRICT_TRANSPORT_SECURITY,
    header::X_CONTENT_TYPE_OPTIONS,
    header::X_FRAME_OPTIONS,
    header::X_XSS_PROTECTION,
];

/// Everything that a connection needs from the configuration. The default is plain HTTP, open to all.
#[derive(Default)]
pub struct Settings {
    pub tls: Option<Tls>,
    pub users: Users,
    pub headers: HeaderMap,
    pub files: WatchedFiles,
}

impl Settings {
    /// Reads and checks the file at `path`.
    pub fn load(path: &Path) -> Result<Settings, ConfigError> {
        let mut files = WatchedFiles::default();
        let yaml = files.read(path).map_err(|error| {
            ConfigError::new(format!("cannot read it: {error}; check --web.config.file and the file's permissions"))
        })?;
        let config = ConfigFile::parse(&yaml)?;
        if let Some(interval) = config.rate_limit.and_then(|limit| limit.interval)
            && interval.value.contains(|digit| matches!(digit, '1'..='9'))
        {
            return Err(ConfigError::at(
                &interval,
                "rate_limit is not supported; remove it, or limit requests in a proxy",
            ));
        }
        let directory = path.parent().unwrap_or(path);
        let tls = config.tls_server_config.filter(|section| *section != TlsConfig::default());
        Ok(Settings {
            tls: tls.map(|section| Tls::new(&section, directory, &mut files)).transpose()?,
            users: Users::new(config.basic_auth_users.unwrap_or_default())?,
            headers: response_headers(config.http_server_config.and_then(|http| http.headers).unwrap_or_default())?,
            files,
        })
    }
}

fn response_headers(configured: BTreeMap<String, Spanned<String>>) -> Result<HeaderMap, ConfigError> {
    let parse = |(name, value): (String, Spanned<String>)| {
        let name = HeaderName::try_from(name).ok().filter(|name| CONFIGURABLE_HEADERS.contains(name));
        let name = name.ok_or_else(|| {
            ConfigError::at(
                &value,
                format!("this header cannot be set; use one of {}", CONFIGURABLE_HEADERS.join(", ")),
            )
        })?;
        let parsed = HeaderValue::from_str(value.value.trim())
            .map_err(|_| ConfigError::at(&value, format!("{name} holds a control character; write it on one line")))?;
        Ok((name, parsed))
    };
    configured.into_iter().map(parse).collect()
}
