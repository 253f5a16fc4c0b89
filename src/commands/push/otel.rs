//! OpenTelemetry's standard variables, and the options that take their place.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use hyper::Uri;
use strum::VariantArray;

use super::durations::{DEFAULT_INTERVAL, parse_millis, parse_timeout_millis};
use super::variables::{Variables, boolean, one_of};
use crate::commands::env::non_empty;
use crate::model::{Destination, Queue, Signal};
use crate::push::client::{Credentials, Endpoint, Protocol, TlsFiles, parse_headers, parse_url};

#[derive(clap::Args, Default)]
#[group(id = "otlp-options")]
pub struct Arguments {
    /// Push metrics, traces and logs to this OTLP endpoint, such as http://localhost:4318. The standard OTEL_*
    /// variables apply where no option does
    #[arg(long = "otlp.endpoint", env = "DSH_EXPORTER_OTLP_ENDPOINT", value_name = "URL", hide_env_values = true)]
    endpoint: Option<String>,

    /// http/protobuf or grpc
    ///
    /// [default: $OTEL_EXPORTER_OTLP_PROTOCOL, else http/protobuf]
    #[arg(long = "otlp.protocol", env = "DSH_EXPORTER_OTLP_PROTOCOL", value_name = "PROTOCOL")]
    #[arg(value_parser = protocol)]
    protocol: Option<Protocol>,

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

impl Arguments {
    pub fn endpoints(&self, interval: Option<Duration>, variables: &Variables) -> anyhow::Result<Vec<Endpoint>> {
        let is_wanted =
            |signal: &Signal| self.signals.is_empty() || self.signals.iter().any(|name| name == signal.into_str());
        let endpoint = |signal| self.endpoint(signal, interval, variables).transpose();
        Signal::VARIANTS.iter().copied().filter(is_wanted).filter_map(endpoint).collect()
    }

    /// Whether a variable turns a signal off. If an option asks for the signal, the variable is ignored with a warning.
    fn is_turned_off(&self, signal_name: &str, variables: &Variables) -> bool {
        let unless_overridden = |is_off: bool| {
            let is_asked_for = non_empty(self.endpoint.as_deref()).is_some() || !self.signals.is_empty();
            ensure!(!(is_off && is_asked_for), "the --otlp options win; --otlp.signals says what to send");
            Ok(is_off)
        };
        let lacks_otlp = |list: &str| !list.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
        let parse_exporters = |list: &str| {
            let known = ["none", "console", "logging", "prometheus", "zipkin"].map(|name| (name, ()));
            let is_known = |name: &str| one_of(&known, name.trim()).is_ok();
            ensure!(!lacks_otlp(list) || list.split(',').all(is_known), "{list:?} is not supported; use otlp or none");
            unless_overridden(lacks_otlp(list))
        };
        variables.first(&["OTEL_SDK_DISABLED"], |text| unless_overridden(boolean(text)?)) == Some(true)
            || variables.first(&[format!("OTEL_{signal_name}_EXPORTER")], parse_exporters) == Some(true)
    }

    fn endpoint(
        &self,
        signal: Signal,
        interval: Option<Duration>,
        variables: &Variables,
    ) -> anyhow::Result<Option<Endpoint>> {
        let signal_name = signal.into_str().to_uppercase();
        let names =
            |name: &str| [format!("OTEL_EXPORTER_OTLP_{signal_name}_{name}"), format!("OTEL_EXPORTER_OTLP_{name}")];
        let [own, shared] = names("ENDPOINT");
        let option = non_empty(self.endpoint.as_deref());
        let has_url = option.is_some() || variables.is_set(&own) || variables.is_set(&shared);
        if !has_url || self.is_turned_off(&signal_name, variables) {
            return Ok(None);
        }

        let protocol =
            self.protocol.or_else(|| variables.first(&names("PROTOCOL"), protocol)).unwrap_or(Protocol::Http);
        let is_insecure = variables.first(&names("INSECURE"), boolean).unwrap_or(false);
        let parse = |text: &str, is_base| signal_url(text, is_base, signal, protocol, is_insecure);
        let url = match option {
            Some(base) => Some(parse(&base, true).context("--otlp.endpoint")?),
            // A typing error in a signal's own URL must not send its data to the shared URL.
            None if variables.is_set(&own) => variables.first(&[own], |text| parse(text, false)),
            None => variables.first(&[shared], |text| parse(text, true)),
        };
        let Some(url) = url else { return Ok(None) };

        // Only cumulative temporality is supported. The variable is read to warn of any other value.
        variables.first(&names("TEMPORALITY_PREFERENCE")[..1], |text| one_of(&[("cumulative", ())], text));
        let (interval_variable, max_interval) = match signal {
            Signal::Metrics => ("OTEL_METRIC_EXPORT_INTERVAL", Duration::MAX),
            Signal::Traces => ("OTEL_BSP_SCHEDULE_DELAY", Duration::from_secs(5)),
            Signal::Logs => ("OTEL_BLRP_SCHEDULE_DELAY", Duration::from_secs(5)),
        };
        let interval = interval
            .map(|interval| interval.min(max_interval))
            .or_else(|| variables.first(&[interval_variable], parse_millis));
        let file = |name: &str| variables.first(&names(name), |path| Ok(PathBuf::from(path)));
        let compression = |text: &str| one_of(&[("gzip", true), ("none", false)], text);
        Ok(Some(Endpoint {
            queue: Queue { destination: Destination::Otlp, signal },
            protocol,
            url,
            credentials: Credentials {
                headers: variables.first(&names("HEADERS"), parse_headers).unwrap_or_default(),
                headers_file: self.headers_file.clone(),
                ..Credentials::default()
            },
            tls: TlsFiles { ca: file("CERTIFICATE"), certificate: file("CLIENT_CERTIFICATE"), key: file("CLIENT_KEY") },
            gzip: variables.first(&names("COMPRESSION"), compression).unwrap_or(true),
            timeout: variables.first(&names("TIMEOUT"), parse_timeout_millis).unwrap_or(Duration::from_secs(10)),
            interval: interval.unwrap_or(DEFAULT_INTERVAL.min(max_interval)),
        }))
    }
}

fn protocol(text: &str) -> anyhow::Result<Protocol> {
    one_of(&[("http/protobuf", Protocol::Http), ("grpc", Protocol::Grpc)], text)
}

/// The URL to post a signal to. A base URL gains the signal's path.
fn signal_url(text: &str, is_base: bool, signal: Signal, protocol: Protocol, is_insecure: bool) -> anyhow::Result<Uri> {
    let lacks_scheme = protocol == Protocol::Grpc && !text.contains("://");
    let scheme = if is_insecure { "http" } else { "https" };
    let url = parse_url(&if lacks_scheme { format!("{scheme}://{text}") } else { text.into() })?;
    let path = match (protocol, signal) {
        (Protocol::Grpc, Signal::Metrics) => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export".into(),
        (Protocol::Grpc, Signal::Traces) => "/opentelemetry.proto.collector.trace.v1.TraceService/Export".into(),
        (Protocol::Grpc, Signal::Logs) => "/opentelemetry.proto.collector.logs.v1.LogsService/Export".into(),
        _ if is_base => {
            let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
            format!("{}/v1/{}{query}", url.path().trim_end_matches('/'), signal.into_str())
        }
        _ => return Ok(url),
    };
    let mut parts = url.into_parts();
    parts.path_and_query = Some(path.parse()?);
    Ok(Uri::from_parts(parts)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The endpoints and the warnings. Each variable is given by the end of its name.
    fn read(arguments: &Arguments, interval: Option<Duration>, set: &[(&str, &str)]) -> (Vec<Endpoint>, Vec<String>) {
        let lookup = |name: &str| set.iter().find(|(key, _)| name.ends_with(key)).map(|(_, value)| value.to_string());
        let variables = Variables::new(&lookup);
        (arguments.endpoints(interval, &variables).unwrap(), variables.warnings().collect())
    }

    fn urls(variables: &[(&str, &str)]) -> Vec<String> {
        read(&Arguments::default(), None, variables).0.iter().map(|endpoint| endpoint.url.to_string()).collect()
    }

    #[test]
    fn a_shared_endpoint_gains_the_signals_path_and_its_own_does_not() {
        let variables =
            [("OTLP_ENDPOINT", "http://a/otlp/"), ("TRACES_ENDPOINT", "http://b/in"), ("LOGS_EXPORTER", "none")];
        assert_eq!(urls(&variables), ["http://a/otlp/v1/metrics", "http://b/in"]);
    }

    #[test]
    fn nothing_is_pushed_without_a_url_or_against_a_variable() {
        assert!(urls(&[("OTLP_PROTOCOL", "http/json"), ("TRACES_EXPORTER", "console")]).is_empty());
        assert!(urls(&[("OTLP_ENDPOINT", "http://a"), ("SDK_DISABLED", "TRUE")]).is_empty());
        assert!(urls(&[("LOGS_EXPORTER", "otlp")]).is_empty());
        let others =
            [("METRICS_EXPORTER", "prometheus"), ("TRACES_ENDPOINT", "b:1"), ("LOGS_EXPORTER", "console,otlp")];
        assert_eq!(urls(&[&others[..], &[("OTLP_ENDPOINT", "http://a")]].concat()), ["http://a/v1/logs"]);
    }

    #[test]
    fn an_option_beats_every_variable() {
        let arguments =
            Arguments { endpoint: Some("http://own".into()), protocol: Some(Protocol::Http), ..Arguments::default() };
        let variables = [
            ("SDK_DISABLED", "true"),
            ("TRACES_EXPORTER", "none"),
            ("LOGS_ENDPOINT", "http://other"),
            ("LOGS_PROTOCOL", "grpc"),
            ("EXPORT_INTERVAL", "9000"),
        ];
        let (endpoints, warnings) = read(&arguments, Some(Duration::from_secs(2)), &variables);
        let found: Vec<_> = endpoints.iter().map(|it| format!("{} {:?}", it.url, it.interval)).collect();
        assert_eq!(found, ["metrics", "traces", "logs"].map(|signal| format!("http://own/v1/{signal} 2s")));
        assert!(warnings.len() == 2 && warnings.iter().all(|warning| warning.contains("--otlp.signals")));
    }

    #[test]
    fn a_value_that_cannot_be_used_gives_one_warning_and_the_default() {
        let bad = [
            ("OTLP_PROTOCOL", "http/json"),
            ("OTLP_TIMEOUT", "10s"),
            ("OTLP_COMPRESSION", "zstd"),
            ("OTLP_INSECURE", "yes"),
            ("OTLP_HEADERS", "Bearer hush"),
            ("METRICS_TEMPORALITY_PREFERENCE", "delta"),
            ("METRICS_EXPORTER", "otpl"),
            ("EXPORT_INTERVAL", "0"),
        ];
        let (endpoints, warnings) =
            read(&Arguments::default(), None, &[&bad[..], &[("OTLP_ENDPOINT", "http://a")]].concat());
        let Endpoint { queue, protocol, gzip, timeout, interval, .. } = endpoints[0];
        assert_eq!((queue.signal, protocol, gzip), (Signal::Metrics, Protocol::Http, true));
        assert_eq!((timeout.as_secs(), interval.as_secs(), warnings.len()), (10, 15, bad.len()));
        assert!(!warnings.concat().contains("hush"));
    }

    #[test]
    fn what_the_specification_allows_is_taken() {
        let set = [("TRACES_ENDPOINT", "http://a"), ("OTLP_TIMEOUT", "0"), ("BSP_SCHEDULE_DELAY", "1")];
        let (endpoints, warnings) = read(&Arguments::default(), None, &set);
        assert_eq!((endpoints[0].timeout.as_secs(), endpoints[0].interval.as_millis()), (86_400, 10));
        assert!(warnings.is_empty());
    }

    #[test]
    fn grpc_without_a_scheme_is_secure_unless_told_otherwise() {
        let variables = [("OTLP_PROTOCOL", "grpc"), ("LOGS_ENDPOINT", "a:4317"), ("OTLP_INSECURE", "true")];
        assert!(urls(&variables[..2])[0].starts_with("https://a:4317/opentelemetry."));
        assert!(urls(&variables)[0].starts_with("http://a:4317/opentelemetry."));
    }
}
