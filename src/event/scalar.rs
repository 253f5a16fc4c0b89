//! JSON strings and numbers, read without building more than is needed.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Visitor};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::{Millis, Name};

/// The length that JavaScript gives this text, which is UTF-8 but for lone surrogates.
pub fn utf16_len(text: &[u8]) -> u64 {
    if text.is_ascii() {
        return text.len() as u64;
    }
    // Byte-wide sums over short runs are what the compiler vectorises.
    let units = |byte: &u8| u8::from(byte & 0xC0 != 0x80) + u8::from(*byte >= 0xF0);
    text.chunks(96).map(|run| u64::from(run.iter().map(units).fold(0, u8::wrapping_add))).sum()
}

/// Gives a function the unescaped bytes of a string. Rust's own strings cannot hold its lone surrogates.
fn with_bytes<'de, D: Deserializer<'de>, T>(deserializer: D, take: impl FnOnce(&[u8]) -> T) -> Result<T, D::Error> {
    struct Bytes<F>(F);
    impl<T, F: FnOnce(&[u8]) -> T> Visitor<'_> for Bytes<F> {
        type Value = T;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<T, E> {
            Ok(self.0(bytes))
        }
    }
    deserializer.deserialize_bytes(Bytes(take))
}

/// A string of which only the length is needed.
#[derive(Clone, Copy, Default)]
pub struct Length(pub u64);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_bytes(deserializer, |text| Self(utf16_len(text)))
    }
}

/// A prompt: its length, and a hash to tell when it changes.
#[derive(Clone, Copy, Default)]
pub struct Prompt {
    pub length: u64,
    pub fingerprint: u64,
}

impl<'de> Deserialize<'de> for Prompt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_bytes(deserializer, |text| Self { length: utf16_len(text), fingerprint: xxh3_64(text) })
    }
}

/// A string whose characters are needed. Lone surrogates become U+FFFD.
#[derive(Default)]
pub struct Lossy(pub Name);

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_bytes(deserializer, |text| {
            Self(str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text).into(), Name::new))
        })
    }
}

/// The name in a field that plugins may give any type, if it is a string.
pub fn string(raw: Option<&RawValue>) -> Option<Name> {
    name(serde_json::from_str(raw?.get()).ok())
}

/// A number of tokens. Adapters pass on whatever a provider says, so it is brought into a range where no sum overflows.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(from = "f64")]
pub struct Count(pub u64);

impl From<f64> for Count {
    fn from(count: f64) -> Self {
        Self((count as u32).into())
    }
}

/// The name, where there is one.
pub fn name(value: Option<Lossy>) -> Option<Name> {
    value.map(|lossy| lossy.0).filter(|name| !name.is_empty())
}

/// The name, or `unknown`.
pub fn name_or_unknown(value: Option<Lossy>) -> Name {
    name(value).unwrap_or(Name::const_new("unknown"))
}

/// A time from 1970 to 9999, so that it is a date and no difference of two overflows.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "i64")]
pub struct Time(pub Millis);

impl Time {
    pub const MAX: Millis = 253_402_000_000_000;
}

impl TryFrom<i64> for Time {
    type Error = &'static str;

    fn try_from(millis: i64) -> Result<Self, Self::Error> {
        (0..=Self::MAX).contains(&millis).then_some(Self(millis)).ok_or("time out of range")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn measured(json: &str) -> u64 {
        serde_json::from_str::<Length>(json).unwrap().0
    }

    #[test]
    fn escapes_and_lone_surrogates_count_one_unit_each() {
        assert_eq!(measured(r#""a\ud83d""#), 2);
        assert_eq!(measured(r#""\\u0041""#), 6);
        assert_eq!(measured(r#""\\\\\n\u0000""#), 4);
        assert_eq!(measured(r#""\ud83d\ude00😀中""#), 5);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn length_is_that_of_the_unescaped_text(text in "(?s)(.|[\\\\\"u\n\u{1}😀]){0,300}") {
            prop_assert_eq!(measured(&serde_json::to_string(&text).unwrap()), text.encode_utf16().count() as u64);
        }
    }
}
