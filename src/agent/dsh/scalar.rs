//! JSON strings and numbers, read without building more than is needed.

use std::borrow::Cow;

use serde::de::{self, Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64;

use super::raw::Raw;
use crate::model::{Millis, Name, UNKNOWN};

/// The compiler vectorises sums in single bytes, which runs of this length cannot overflow.
const RUN: usize = 128;

/// The length that JavaScript gives this text.
pub fn utf16_len(text: &str) -> u64 {
    if text.is_ascii() {
        return text.len() as u64;
    }
    let units = |byte: &u8| u8::from(byte & 0xC0 != 0x80) + u8::from(*byte >= 0xF0);
    text.as_bytes().chunks(RUN).map(|run| u64::from(run.iter().map(units).fold(0, u8::wrapping_add))).sum()
}

/// A JSON string as it stands in the line, quotes and escapes included.
#[derive(Clone, Copy)]
struct Quoted<'a>(&'a str);

impl<'de> Deserialize<'de> for Quoted<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(Raw::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("not a string"))
    }
}

impl<'a> Quoted<'a> {
    fn of(Raw(json): Raw<'a>) -> Option<Self> {
        json.starts_with('"').then_some(Self(json))
    }

    /// Its length once unescaped. Each escape stands for one UTF-16 unit.
    fn length(self) -> u64 {
        let bytes = self.0.as_bytes();
        // Without `\\` and `\u`, each backslash is all the syntax of its escape, and a plain count will do.
        let (mut backslashes, mut is_plain) = (0, true);
        for (run, next) in bytes.chunks(RUN).zip(bytes[1..].chunks(RUN)) {
            let (mut count, mut others) = (0_u8, 0_u8);
            for (&byte, &next) in run.iter().zip(next) {
                count += u8::from(byte == b'\\');
                others |= u8::from(byte == b'\\') & (u8::from(next == b'\\') | u8::from(next == b'u'));
            }
            (backslashes, is_plain) = (backslashes + u64::from(count), is_plain && others == 0);
        }
        utf16_len(self.0) - 2 - if is_plain { backslashes } else { escape_syntax(bytes) }
    }

    fn unescaped(self) -> Name {
        #[derive(serde::Deserialize)]
        struct Bytes<'a>(#[serde(borrow)] Cow<'a, [u8]>);

        if !self.0.contains('\\') {
            return Name::new(&self.0[1..self.0.len() - 1]);
        }
        // Only bytes can hold a lone surrogate.
        let Bytes(bytes) = serde_json::from_str(self.0).expect("the string has been checked");
        String::from_utf8_lossy(&bytes).into()
    }
}

/// By how many bytes the escapes of a string are longer than one.
fn escape_syntax(quoted: &[u8]) -> u64 {
    let (mut syntax, mut escape_end) = (0, 0);
    for at in memchr::memchr_iter(b'\\', quoted) {
        if at >= escape_end {
            syntax += if quoted[at + 1] == b'u' { 5 } else { 1 };
            escape_end = at + 2;
        }
    }
    syntax
}

/// A string of which only the length is needed.
#[derive(Clone, Copy, Default)]
pub struct Length(pub u64);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Quoted::deserialize(deserializer).map(|text| Self(text.length()))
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
        Quoted::deserialize(deserializer)
            .map(|text| Self { length: text.length(), fingerprint: xxh3_64(text.0.as_bytes()) })
    }
}

/// A string whose characters are needed. Lone surrogates become U+FFFD.
#[derive(Default)]
pub struct Lossy(pub Name);

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Quoted::deserialize(deserializer).map(|text| Self(text.unescaped()))
    }
}

/// The name in a field that plugins may give any type, if it is a string.
pub fn string(raw: Option<Raw>) -> Option<Name> {
    Some(Quoted::of(raw?)?.unescaped()).filter(|name| !name.is_empty())
}

/// Reads a field as [`string`] does.
pub fn if_string<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Name>, D::Error> {
    Option::deserialize(deserializer).map(string)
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
    name(value).unwrap_or(UNKNOWN)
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
        fn length_is_that_of_the_unescaped_text(text in "(?s)(.|[\\\\\"u\n\u{1}😀]){0,300}|[a\"u\n中]{0,300}") {
            prop_assert_eq!(measured(&serde_json::to_string(&text).unwrap()), text.encode_utf16().count() as u64);
        }
    }
}
