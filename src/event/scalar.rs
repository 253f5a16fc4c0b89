//! JSON strings and numbers, read without building more than is needed.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde_json::value::RawValue;

use super::{Millis, Name};

/// The length that JavaScript gives this text.
pub fn utf16_len(text: &str) -> u64 {
    if text.is_ascii() {
        return text.len() as u64;
    }
    // Byte-wide sums over short runs are what the compiler vectorises.
    let units = |byte: &u8| u8::from(byte & 0xC0 != 0x80) + u8::from(*byte >= 0xF0);
    text.as_bytes().chunks(96).map(|run| u64::from(run.iter().map(units).fold(0, u8::wrapping_add))).sum()
}

/// A JSON string left as it stands in the line. Rust's own strings cannot hold its lone surrogates.
#[derive(Clone, Copy, Default)]
pub struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    pub fn from_raw(raw: &'a RawValue) -> Option<Self> {
        raw.get().strip_prefix('"')?.strip_suffix('"').map(Self)
    }

    /// The characters between the quotes, escapes and all.
    pub fn escaped(self) -> &'a str {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The length in UTF-16 units once unescaped: each escape stands for exactly one.
    pub fn len(self) -> u64 {
        let bytes = self.0.as_bytes();
        let (mut overhead, mut escape_end) = (0, 0);
        for at in memchr::memchr_iter(b'\\', bytes) {
            if at >= escape_end {
                overhead += if bytes.get(at + 1) == Some(&b'u') { 5 } else { 1 };
                escape_end = at + 2;
            }
        }
        utf16_len(self.0) - overhead
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_raw(<&RawValue>::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("not a string"))
    }
}

/// A string whose characters are needed. Lone surrogates become U+FFFD.
#[derive(Default)]
pub struct Lossy(pub Name);

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Lossy;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Lossy, E> {
                Ok(Lossy(String::from_utf8_lossy(bytes).into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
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
        serde_json::from_str::<Text>(json).unwrap().len()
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
