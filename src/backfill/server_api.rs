//! Asks a Prometheus or a VictoriaMetrics what it holds and what it will keep. Other servers give no answer.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::released::SenderName;
use crate::metrics::RUN_LABEL;
use crate::model::{DAY, HOUR, MINUTE, Millis};
use crate::push::client::Client;

/// Where those servers take metrics. Their other APIs are beside these paths.
const WRITE_PATHS: [&str; 3] = ["/api/v1/write", "/api/v1/otlp/v1/metrics", "/opentelemetry/v1/metrics"];

/// Every run that adds requests or money has one of these metrics.
const MAIN_METRICS: &str = "dsh_requests_total|dsh_cost_usd_total|dsh_list_cost_usd_total";

/// A setting that limits the age of the samples that a server keeps.
pub struct AgeLimit {
    pub setting: &'static str,
    pub age: Millis,
}

#[derive(Default)]
pub struct ServerSettings {
    /// The strictest limit.
    pub limit: Option<AgeLimit>,
    /// It is a Prometheus without any recent sample.
    pub is_empty: bool,
}

/// A run of which a server has counters.
pub struct HeldRun {
    pub sender: SenderName,
    /// It is empty for the series of a version that had no runs.
    pub label: String,
}

pub struct ServerApi<'a>(pub &'a Client);

impl ServerApi<'_> {
    /// The path under which the server's APIs are.
    fn root(&self) -> Option<&str> {
        let path = self.0.endpoint.url.path().trim_end_matches('/');
        WRITE_PATHS.iter().find_map(|write_path| path.strip_suffix(write_path))
    }

    fn get(&self, path: &str) -> Option<String> {
        self.0.get(&format!("{}{path}", self.root()?))
    }

    fn data(&self, path: &str) -> Option<Json> {
        Some(serde_json::from_str::<Json>(&self.get(path)?).ok()?.get_mut("data")?.take())
    }

    /// The runs with samples since a time: all those of this sender, and those of any sender that have these labels.
    pub fn runs(&self, sender: &SenderName, labels: &[&str], since: Millis, now: Millis) -> Option<Vec<HeldRun>> {
        let seconds = (now - since + HOUR) / 1000;
        let having =
            |matchers: String| format!(r#"last_over_time({{__name__=~"{MAIN_METRICS}",{matchers}}}[{seconds}s])"#);
        let own = having(backfill_matchers(sender));
        let labelled = having(format!(r#"{RUN_LABEL}!="",{RUN_LABEL}=~"{}""#, labels.join("|")));
        let query = format!("count by (job, instance, {RUN_LABEL}) ({own} or {labelled})");
        let query = utf8_percent_encode(&query, NON_ALPHANUMERIC);
        let data = self.data(&format!("/api/v1/query?query={query}&time={}&nocache=1", now / 1000 + 1))?;
        let held_run = |series: &Json| {
            let label = |name: &str| series["metric"][name].as_str().unwrap_or_default().to_owned();
            HeldRun { sender: (label("job"), label("instance")), label: label(RUN_LABEL) }
        };
        Some(data["result"].as_array()?.iter().map(held_run).collect())
    }

    pub fn settings(&self) -> ServerSettings {
        self.prometheus_settings().or_else(|| self.victoria_metrics_settings()).unwrap_or_default()
    }

    fn prometheus_settings(&self) -> Option<ServerSettings> {
        // The retention reads "15d", "15d or 1GiB" or "1GiB".
        let runtime = self.data("/api/v1/status/runtimeinfo")?;
        let retention = runtime["storageRetention"].as_str()?.split(' ').next().and_then(parse_duration);
        let retention = retention.map(|age| AgeLimit { setting: "--storage.tsdb.retention.time", age });

        let config = self.data("/api/v1/status/config")?;
        let mut lines = config["yaml"].as_str()?.lines();
        let window = lines.find_map(|line| parse_duration(line.trim().strip_prefix("out_of_order_time_window: ")?));
        // Without a window, Prometheus takes the samples of about the last hour.
        let window = AgeLimit { setting: "storage.tsdb.out_of_order_time_window", age: window.unwrap_or(0).max(HOUR) };

        let is_empty = self.data("/api/v1/status/tsdb").is_some_and(|tsdb| tsdb["headStats"]["numSeries"] == 0);
        let limit = retention.into_iter().chain([window]).min_by_key(|limit| limit.age);
        Some(ServerSettings { limit, is_empty })
    }

    fn victoria_metrics_settings(&self) -> Option<ServerSettings> {
        let metrics = self.get("/metrics")?;
        let (_, rest) = metrics.split_once(r#"flag{name="retentionPeriod", value=""#)?;
        let age = parse_duration(rest.split('"').next()?)?;
        Some(ServerSettings { limit: Some(AgeLimit { setting: "-retentionPeriod", age }), is_empty: false })
    }

    /// The shell command that deletes a sender's backfilled series, or those of one run. It holds no secret.
    pub fn delete_command(&self, sender: &SenderName, run: Option<&str>) -> String {
        let root = self.0.endpoint.url_without_secrets(self.root().unwrap_or_default());
        let run = run.map(|label| format!(",{RUN_LABEL}={label:?}")).unwrap_or_default();
        let selector = format!("match[]={{{}{run}}}", backfill_matchers(sender));
        let url = format!("{root}/api/v1/admin/tsdb/delete_series");
        format!("curl --fail-with-body {} --data-urlencode {}", shell_quoted(&url), shell_quoted(&selector))
    }
}

fn backfill_matchers((job, instance): &SenderName) -> String {
    format!(r#"origin="backfill",job={},instance={}"#, Json::from(job.as_str()), Json::from(instance.as_str()))
}

fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Reads a duration such as `1y` or `1d12h`. To VictoriaMetrics, a bare number is months of 31 days.
fn parse_duration(text: &str) -> Option<Millis> {
    let is_in_number = |character: char| character.is_ascii_digit() || character == '.';
    let numbers = text.split(|character| !is_in_number(character)).filter(|number| !number.is_empty());
    let mut units = text.split(is_in_number).filter(|unit| !unit.is_empty());
    let terms = numbers.map(|number| {
        let unit = match units.next() {
            Some("ms") => 1,
            Some("s") => 1000,
            Some("m") => MINUTE,
            Some("h") => HOUR,
            Some("d") => DAY,
            Some("w") => 7 * DAY,
            Some("M") | None => 31 * DAY,
            Some("y") => 365 * DAY,
            Some(_) => return None,
        };
        Some((number.parse::<f64>().ok()? * unit as f64) as Millis)
    });
    terms.sum::<Option<Millis>>().filter(|duration| *duration > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_of_both_servers_are_read_and_sizes_are_not() {
        let read = ["15d", "1d12h", "1y", "1", "0.5y", "1GiB", "512MiB", "0s", ""].map(parse_duration);
        let expected = [15 * DAY, 36 * HOUR, 365 * DAY, 31 * DAY, 365 * DAY / 2].map(Some);
        assert_eq!((&read[..5], &read[5..]), (&expected[..], &[None; 4][..]));
    }
}
