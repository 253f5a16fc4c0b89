//! The headers that the user configures. No error here quotes a header's value, which may be a secret.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

/// The headers that the protocols set themselves.
const RESERVED: [&str; 6] =
    ["content-encoding", "content-length", "content-type", "grpc-encoding", "te", "x-prometheus-remote-write-version"];

/// A password or token. A file is read for each request, so that it can be replaced while the exporter runs.
#[derive(Clone)]
pub enum Secret {
    Text(String),
    File(PathBuf),
}

impl Secret {
    pub(super) fn read(&self) -> anyhow::Result<String> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File(path) => read_file(path)?,
        };
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }
}

#[derive(Clone, Default)]
pub struct Credentials {
    pub headers: HeaderMap,
    /// A file with lines of the form `Name: value`. They override `headers`.
    pub headers_file: Option<PathBuf>,
    /// The user name and password for basic authentication.
    pub basic: Option<(String, Secret)>,
    pub bearer: Option<Secret>,
}

impl Credentials {
    /// Reads the files and returns the headers for one request.
    pub(super) fn read_headers(&self) -> anyhow::Result<HeaderMap> {
        let mut overrides = self.headers_file.as_deref().map(read_headers_file).transpose()?.unwrap_or_default();
        if let Some((user, password)) = &self.basic {
            let value = format!("Basic {}", STANDARD.encode(format!("{user}:{}", password.read()?)));
            add_header(&mut overrides, AUTHORIZATION.as_str(), &value)?;
        }
        if let Some(token) = &self.bearer {
            let token = token.read()?;
            ensure!(!token.trim().is_empty(), "the bearer token is empty");
            add_header(&mut overrides, AUTHORIZATION.as_str(), &format!("Bearer {}", token.trim()))?;
        }
        let mut headers = self.headers.clone();
        headers.extend(overrides);
        Ok(headers)
    }
}

fn read_file(path: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_headers_file(path: &Path) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (line, number) in read_file(path)?.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let location = || format!("{}, line {number}", path.display());
        let (name, value) = line.split_once(':').context("expected `Name: value`").with_context(location)?;
        add_header(&mut headers, name, value).with_context(location)?;
    }
    Ok(headers)
}

/// Parses headers in the form of [`parse_pairs`]. If a name occurs twice, its last value is used.
pub fn parse_headers(text: &str) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in parse_pairs(text)? {
        headers.remove(&name);
        add_header(&mut headers, &name, &value)?;
    }
    Ok(headers)
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> anyhow::Result<()> {
    let name = HeaderName::try_from(name.trim()).context("a header's name has a character that HTTP does not allow")?;
    ensure!(!RESERVED.contains(&name.as_str()), "the header {name} belongs to the protocol, and cannot be set");
    let mut value = HeaderValue::try_from(value.trim()).context("a header's value has a control character")?;
    value.set_sensitive(true);
    ensure!(headers.insert(&name, value).is_none(), "the header {name} is set twice");
    Ok(())
}

/// Parses `name=value,name=value` with percent-encoding, which is the form of OpenTelemetry's variables.
pub fn parse_pairs(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    let decoded = |part: &str| percent_decode_str(part.trim()).decode_utf8_lossy().into_owned();
    let pair = |(entry, number): (&str, usize)| {
        let pair = entry.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = pair.with_context(|| format!("entry {number} is not of the form name=value"))?;
        Ok((decoded(name), decoded(value)))
    };
    text.split(',').zip(1..).filter(|(entry, _)| !entry.trim().is_empty()).map(pair).collect()
}
