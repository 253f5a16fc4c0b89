//! Where a lane's requests go, and what they say about their sender. No error here quotes a URL or a secret.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Uri;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use percent_encoding::percent_decode_str;

use super::TlsFiles;
use crate::storage::Lane;

const AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

/// A tenant called 1 must not blot out every status code.
const TOO_SHORT_TO_HIDE: usize = 3;

/// The headers that the protocols set themselves.
const RESERVED: [&str; 6] =
    ["content-encoding", "content-length", "content-type", "grpc-encoding", "te", "x-prometheus-remote-write-version"];

/// The words in the paths of the usual servers. Any other part of a path may be a token.
const PATH_WORDS: &str = "api import insert logs metrics multitenant opentelemetry otlp prom prometheus push receive \
    remote-write remote_write traces write";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    RemoteWrite,
    Http,
    Grpc,
}

#[derive(Clone)]
pub struct Endpoint {
    pub lane: Lane,
    pub protocol: Protocol,
    pub url: Uri,
    pub credentials: Credentials,
    pub tls: TlsFiles,
    pub gzip: bool,
    pub timeout: Duration,
    /// The time between two pushes of the totals and gauges, or of the other signals.
    pub interval: Duration,
}

impl Endpoint {
    pub(super) fn own_headers(&self) -> Vec<(&'static str, &'static str)> {
        let protobuf = ("content-type", "application/x-protobuf");
        let (mut headers, encoding) = match self.protocol {
            Protocol::RemoteWrite => {
                (vec![protobuf, ("content-encoding", "snappy"), ("x-prometheus-remote-write-version", "0.1.0")], None)
            }
            Protocol::Http => (vec![protobuf], Some("content-encoding")),
            Protocol::Grpc => (vec![("content-type", "application/grpc"), ("te", "trailers")], Some("grpc-encoding")),
        };
        headers.extend(encoding.filter(|_| self.gzip).map(|name| (name, "gzip")));
        headers
    }

    /// Whatever in a request with these headers may be a secret, longest first.
    pub(super) fn secrets(&self, headers: &HeaderMap) -> Vec<String> {
        let values = headers.values().filter(|value| value.is_sensitive());
        let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
        let mut secrets: Vec<_> = values.filter_map(|value| value.rsplit(' ').next().map(String::from)).collect();
        secrets.extend(self.credentials.basic.iter().filter_map(|(_, password)| password.read().ok()));
        let query = self.url.query().into_iter().flat_map(|query| query.split('&'));
        secrets.extend(query.filter_map(|pair| pair.rsplit('=').next().map(String::from)));
        secrets.extend(self.path().split('/').filter(|part| !is_plain(part)).map(String::from));
        secrets.retain(|secret| secret.len() > TOO_SHORT_TO_HIDE);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets
    }

    /// As far as the user chose it.
    fn path(&self) -> &str {
        if self.protocol == Protocol::Grpc { "" } else { self.url.path() }
    }

    /// What to change after a connection that failed with this error.
    pub(super) fn advice(&self, error: &str) -> &'static str {
        let says = |phrase| error.contains(phrase);
        // Without TLS, the other protocol shows only as an exchange that breaks, in one of many ways.
        let broke = self.url.scheme_str() == Some("http") && (says("(SendRequest)") || says("(Canceled)"));
        let may_be_other_port = broke || says("NoApplicationProtocol");
        match self.protocol {
            _ if says("CaUsedAsEndEntity") => {
                ". A server's own certificate can be the CA file only if it is not marked as an authority: make it \
                 with `openssl req -x509 -addext basicConstraints=critical,CA:FALSE`, or sign it with a separate one"
            }
            Protocol::Http if may_be_other_port => ". If this is a gRPC port, such as 4317, use --otlp.protocol grpc",
            Protocol::Grpc if may_be_other_port => {
                ". If this is an HTTP port, such as 4318, use --otlp.protocol http/protobuf"
            }
            _ => "",
        }
    }
}

fn is_plain(part: &str) -> bool {
    part.len() <= TOO_SHORT_TO_HIDE || PATH_WORDS.split(' ').any(|word| word == part)
}

/// Without the query, or whatever in the path may be a token.
impl std::fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let server = self.url.authority().map_or("", |server| server.as_str());
        let path: Vec<_> = self.path().split('/').map(|part| if is_plain(part) { part } else { "***" }).collect();
        write!(formatter, "{} to {}://{server}{}", self.lane, self.url.scheme_str().unwrap_or_default(), path.join("/"))
    }
}

pub fn parse_url(text: &str) -> anyhow::Result<Uri> {
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("");
    let url =
        text.trim().parse().ok().filter(is_http).context("expected a URL that starts with http:// or https://")?;
    let server = url.authority().map_or("", |server| server.as_str());
    ensure!(!server.contains('@'), "a URL cannot hold a user or password; give them as options or as a header");
    ensure!(url.port().is_some() || Some(server) == url.host(), "the URL's port is not a number up to 65535");
    Ok(url)
}

/// A file is read for each request, so that a token can be replaced while the exporter runs.
#[derive(Clone)]
pub enum Secret {
    Text(String),
    File(PathBuf),
}

impl Secret {
    fn read(&self) -> anyhow::Result<String> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File(path) => {
                std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
            }
        };
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }
}

#[derive(Clone, Default)]
pub struct Credentials {
    pub headers: HeaderMap,
    /// Lines of the form `Name: value`, which win over those.
    pub headers_file: Option<PathBuf>,
    pub basic: Option<(String, Secret)>,
    pub bearer: Option<Secret>,
}

impl Credentials {
    pub(super) fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(path) = &self.headers_file {
            let text = Secret::File(path.clone()).read()?;
            for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
                let pair = line.split_once(':').context("expected `Name: value`");
                pair.and_then(|(name, value)| add(&mut headers, name, value))
                    .with_context(|| format!("{}, line {number}", path.display()))?;
            }
        }
        if let Some((user, password)) = &self.basic {
            let value = format!("Basic {}", STANDARD.encode(format!("{user}:{}", password.read()?)));
            add(&mut headers, AUTHORIZATION.as_str(), &value)?;
        }
        if let Some(token) = &self.bearer {
            let token = token.read()?;
            ensure!(!token.trim().is_empty(), "the bearer token is empty");
            add(&mut headers, AUTHORIZATION.as_str(), &format!("Bearer {}", token.trim()))?;
        }
        let mut all = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(AGENT))]);
        all.extend(self.headers.clone());
        all.extend(headers);
        Ok(all)
    }
}

/// Reads [`pairs`] as headers. A later one replaces an earlier one of its name.
pub fn parse_headers(text: &str) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs(text)? {
        headers.remove(&name);
        add(&mut headers, &name, &value)?;
    }
    Ok(headers)
}

fn add(headers: &mut HeaderMap, name: &str, value: &str) -> anyhow::Result<()> {
    let name = HeaderName::try_from(name.trim()).context("a header's name has a character that HTTP does not allow")?;
    ensure!(!RESERVED.contains(&name.as_str()), "the header {name} belongs to the protocol, and cannot be set");
    let mut value = HeaderValue::try_from(value.trim()).context("a header's value has a control character")?;
    value.set_sensitive(true);
    ensure!(headers.insert(&name, value).is_none(), "the header {name} is set twice");
    Ok(())
}

/// Reads `name=value,name=value`, as OpenTelemetry's variables have it.
pub fn pairs(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    let decoded = |part: &str| percent_decode_str(part.trim()).decode_utf8_lossy().into_owned();
    let pair = |(entry, number): (&str, usize)| {
        let pair = entry.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = pair.with_context(|| format!("entry {number} is not of the form name=value"))?;
        Ok((decoded(name), decoded(value)))
    };
    text.split(',').zip(1..).filter(|(entry, _)| !entry.trim().is_empty()).map(pair).collect()
}
