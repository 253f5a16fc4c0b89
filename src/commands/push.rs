//! The options of pushing.

pub mod durations;
mod otel;
mod variables;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;

use super::env::{non_empty, variable};
use crate::encode::{BatchEncoder, DEFAULT_JOB, Identity};
use crate::model::{Destination, Queue, Signal};
use crate::push::client::{Client, Credentials, Endpoint, Protocol, Secret, TlsFiles, parse_headers, parse_url};
use durations::DEFAULT_INTERVAL;
use variables::Variables;

/// The destinations, and the job and instance to push as.
#[derive(clap::Args)]
#[command(next_help_heading = "Pushing")]
#[group(id = "push-options")]
pub struct Arguments {
    /// Push metrics to this Prometheus remote write URL, such as http://localhost:9090/api/v1/write
    #[arg(
        long = "remote-write.url",
        env = "DSH_EXPORTER_REMOTE_WRITE_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    url: Option<String>,

    /// The user for basic authentication
    #[arg(long = "remote-write.username", env = "DSH_EXPORTER_REMOTE_WRITE_USERNAME", value_name = "NAME")]
    username: Option<String>,

    /// A file with that user's password. DSH_EXPORTER_REMOTE_WRITE_PASSWORD can hold it instead
    #[arg(long = "remote-write.password-file", env = "DSH_EXPORTER_REMOTE_WRITE_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// A file with a bearer token. DSH_EXPORTER_REMOTE_WRITE_BEARER_TOKEN can hold it instead
    #[arg(long = "remote-write.bearer-token-file", env = "DSH_EXPORTER_REMOTE_WRITE_BEARER_TOKEN_FILE")]
    #[arg(value_name = "FILE")]
    bearer_token_file: Option<PathBuf>,

    /// A file with further headers, as lines of `Name: value`. DSH_EXPORTER_REMOTE_WRITE_HEADERS can hold more, as
    /// name=value,name=value
    #[arg(long = "remote-write.headers-file", env = "DSH_EXPORTER_REMOTE_WRITE_HEADERS_FILE", value_name = "FILE")]
    headers_file: Option<PathBuf>,

    /// Trust the authorities in this PEM file, in place of the system's
    #[arg(long = "remote-write.ca-file", env = "DSH_EXPORTER_REMOTE_WRITE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// A client certificate
    #[arg(long = "remote-write.cert-file", env = "DSH_EXPORTER_REMOTE_WRITE_CERT_FILE", value_name = "FILE")]
    cert_file: Option<PathBuf>,

    /// That certificate's key
    #[arg(long = "remote-write.key-file", env = "DSH_EXPORTER_REMOTE_WRITE_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// How long to wait for an answer
    #[arg(long = "remote-write.timeout", env = "DSH_EXPORTER_REMOTE_WRITE_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = durations::parse)]
    timeout: Duration,

    #[command(flatten)]
    otlp: otel::Arguments,

    /// The job label, and OTLP's service.name
    ///
    /// [default: $OTEL_SERVICE_NAME, else dsh-exporter; for a demo dsh-exporter-demo]
    #[arg(long = "push.job", env = "DSH_EXPORTER_PUSH_JOB", value_name = "NAME")]
    job: Option<String>,

    /// The instance label, and OTLP's service.instance.id. No two exporters may share one
    ///
    /// [default: a random id that is kept in the state's folder]
    #[arg(long = "push.instance", env = "DSH_EXPORTER_PUSH_INSTANCE", value_name = "NAME")]
    instance: Option<String>,
}

/// The options that only `serve` has.
#[derive(clap::Args)]
#[command(next_help_heading = "Pushing")]
pub struct ServeArguments {
    /// How often to push the totals and gauges
    ///
    /// [default: 15s; for OTLP $OTEL_METRIC_EXPORT_INTERVAL, if it is set]
    #[arg(long = "push.interval", env = "DSH_EXPORTER_PUSH_INTERVAL", value_name = "DURATION")]
    #[arg(value_parser = durations::parse)]
    pub interval: Option<Duration>,

    /// How much may wait in the state for each destination, such as 64MiB or 2GiB. Beyond it the oldest is dropped
    #[arg(long = "push.backlog-limit", env = "DSH_EXPORTER_PUSH_BACKLOG_LIMIT", value_name = "SIZE")]
    #[arg(default_value = "256MiB", value_parser = parse_size)]
    pub backlog_limit: u64,
}

/// The validated settings for pushing.
#[derive(Clone)]
pub struct PushConfig {
    pub endpoints: Vec<Endpoint>,
    identity: Identity,
}

impl Arguments {
    pub fn config(&self, interval: Option<Duration>, is_demo: bool) -> anyhow::Result<PushConfig> {
        let is_ignored = |name: &str| is_demo && is_for_real_data(name);
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(|name| is_ignored(name))
        {
            tracing::info!("a demo ignores {name}, so that made-up costs do not mix with real ones");
        }
        let lookup = |name: &str| variable(name).filter(|_| !is_ignored(name));
        let variables = Variables::new(&lookup);
        let mut endpoints = Vec::from_iter(self.remote_write(interval.unwrap_or(DEFAULT_INTERVAL))?);
        endpoints.extend(self.otlp.endpoints(interval, &variables)?);
        // Without a destination, OpenTelemetry's variables are meant for another program.
        let mut identity = if endpoints.is_empty() { Identity::default() } else { variables.identity() };
        if let Some(job) = non_empty(self.job.as_deref()).or_else(|| is_demo.then(|| format!("{DEFAULT_JOB}-demo"))) {
            identity.service = job;
            identity.namespace = None;
        }
        variables.warnings().for_each(|warning| tracing::warn!("{warning}"));
        identity.instance = non_empty(self.instance.as_deref()).unwrap_or(identity.instance);
        Ok(PushConfig { endpoints, identity })
    }

    fn remote_write(&self, interval: Duration) -> anyhow::Result<Option<Endpoint>> {
        const HEADERS: &str = "DSH_EXPORTER_REMOTE_WRITE_HEADERS";
        let Some(url) = non_empty(self.url.as_deref()) else { return Ok(None) };
        let basic = match (
            non_empty(self.username.as_deref()),
            secret(&self.password_file, "DSH_EXPORTER_REMOTE_WRITE_PASSWORD")?,
        ) {
            (Some(user), Some(password)) => Some((user, password)),
            (None, None) => None,
            _ => bail!("--remote-write.username and a password go together; only one is set"),
        };
        let bearer = secret(&self.bearer_token_file, "DSH_EXPORTER_REMOTE_WRITE_BEARER_TOKEN")?;
        ensure!(basic.is_none() || bearer.is_none(), "remote write takes a password or a bearer token, not both");
        let headers = parse_headers(&variable(HEADERS).unwrap_or_default()).context(HEADERS)?;
        Ok(Some(Endpoint {
            queue: Queue { destination: Destination::RemoteWrite, signal: Signal::Metrics },
            protocol: Protocol::RemoteWrite,
            url: parse_url(&url).context("--remote-write.url")?,
            credentials: Credentials { headers, headers_file: self.headers_file.clone(), basic, bearer },
            tls: TlsFiles { ca: self.ca_file.clone(), certificate: self.cert_file.clone(), key: self.key_file.clone() },
            gzip: false,
            timeout: self.timeout,
            interval,
        }))
    }
}

impl PushConfig {
    /// Makes a client for each endpoint. `state_id` is the instance, unless the user has named one.
    pub fn into_clients(mut self, state_id: &str) -> anyhow::Result<(BatchEncoder, Vec<Client>)> {
        if self.identity.instance.is_empty() {
            self.identity.instance = state_id.into();
        }
        let queues = self.endpoints.iter().map(|endpoint| endpoint.queue).collect();
        let client = |endpoint: Endpoint| {
            let failure = format!("cannot push {endpoint}");
            Client::new(endpoint, self.identity.clone()).context(failure)
        };
        let clients = self.endpoints.into_iter().map(client).collect::<anyhow::Result<_>>()?;
        Ok((BatchEncoder { queues, identity: self.identity }, clients))
    }
}

/// Whether a variable says where real data goes, or under which name. A demo must not inherit it.
pub fn is_for_real_data(name: &str) -> bool {
    let ends = ["_REMOTE_WRITE_URL", "_ENDPOINT", "_PUSH_JOB", "_SERVICE_NAME", "_RESOURCE_ATTRIBUTES"];
    (name.starts_with("DSH_EXPORTER_") || name.starts_with("OTEL_")) && ends.iter().any(|end| name.ends_with(end))
}

/// The secret in a file, or else in the variable `name`.
fn secret(file: &Option<PathBuf>, name: &str) -> anyhow::Result<Option<Secret>> {
    ensure!(file.is_none() || variable(name).is_none(), "{name} and its file are both set; choose one");
    Ok(file.clone().map(Secret::File).or(variable(name).map(Secret::Text)))
}

/// A unit is required, so that `2048` cannot be mistaken for mebibytes.
fn parse_size(text: &str) -> Result<u64, &'static str> {
    let has_unit = text.contains(char::is_alphabetic);
    match text.parse() {
        // The parser gives `u64::MAX` for a size that is too large.
        Ok(ByteSize(bytes)) if has_unit && (1..u64::MAX).contains(&bytes) => Ok(bytes),
        _ => Err("expected a size with a unit, such as 256MiB or 2GB"),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn a_size_is_positive_and_has_a_unit() {
        assert_eq!(["1KiB", "3 MiB", "2GiB"].map(parse_size), [Ok(1024), Ok(3 << 20), Ok(2 << 30)]);
        assert_eq!(["1GB", "1.5GiB"].map(parse_size), [Ok(1_000_000_000), Ok(3 << 29)]);
        assert!(["", "1gibi", "4096", "0KiB", "-1MiB", "99999999999GiB"].map(parse_size).iter().all(Result::is_err));
    }
}
