//! OpenTelemetry's standard variables, and the options that take their place.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use hyper::Uri;

use super::{given, is_sensible};
use crate::export::client::{Credentials, Endpoint, Protocol, TlsFiles, pairs, parse_url};
use crate::export::identity::{DEFAULT_JOB, Identity};
use crate::state::{Destination, Lane, Signal};

/// Looks a variable up. An empty one is unset.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(clap::Args, Default)]
#[group(id = "otlp-options")]
pub struct Arguments {
    /// Push metrics, traces and logs to this OTLP endpoint, such as http://localhost:4318. The standard OTEL_*
    /// variables apply too
    #[arg(long = "otlp.endpoint", env = "DSH_EXPORTER_OTLP_ENDPOINT", value_name = "URL", hide_env_values = true)]
    endpoint: Option<String>,

    /// http/protobuf or grpc
    ///
    /// [default: $OTEL_EXPORTER_OTLP_PROTOCOL, else http/protobuf]
    #[arg(long = "otlp.protocol", env = "DSH_EXPORTER_OTLP_PROTOCOL", value_name = "PROTOCOL")]
    protocol: Option<String>,

    /// Push only these signals
    #[arg(long = "otlp.signals", env = "DSH_EXPORTER_OTLP_SIGNALS", value_name = "LIST", value_delimiter = ',')]
    #[arg(value_parser = ["metrics", "traces", "logs"])]
    signals: Vec<String>,

    /// A file with headers, as lines of `Name: value`
    #[arg(
        id = "otlp-headers",
        long = "otlp.headers-file",
        env = "DSH_EXPORTER_OTLP_HEADERS_FILE",
        value_name = "FILE"
    )]
    headers_file: Option<PathBuf>,
}

/// A value, and the name to blame for it.
struct Setting {
    name: String,
    value: String,
}

impl Setting {
    fn of(name: &str, environment: Environment) -> Option<Self> {
        Some(Self { name: name.into(), value: environment(name)?.trim().into() })
    }

    fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> anyhow::Result<T> {
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&self.value));
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        let unsupported = || format!("{}: {:?} is not supported; use {}", self.name, self.value, words.join(" or "));
        Ok(found.with_context(unsupported)?.1)
    }

    fn millis(&self) -> anyhow::Result<Duration> {
        let duration = self.value.parse().ok().map(Duration::from_millis).filter(is_sensible);
        duration.with_context(|| format!("{}: expected milliseconds, from 10 to 86400000", self.name))
    }

    fn is_true(&self) -> bool {
        self.value.eq_ignore_ascii_case("true")
    }
}

impl Arguments {
    pub fn endpoints(&self, interval: Duration, environment: Environment) -> anyhow::Result<Vec<Endpoint>> {
        if Setting::of("OTEL_SDK_DISABLED", environment).is_some_and(|setting| setting.is_true()) {
            return Ok(Vec::new());
        }
        let is_wanted =
            |signal: &Signal| self.signals.is_empty() || self.signals.iter().any(|name| name == signal.name());
        let endpoint = |signal| self.endpoint(signal, interval, environment).transpose();
        Signal::ALL.into_iter().filter(is_wanted).filter_map(endpoint).collect()
    }

    fn endpoint(
        &self,
        signal: Signal,
        interval: Duration,
        environment: Environment,
    ) -> anyhow::Result<Option<Endpoint>> {
        let upper = signal.name().to_uppercase();
        let plain = |name: &str| Setting::of(name, environment);
        let own = |name: &str| plain(&format!("OTEL_EXPORTER_OTLP_{upper}_{name}"));
        let shared = |name: &str| plain(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let either = |name: &str| own(name).or_else(|| shared(name));
        let option = |name: &str, value| given(value).map(|value| Setting { name: name.into(), value });

        let address = (option("--otlp.endpoint", &self.endpoint).map(|base| (base, true)))
            .or_else(|| own("ENDPOINT").map(|url| (url, false)))
            .or_else(|| shared("ENDPOINT").map(|base| (base, true)));
        let is_on = match plain(&format!("OTEL_{upper}_EXPORTER")) {
            Some(exporters) if exporters.value.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")) => true,
            Some(exporter) if address.is_some() => exporter.one_of(&[("otlp", true), ("none", false)])?,
            _ => address.is_some(),
        };
        if !is_on {
            return Ok(None);
        }

        let protocol = option("--otlp.protocol", &self.protocol).or_else(|| either("PROTOCOL"));
        let protocols = [("http/protobuf", Protocol::Http), ("grpc", Protocol::Grpc)];
        let protocol = protocol.map_or(Ok(Protocol::Http), |setting| setting.one_of(&protocols))?;
        let is_insecure = either("INSECURE").is_some_and(|setting| setting.is_true());
        let url = match address {
            Some((Setting { name, value }, is_base)) => {
                url(&value, is_base, signal, protocol, is_insecure).context(name)?
            }
            None if protocol == Protocol::Grpc => url("http://localhost:4317", true, signal, protocol, true)?,
            None => url("http://localhost:4318", true, signal, protocol, true)?,
        };
        if let Some(temporality) = own("TEMPORALITY_PREFERENCE") {
            temporality.one_of(&[("cumulative", ())])?;
        }
        let headers =
            either("HEADERS").map(|setting| pairs(&setting.value).context(setting.name).map(|_| setting.value));
        let (pace, interval) = match signal {
            Signal::Metrics => ("OTEL_METRIC_EXPORT_INTERVAL", interval),
            Signal::Traces => ("OTEL_BSP_SCHEDULE_DELAY", interval.min(Duration::from_secs(5))),
            Signal::Logs => ("OTEL_BLRP_SCHEDULE_DELAY", interval.min(Duration::from_secs(5))),
        };
        let file = |name: &str| either(name).map(|setting| PathBuf::from(setting.value));
        Ok(Some(Endpoint {
            lane: Lane { destination: Destination::Otlp, signal },
            protocol,
            url,
            credentials: Credentials {
                headers: headers.transpose()?,
                headers_file: self.headers_file.clone(),
                ..Credentials::default()
            },
            tls: TlsFiles {
                authority: file("CERTIFICATE"),
                certificate: file("CLIENT_CERTIFICATE"),
                key: file("CLIENT_KEY"),
            },
            gzip: either("COMPRESSION")
                .map_or(Ok(true), |setting| setting.one_of(&[("gzip", true), ("none", false)]))?,
            timeout: either("TIMEOUT").map_or(Ok(Duration::from_secs(10)), |setting| setting.millis())?,
            interval: plain(pace).map_or(Ok(interval), |setting| setting.millis())?,
        }))
    }
}

fn url(text: &str, is_base: bool, signal: Signal, protocol: Protocol, is_insecure: bool) -> anyhow::Result<Uri> {
    let lacks_scheme = protocol == Protocol::Grpc && !text.contains("://");
    let scheme = if is_insecure { "http" } else { "https" };
    let url = parse_url(&if lacks_scheme { format!("{scheme}://{text}") } else { text.into() })?;
    let path = match (protocol, signal) {
        (Protocol::Grpc, Signal::Metrics) => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export".into(),
        (Protocol::Grpc, Signal::Traces) => "/opentelemetry.proto.collector.trace.v1.TraceService/Export".into(),
        (Protocol::Grpc, Signal::Logs) => "/opentelemetry.proto.collector.logs.v1.LogsService/Export".into(),
        _ if is_base => {
            let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
            format!("{}/v1/{}{query}", url.path().trim_end_matches('/'), signal.name())
        }
        _ => return Ok(url),
    };
    let mut parts = url.into_parts();
    parts.path_and_query = Some(path.parse()?);
    Ok(Uri::from_parts(parts)?)
}

/// The instance is empty unless the environment names one.
pub fn identity(environment: Environment) -> anyhow::Result<Identity> {
    const VARIABLE: &str = "OTEL_RESOURCE_ATTRIBUTES";
    let mut identity = Identity { service: DEFAULT_JOB.into(), ..Identity::default() };
    for (key, value) in pairs(&environment(VARIABLE).unwrap_or_default()).context(VARIABLE)? {
        match key.as_str() {
            _ if value.is_empty() => {}
            "service.name" => identity.service = value,
            "service.namespace" => identity.namespace = Some(value),
            "service.instance.id" => identity.instance = value,
            "job" | "instance" => bail!("{VARIABLE}: set `{key}` with --push.{key}"),
            _ => {
                ensure!(identity.attributes.iter().all(|(known, _)| *known != key), "{VARIABLE}: {key:?} is set twice");
                identity.attributes.push((key, value));
            }
        }
    }
    identity.service = environment("OTEL_SERVICE_NAME").unwrap_or(identity.service);
    Ok(identity)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(variables: &[(&str, &str)]) -> Vec<String> {
        let lookup =
            |name: &str| variables.iter().find(|(key, _)| name.ends_with(key)).map(|(_, value)| value.to_string());
        let endpoints = Arguments::default().endpoints(Duration::from_secs(1), &lookup).unwrap();
        endpoints.iter().map(|endpoint| endpoint.url.to_string()).collect()
    }

    #[test]
    fn a_shared_endpoint_gains_the_signals_path_and_its_own_does_not() {
        let variables =
            [("OTLP_ENDPOINT", "http://a/otlp/"), ("TRACES_ENDPOINT", "http://b/in"), ("LOGS_EXPORTER", "none")];
        assert_eq!(urls(&variables), ["http://a/otlp/v1/metrics", "http://b/in"]);
    }

    #[test]
    fn nothing_is_pushed_unless_it_is_asked_for() {
        assert!(urls(&[("OTLP_PROTOCOL", "http/json"), ("TRACES_EXPORTER", "console")]).is_empty());
        assert!(urls(&[("OTLP_ENDPOINT", "http://a"), ("SDK_DISABLED", "TRUE")]).is_empty());
        assert_eq!(urls(&[("LOGS_EXPORTER", "otlp")]), ["http://localhost:4318/v1/logs"]);
    }

    #[test]
    fn grpc_without_a_scheme_is_secure_unless_told_otherwise() {
        let variables = [("OTLP_PROTOCOL", "grpc"), ("LOGS_ENDPOINT", "a:4317"), ("OTLP_INSECURE", "true")];
        assert!(urls(&variables[..2])[0].starts_with("https://a:4317/opentelemetry."));
        assert!(urls(&variables)[0].starts_with("http://a:4317/opentelemetry."));
    }
}
