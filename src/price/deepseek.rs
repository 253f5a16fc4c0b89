//! DeepSeek's prices. No catalog can express its weekends and holidays, so they have a table of their own.

use std::sync::LazyLock;

use serde::Deserialize;

use super::calendar::DaysOff;
use super::model_name::same_name;
use super::period::Period;
use super::rule::PriceRule;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    /// The oldest price comes first.
    price: Vec<PriceRule>,
    days_off: DaysOff,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("deepseek.toml")).expect("the embedded table is valid"));

/// Returns the prices of the model with this name, newest first.
pub(super) fn periods(name: &str) -> Vec<Period> {
    let has_name = |rule: &&PriceRule| rule.models.iter().any(|model| same_name(model.get_ref().text(), name));
    TABLE.price.iter().rev().filter(has_name).filter_map(PriceRule::own_period).cloned().collect()
}

pub(super) fn days_off() -> &'static DaysOff {
    &TABLE.days_off
}
