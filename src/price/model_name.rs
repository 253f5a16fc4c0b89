//! Finds a model's own name inside the id that an LLM proxy, such as OpenRouter, gives it.
//!
//! Only additions that are known to leave the model the same are removed, and what remains must equal a whole name.
//! So `gpt-5-mini` and `gpt-5.9` never get the price of `gpt-5`.

use std::iter::successors;

use jiff::civil::Date;

use crate::model::Route;

/// Regions, clouds and makers that stand before a name, as in `us.anthropic.claude-opus-5` or `azure-gpt-5`.
const PREFIXES: [&str; 25] = [
    "anthropic",
    "apac",
    "au",
    "aws",
    "azure",
    "bedrock",
    "ca",
    "databricks",
    "eu",
    "global",
    "google",
    "in",
    "jp",
    "meta",
    "minimax",
    "mistral",
    "moonshot",
    "moonshotai",
    "openai",
    "us-gov",
    "us",
    "vertex",
    "xai",
    "xiaomi",
    "zai",
];

/// Endings that choose a host, a version or a reasoning effort.
const SUFFIXES: [&str; 19] = [
    ":cloud",
    ":exacto",
    ":floor",
    ":free",
    ":latest",
    ":nitro",
    ":online",
    ":thinking",
    "@default",
    "-free",
    "-latest",
    "-v1:0",
    "-v2:0",
    "-v1",
    "-minimal",
    "-low",
    "-medium",
    "-high",
    "-xhigh",
];

/// This limit on each side of a name bounds the work that an id from a log can cause.
const MAX_ADDITIONS: usize = 6;

/// Compares names without regard to letter case, or to the separator in `claude-opus-4.5` and `claude-opus-4-5`.
pub(super) fn same_name(left: &str, right: &str) -> bool {
    let fold = |byte: u8| if matches!(byte, b'.' | b'_' | b' ') { b'-' } else { byte.to_ascii_lowercase() };
    left.len() == right.len() && left.bytes().map(fold).eq(right.bytes().map(fold))
}

/// Returns the names to look for in the provider's own price list, best first.
///
/// Only a snapshot's date is removed, because a provider may bill `:free` or a region differently.
pub(super) fn provider_names(model: &str) -> impl Iterator<Item = &str> {
    [Some(model), without_full_date(model)].into_iter().flatten()
}

/// Returns the lower-case names to look for in the maker's price list, best first.
pub(super) fn maker_names(route: &Route) -> Vec<String> {
    let mut id = route.model.to_ascii_lowercase().to_string();
    // This route calls `kimi-k3` just `k3`.
    if route.provider == "kimi-coding" && !id.starts_with("kimi") {
        id.insert_str(0, "kimi-");
    }
    let last_segment = id.rsplit_once('/').map_or(id.as_str(), |(_, name)| name);
    successors(Some(last_segment), |name| without_prefix(name))
        .take(MAX_ADDITIONS)
        .flat_map(|name| successors(Some(name), |name| without_suffix(name)).take(MAX_ADDITIONS))
        .map(str::to_owned)
        .collect()
}

fn without_prefix(name: &str) -> Option<&str> {
    let without_tag = || Some(name.strip_prefix('[')?.split_once(']')?.1.trim_start());
    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)?.strip_prefix(['.', '-', ':'])).or_else(without_tag)
}

fn without_suffix(name: &str) -> Option<&str> {
    let without_tag = || Some(name.strip_suffix([']', ')'])?.rsplit_once(['[', '('])?.0.trim_end());
    // Thinking is a setting of Claude's, whereas `kimi-k2-thinking` is a model of its own.
    let without_thinking = || name.strip_suffix("-thinking").filter(|name| name.starts_with("claude"));
    SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .or_else(without_tag)
        .or_else(without_thinking)
        .or_else(|| without_full_date(name))
        .or_else(|| without_month_and_day(name))
}

/// Removes a date such as `-2025-10-01`, `-20251001` or `@20251001`.
fn without_full_date(name: &str) -> Option<&str> {
    ["2025-10-01".len(), "20251001".len()].into_iter().find_map(|length| {
        let (rest, date) = name.split_at_checked(name.len().checked_sub(length)?)?;
        date.parse::<Date>().ok()?;
        rest.strip_suffix(['-', '@'])
    })
}

/// Removes a date such as `-0731`. Mistral's `-2512` is a year and a month, and it names a model of its own.
fn without_month_and_day(name: &str) -> Option<&str> {
    const LEAP_YEAR: &str = "2024";
    let (rest, month_and_day) = name.rsplit_once('-').filter(|(_, date)| date.len() == "0731".len())?;
    format!("{LEAP_YEAR}{month_and_day}").parse::<Date>().ok().map(|_| rest)
}
