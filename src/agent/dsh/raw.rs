//! A JSON value, checked and left as it stands in the line.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::de::StrRead;

/// The name by which `serde_json::value::RawValue` asks serde_json for a value's text. The name is private, so
/// `Cargo.toml` pins the version of serde_json.
const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// As `&RawValue`, which parses the text a second time in case it came from another deserializer.
#[derive(Debug, Clone, Copy)]
pub struct Raw<'a>(pub &'a str);

impl<'a> Raw<'a> {
    pub const EMPTY_OBJECT: Self = Self("{}");
    pub const NULL: Self = Self("null");

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn parse<T: Deserialize<'a>>(self) -> serde_json::Result<T> {
        serde_json::from_str(self.0)
    }

    pub fn deserializer(self) -> serde_json::Deserializer<StrRead<'a>> {
        serde_json::Deserializer::from_str(self.0)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Span;
        impl<'de> Visitor<'de> for Span {
            type Value = Raw<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("JSON from serde_json")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut wrapper: A) -> Result<Raw<'de>, A::Error> {
                let entry = wrapper.next_entry::<IgnoredAny, &str>()?;
                entry.map(|(_, text)| Raw(text)).ok_or_else(|| de::Error::invalid_length(0, &self))
            }
        }
        deserializer.deserialize_newtype_struct(RAW_VALUE, Span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_checked_and_kept_as_it_stands() {
        let values: Vec<Raw> = serde_json::from_str(r#"[ {"a": [1e400]} ,"\ud83d\n"]"#).unwrap();
        assert_eq!(Vec::from_iter(values.iter().map(|raw| raw.0)), [r#"{"a": [1e400]}"#, r#""\ud83d\n""#]);
        for unsound in [r#"{"a":}"#, r#""\x""#, "\"\u{1}\"", "[1"] {
            assert!(serde_json::from_str::<Raw>(unsound).is_err(), "{unsound}");
        }
    }
}
