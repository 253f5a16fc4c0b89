//! The configuration once it has been checked and the files that it names have been read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use serde_saphyr::Spanned;
use xxhash_rust::xxh3::xxh3_64;

use super::auth::Users;
use super::config::{Config, Problem, TlsConfig};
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
    pub sources: Sources,
}

impl Settings {
    /// Reads and checks the file at `path`.
    pub fn load(path: &Path) -> Result<Settings, Problem> {
        let mut sources = Sources::default();
        let yaml = sources.read(path).map_err(|error| {
            Problem::new(format!("cannot read it: {error}; check --web.config.file and the file's permissions"))
        })?;
        let config = Config::parse(&yaml)?;
        if let Some(interval) = config.rate_limit.and_then(|limit| limit.interval)
            && interval.value.contains(|digit| matches!(digit, '1'..='9'))
        {
            return Err(Problem::at(&interval, "rate_limit is not supported; remove it, or limit requests in a proxy"));
        }
        let directory = path.parent().unwrap_or(path);
        let tls = config.tls_server_config.filter(|section| *section != TlsConfig::default());
        Ok(Settings {
            tls: tls.map(|section| Tls::new(&section, directory, &mut sources)).transpose()?,
            users: Users::new(config.basic_auth_users.unwrap_or_default())?,
            headers: response_headers(config.http_server_config.and_then(|http| http.headers).unwrap_or_default())?,
            sources,
        })
    }
}

fn response_headers(configured: BTreeMap<String, Spanned<String>>) -> Result<HeaderMap, Problem> {
    let parse = |(name, value): (String, Spanned<String>)| {
        let name = HeaderName::try_from(name).ok().filter(|name| CONFIGURABLE_HEADERS.contains(name));
        let name = name.ok_or_else(|| {
            Problem::at(&value, format!("this header cannot be set; use one of {}", CONFIGURABLE_HEADERS.join(", ")))
        })?;
        let parsed = HeaderValue::from_str(value.value.trim())
            .map_err(|_| Problem::at(&value, format!("{name} holds a control character; write it on one line")))?;
        Ok((name, parsed))
    };
    configured.into_iter().map(parse).collect()
}

/// The files that settings were made from, each with a digest of what it held.
///
/// Contents are compared because a modification time can miss a quick edit or a swapped symlink.
#[derive(Default)]
pub struct Sources(Vec<(PathBuf, u64)>);

impl Sources {
    /// Reads a file and remembers it.
    pub fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path).inspect(|bytes| self.0.push((path.to_owned(), xxh3_64(bytes))))
    }

    /// Whether any file now differs, or cannot be read.
    pub fn changed(&self) -> bool {
        self.0.iter().any(|(path, digest)| !fs::read(path).is_ok_and(|bytes| xxh3_64(&bytes) == *digest))
    }
}
