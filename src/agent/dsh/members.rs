//! JSON arrays and objects with a limit on their members, since a few kilobytes of zstd can hold millions.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::error::{MAX_MEMBERS, TOO_MANY};
use super::raw::Raw;

/// The items of an array.
pub struct Items<T>(pub Vec<T>);

/// The keys and values of an object, as they stand in the line.
#[derive(Default)]
pub struct Object<'a>(pub Vec<(Raw<'a>, Raw<'a>)>);

impl<'a> Object<'a> {
    /// The value of a key that needs no escapes.
    pub fn get(&self, key: &str) -> Option<Raw<'a>> {
        self.0.iter().find(|(quoted, _)| quoted.0.trim_matches('"') == key).map(|&(_, value)| value)
    }

    /// The object's JSON, with this value for the key.
    pub fn with(&self, key: &str, json: &str) -> String {
        let others = self.0.iter().filter(|(quoted, _)| quoted.0.trim_matches('"') != key);
        let others: String = others.flat_map(|(key, value)| [key.0, ":", value.0, ","]).collect();
        format!(r#"{{{others}"{key}":{json}}}"#)
    }
}

fn collect<T, E: de::Error>(mut next: impl FnMut() -> Result<Option<T>, E>) -> Result<Vec<T>, E> {
    let mut members = Vec::new();
    while let Some(member) = next()? {
        if members.len() == MAX_MEMBERS {
            return Err(E::custom(TOO_MANY));
        }
        members.push(member);
    }
    Ok(members)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Items<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Array<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Array<T> {
            type Value = Items<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Items<T>, A::Error> {
                collect(|| items.next_element()).map(Items)
            }
        }
        deserializer.deserialize_seq(Array(PhantomData))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = Object<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Object<'de>, A::Error> {
                collect(|| fields.next_entry()).map(Object)
            }
        }
        deserializer.deserialize_map(Entries)
    }
}
