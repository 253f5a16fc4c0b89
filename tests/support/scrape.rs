//! Reads the Prometheus text format, and refuses a selector with a name that does not exist.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::LazyLock;

/// A metric as `dsh-exporter metrics` describes it.
#[derive(Debug)]
pub struct Documented {
    pub kind: String,
    pub labels: BTreeSet<String>,
}

/// Every metric of the binary under test, by name.
pub static METRICS: LazyLock<BTreeMap<String, Documented>> = LazyLock::new(|| {
    let output = Command::new(env!("CARGO_BIN_EXE_dsh-exporter")).env_clear().arg("metrics").output().unwrap();
    let reference = String::from_utf8(output.stdout).unwrap();
    let code_spans = |text: &str| text.split('`').skip(1).step_by(2).map(str::to_owned).collect::<Vec<_>>();
    let mut metrics = BTreeMap::new();
    for section in reference.split("\n## ") {
        let shared = section.lines().find(|line| line.starts_with("Labelled ")).map(code_spans).unwrap_or_default();
        for row in section.lines().filter_map(|line| line.strip_prefix("| `")) {
            let (name, description) = row.split(" | ").next().unwrap().split_once("`<br>").unwrap();
            let kind = description.split(' ').next().unwrap().to_owned();
            let labels = shared.iter().cloned().chain(code_spans(description)).collect();
            metrics.insert(name.to_owned(), Documented { kind, labels });
        }
    }
    metrics
});

/// The metric that a series of this name belongs to.
fn documented(name: &str) -> Option<&'static Documented> {
    let histogram = ["_bucket", "_sum", "_count"].iter().find_map(|suffix| METRICS.get(name.strip_suffix(suffix)?));
    histogram.filter(|metric| metric.kind == "histogram").or(METRICS.get(name).filter(|it| it.kind != "histogram"))
}

#[derive(Debug, Clone, PartialEq)]
pub struct Point {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
    pub time: Option<i64>,
}

#[derive(Debug, Clone)]
pub struct Scrape {
    pub text: String,
    pub points: Vec<Point>,
}

/// Splits `name{a="b"} rest`.
fn series(text: &str) -> (String, BTreeMap<String, String>, &str) {
    let (name, mut rest) = text.split_at(text.find(['{', ' ']).unwrap_or(text.len()));
    let mut labels = BTreeMap::new();
    while let Some(label) = rest.strip_prefix(['{', ',']) {
        let (key, quoted) = label.split_once("=\"").unwrap();
        let (mut value, mut chars) = (String::new(), quoted.chars());
        loop {
            match chars.next().unwrap() {
                '"' => break,
                '\\' => value.push(chars.next().map(|c| if c == 'n' { '\n' } else { c }).unwrap()),
                c => value.push(c),
            }
        }
        labels.insert(key.to_owned(), value);
        rest = chars.as_str();
    }
    (name.to_owned(), labels, rest.trim_start_matches('}'))
}

impl Scrape {
    pub fn parse(text: String) -> Self {
        let point = |line| {
            let (name, labels, rest) = series(line);
            let mut numbers = rest.split_whitespace();
            let value = numbers.next().unwrap().parse().unwrap();
            Point { name, labels, value, time: numbers.next().map(|time| time.parse().unwrap()) }
        };
        let points = text.split_terminator('\n').filter(|line| !line.starts_with('#')).map(point).collect();
        Self { text, points }
    }

    /// Panics on a misspelt name, which would otherwise match nothing and pass for a sum of 0.
    #[track_caller]
    fn check_names<'a>(&self, name: &str, labels: impl IntoIterator<Item = &'a str>) {
        let metric = documented(name);
        let is_process_metric = name.starts_with("process_") && self.points.iter().any(|point| point.name == name);
        assert!(metric.is_some() || is_process_metric, "no metric is named {name}");
        for label in labels {
            let is_documented = metric.is_some_and(|metric| metric.labels.contains(label));
            let is_bound = label == "le" && name.ends_with("_bucket");
            // A gateway adds `sender`, and a restored state `generation`. A store's labels can have any name, so only a series can vouch for them.
            let is_added = ["sender", "generation"].contains(&label)
                || self.points.iter().any(|point| point.name == name && point.labels.contains_key(label));
            assert!(is_documented || is_bound || is_added, "{name} has no label named {label}");
        }
    }

    /// The points that match a selector such as `dsh_usage_tokens_total{type="input"}`.
    #[track_caller]
    pub fn select(&self, selector: &str) -> Vec<&Point> {
        let (name, labels, _) = series(selector);
        self.check_names(&name, labels.keys().map(String::as_str));
        let matches = |point: &&Point| labels.iter().all(|(key, value)| point.labels.get(key) == Some(value));
        self.points.iter().filter(|point| point.name == name).filter(matches).collect()
    }

    /// Their sum, which is 0 if there are none.
    #[track_caller]
    pub fn sum(&self, selector: &str) -> f64 {
        self.select(selector).iter().map(|point| point.value).sum()
    }

    /// Their sums by some labels, whose values are joined with `/`, as a JSON object of whole numbers without the zeros.
    #[track_caller]
    pub fn sums_by(&self, selector: &str, labels: &[&str]) -> serde_json::Value {
        self.check_names(&series(selector).0, labels.iter().copied());
        let mut sums = BTreeMap::<String, i64>::new();
        for point in self.select(selector).into_iter().filter(|point| point.value != 0.0) {
            assert_eq!(point.value.fract(), 0.0, "{point:?}");
            let values: Vec<_> = labels.iter().map(|&label| point.labels[label].as_str()).collect();
            *sums.entry(values.join("/")).or_default() += point.value as i64;
        }
        serde_json::json!(sums)
    }
}
