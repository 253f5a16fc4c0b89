//! Reads `show`, the page's data and the JSON of `scan`.

use serde_json::Value;

use crate::support::*;

pub const CATEGORIES: [&str; 6] = ["system", "tool_schemas", "user", "injected", "assistant", "tool_results"];

/// The tokens by category that the metrics and tables show for a row's `context` or `sent`.
pub fn shown_tokens<'a>(row: &'a Value, estimate: &str) -> &'a Value {
    let measured = if estimate == "sent" { "measured_sent" } else { "measured" };
    row.get(measured).unwrap_or(&row[estimate])
}

pub fn page(exporter: &Exporter, path: &str) -> Value {
    let (status, body) = exporter.get(&format!("/api/{path}"));
    assert_eq!(status, 200, "{path}");
    serde_json::from_str(&body).unwrap()
}

/// The messages that the page lists for a request, or for the context as it is now.
pub fn page_messages(exporter: &Exporter, log: &Log, request: Option<u64>) -> Vec<Value> {
    let query = request.map(|request| format!("?request={request}")).unwrap_or_default();
    page(exporter, &format!("session/{}/messages{query}", log.label()))["visible"].as_array().unwrap().clone()
}

/// Waits until the page lists these sessions as a session's `subagents` or `forks`, in any order.
#[track_caller]
pub fn expect_on_page(exporter: &Exporter, parent: &Log, field: &str, children: &[&Log]) {
    let mut expected: Vec<_> = children.iter().map(|child| child.label()).collect();
    expected.sort();
    wait_for(|| {
        let session = page(exporter, &format!("session/{}", parent.label()));
        let mut listed: Vec<String> = serde_json::from_value(session[field].clone()).expect(field);
        listed.sort();
        if listed == expected { Ok(()) } else { Err(format!("{field} of {} are {listed:?}", parent.id())) }
    });
}

/// A number that `show` has rounded to three digits, such as `12.3k`. It equals the numbers that round to it.
#[derive(Debug)]
pub struct Rounded {
    value: f64,
    last_digit: f64,
}

impl Rounded {
    fn parse(text: &str) -> Self {
        let (digits, unit) = match text.split_at(text.len() - 1) {
            (digits, "k") => (digits, 1e3),
            (digits, "M") => (digits, 1e6),
            _ => (text, 1.0),
        };
        let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        Self { value: digits.parse::<f64>().expect(text) * unit, last_digit: unit / 10_f64.powi(decimals as i32) }
    }
}

impl PartialEq<f64> for Rounded {
    fn eq(&self, exact: &f64) -> bool {
        (self.value - exact).abs() <= self.last_digit * 0.500_001
    }
}

/// A row in the table of visible messages.
#[derive(Debug)]
pub struct ShownMessage {
    pub seq: u64,
    pub source: String,
    pub tokens: Rounded,
    pub rent: Rounded,
}

/// What `show` printed.
pub struct Shown(pub String);

impl Shown {
    pub fn of(home: &Home, arguments: &[&str]) -> Self {
        let output = command().arg("show").arg("--store").arg(home.path()).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self(String::from_utf8(output.stdout).unwrap())
    }

    /// The sorted ids in the line that starts with `subagents: ` or `forks: `.
    pub fn children(&self, heading: &str) -> Vec<&str> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(heading)?.strip_prefix(": "));
        let mut ids: Vec<_> = line.into_iter().flat_map(|line| line.split(", ")).collect();
        ids.sort_unstable();
        ids
    }

    /// The phrases of the lines that open the output, such as `3 requests`.
    pub fn phrases(&self) -> Vec<&str> {
        self.0.lines().take_while(|line| !line.is_empty()).flat_map(|line| line.split(" · ")).collect()
    }

    /// The number that follows some words, as in `cost $0.25`.
    pub fn number_after(&self, words: &str) -> Option<Rounded> {
        Some(Rounded::parse(self.0.split_once(words)?.1.split_whitespace().next()?.trim_end_matches([',', '+'])))
    }

    /// A category's tokens in the table of the context's parts.
    pub fn category(&self, category: &str) -> Rounded {
        let table = self.0.split_once("\nPART ").expect(&self.0).1;
        Rounded::parse(table.split_whitespace().skip_while(|word| *word != category).nth(1).expect(&self.0))
    }

    pub fn messages(&self) -> Vec<ShownMessage> {
        let mut lines = self.0.split_once("\nVisible: ").expect(&self.0).1.lines().skip(1);
        let titles = lines.next().unwrap();
        let end_of = |title: &str| titles.find(title).expect(titles) + title.len();
        let row = |line: &str| {
            // Numbers end where their title ends, and names start where it starts.
            let number = |title| line[..end_of(title)].rsplit(' ').next().unwrap();
            let source = titles.find("FROM").and_then(|start| line[start..].split(' ').next()).unwrap_or_default();
            ShownMessage {
                seq: number("SEQ").parse().expect(line),
                source: source.into(),
                tokens: Rounded::parse(number("TOKENS")),
                rent: Rounded::parse(number("RENT")),
            }
        };
        lines.take_while(|line| !line.starts_with("+: ")).map(row).collect()
    }
}
