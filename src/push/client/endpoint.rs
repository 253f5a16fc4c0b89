//! The settings for pushing one signal to one server. Any part of a URL may be a secret, so no error here quotes one.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use hyper::Uri;
use hyper::header::HeaderMap;

use super::credentials::Credentials;
use crate::model::Queue;

/// Shorter values are not redacted. Otherwise a tenant called `1` would garble every status code in the log.
const MIN_SECRET_BYTES: usize = 4;

/// The path segments of well-known servers. Any other segment may be a token.
const KNOWN_SEGMENTS: &str = "api import insert logs metrics multitenant opentelemetry otlp prom prometheus push \
    receive remote-write remote_write traces write";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    RemoteWrite,
    /// OTLP over HTTP, with protobuf bodies.
    Http,
    /// OTLP over gRPC.
    Grpc,
}

/// The paths of PEM files.
#[derive(Debug, Clone, Default)]
pub struct TlsFiles {
    /// The certificate authorities to trust in place of the system's.
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Endpoint {
    pub queue: Queue,
    pub protocol: Protocol,
    pub url: Uri,
    pub credentials: Credentials,
    pub tls: TlsFiles,
    pub gzip: bool,
    pub timeout: Duration,
    /// The time between two pushes.
    pub interval: Duration,
}

impl Endpoint {
    pub(super) fn uses_tls(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    /// Replaces every part of the URL, the password and these request headers that may be a secret.
    pub(super) fn redact(&self, text: &str, headers: &HeaderMap) -> String {
        let mut secrets = Vec::new();
        for value in headers.values().filter(|value| value.is_sensitive()) {
            // In `Bearer TOKEN`, only the last word is secret.
            secrets.extend(String::from_utf8_lossy(value.as_bytes()).rsplit(' ').next().map(String::from));
        }
        secrets.extend(self.credentials.basic.iter().filter_map(|(_, password)| password.read().ok()));
        for parameter in self.url.query().unwrap_or_default().split('&') {
            secrets.extend(parameter.rsplit('=').next().map(String::from));
        }
        secrets.extend(self.configured_path().split('/').filter(|segment| may_be_token(segment)).map(String::from));
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        // One secret may contain another, so the longest is replaced first.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "<secret>"))
    }

    /// The URL of a path on this server, without the segments that may be tokens.
    pub fn url_without_secrets(&self, path: &str) -> String {
        let scheme = self.url.scheme_str().unwrap_or_default();
        let server = self.url.authority().map_or("", |server| server.as_str());
        let path: Vec<_> = path.split('/').map(|segment| if may_be_token(segment) { "***" } else { segment }).collect();
        format!("{scheme}://{server}{}", path.join("/"))
    }

    /// The path that the user chose. gRPC has fixed paths.
    fn configured_path(&self) -> &str {
        if self.protocol == Protocol::Grpc { "" } else { self.url.path() }
    }
}

fn may_be_token(segment: &str) -> bool {
    segment.len() >= MIN_SECRET_BYTES && !KNOWN_SEGMENTS.split(' ').any(|known| known == segment)
}

/// Shows the URL without its query, and without the path segments that may be tokens.
impl std::fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} to {}", self.queue, self.url_without_secrets(self.configured_path()))
    }
}

/// Parses strictly. A browser's rules would turn `http:///api/v1/write` into a URL of the host `api`.
pub fn parse_url(text: &str) -> anyhow::Result<Uri> {
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("");
    let url =
        text.trim().parse().ok().filter(is_http).context("expected a URL that starts with http:// or https://")?;
    let server = url.authority().map_or("", |server| server.as_str());
    ensure!(!server.contains('@'), "a URL cannot hold a user or password; give them as options or as a header");
    ensure!(url.port().is_some() || Some(server) == url.host(), "the URL's port is not a number up to 65535");
    Ok(url)
}
