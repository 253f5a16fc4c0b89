//! JSON strings and numbers, read without building more than is needed.

use std::borrow::Cow;

use serde::de::{self, Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64;

use super::raw::Raw;
use crate::model::{Millis, Name, TextLength, UNKNOWN};

/// The compiler vectorises sums in single bytes, which runs of this length cannot overflow.
const RUN: usize = 128;

/// The length that JavaScript gives this text.
pub fn text_length(text: &str) -> TextLength {
    if text.is_ascii() {
        return TextLength { ascii: text.len() as u64, other: 0 };
    }
    let mut length = TextLength::default();
    for run in text.as_bytes().chunks(RUN) {
        let mut ascii = 0_u8;
        let mut other = 0_u8;
        for &byte in run {
            ascii += u8::from(byte < 0x80);
            other += u8::from(byte >= 0xC0) + u8::from(byte >= 0xF0);
        }
        length += TextLength { ascii: ascii.into(), other: other.into() };
    }
    length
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
    fn length(self) -> TextLength {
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
        let mut length = text_length(&self.0[1..self.0.len() - 1]);
        if is_plain {
            length.ascii -= backslashes;
            return length;
        }
        without_escapes(length, bytes)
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

/// Corrects the length of a string as it is written to that of the string that it stands for.
fn without_escapes(mut length: TextLength, quoted: &[u8]) -> TextLength {
    let mut escape_end = 0;
    for at in memchr::memchr_iter(b'\\', quoted) {
        if at < escape_end {
            continue;
        }
        escape_end = at + 2;
        match quoted[at + 1..] {
            [b'u', b'0', b'0', b'0'..=b'7', ..] => length.ascii -= 5,
            [b'u', ..] => {
                length.ascii -= 6;
                length.other += 1;
            }
            _ => length.ascii -= 1,
        }
    }
    length
}

/// A string of which only the length is needed.
#[derive(Clone, Copy, Default)]
pub struct Length(pub TextLength);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Quoted::deserialize(deserializer).map(|text| Self(text.length()))
    }
}

/// A prompt: its length, and a hash to tell when it changes.
#[derive(Clone, Copy, Default)]
pub struct Prompt {
    pub length: TextLength,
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
        serde_json::from_str::<Length>(json).unwrap().0.units()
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
            let ascii = text.bytes().filter(u8::is_ascii).count() as u64;
            let expected = TextLength { ascii, other: text.encode_utf16().count() as u64 - ascii };
            let all_escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            for json in [serde_json::to_string(&text).unwrap(), format!("\"{all_escaped}\"")] {
                prop_assert_eq!(serde_json::from_str::<Length>(&json).unwrap().0, expected);
            }
        }
    }
}
