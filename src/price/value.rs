//! Values that check themselves as they are read, so that an error points at their line.

use serde::Deserialize;

/// A rate or a factor. It has an upper limit so that no cost can reach infinity, which a counter never leaves.
#[derive(Deserialize, Clone, Copy, Debug)]
#[serde(try_from = "f64")]
pub(super) struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (0.0..=1e6).contains(&value).then_some(Amount(value)).ok_or("expected a number from 0 to 1000000")
    }
}

/// A list with at least one item.
#[derive(Deserialize, Clone, Debug)]
#[serde(try_from = "Vec<T>")]
pub(super) struct NonEmpty<T>(pub Vec<T>);

impl<T> TryFrom<Vec<T>> for NonEmpty<T> {
    type Error = &'static str;

    fn try_from(items: Vec<T>) -> Result<Self, Self::Error> {
        if items.is_empty() { Err("expected at least one item") } else { Ok(NonEmpty(items)) }
    }
}
