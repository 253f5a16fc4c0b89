//! Reads the Prometheus text format.

use std::collections::BTreeMap;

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

    /// The points that match a selector such as `dsh_usage_tokens_total{type="input"}`.
    pub fn select(&self, selector: &str) -> Vec<&Point> {
        let (name, labels, _) = series(selector);
        let matches = |point: &&Point| labels.iter().all(|(key, value)| point.labels.get(key) == Some(value));
        self.points.iter().filter(|point| point.name == name).filter(matches).collect()
    }

    /// Their sum, which is 0 if there are none.
    pub fn sum(&self, selector: &str) -> f64 {
        self.select(selector).iter().map(|point| point.value).sum()
    }

    /// Their sums by some labels, whose values are joined with `/`, as a JSON object of whole numbers without the zeros.
    pub fn sums_by(&self, selector: &str, labels: &[&str]) -> serde_json::Value {
        let mut sums = BTreeMap::<String, i64>::new();
        for point in self.select(selector).into_iter().filter(|point| point.value != 0.0) {
            assert_eq!(point.value.fract(), 0.0, "{point:?}");
            let values: Vec<_> = labels.iter().map(|&label| point.labels[label].as_str()).collect();
            *sums.entry(values.join("/")).or_default() += point.value as i64;
        }
        serde_json::json!(sums)
    }
}
