//! Reads a value that is not as expected, by leaving out the parts that cannot be read.
//!
//! It needs no list of fields. It runs the usual reader again and again, and each time hides the innermost part at
//! which that reader failed. A field that is hidden gets its default. If it has none, the part around it goes next.

use std::cell::RefCell;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Error;

use super::error::skip_cause;
use super::members::{Items, Object};
use super::raw::Raw;
use crate::model::SkipCause;

/// After this many tries, the part around the one that fails is hidden. So a long list of odd items goes as a whole.
const TRIES_PER_LEVEL: usize = 8;
const MAX_TRIES: usize = 8 * TRIES_PER_LEVEL;

/// What `read` makes of the value, and why parts were left out, if any were.
pub fn read<'a, T>(
    json: Raw<'a>,
    read: impl Fn(Part<'a, '_>) -> Result<T, Error>,
) -> Result<(T, Option<SkipCause>), SkipCause> {
    let mut search = Search::default();
    let mut cause = None;
    for tries in 0..MAX_TRIES {
        let error = match read(Part { json, search: &search }) {
            Ok(value) => return Ok((value, cause)),
            Err(error) => error,
        };
        let first_cause = *cause.get_or_insert(skip_cause(&error));
        let failed = search.failed.take();
        match failed.get(tries / TRIES_PER_LEVEL).or(failed.last()) {
            Some(&part) => search.hidden.push(part),
            None => {
                let empty = read(Part { json: Raw::EMPTY_OBJECT, search: &search });
                return empty.map(|value| (value, cause)).map_err(|_| first_cause);
            }
        }
    }
    Err(SkipCause::Limit)
}

/// A part is known by the address of its text.
#[derive(Default)]
struct Search {
    hidden: Vec<*const u8>,
    /// The parts that the latest error passed through, innermost first.
    failed: RefCell<Vec<*const u8>>,
}

impl Search {
    fn shows(&self, json: Raw) -> bool {
        !self.hidden.contains(&json.0.as_ptr())
    }
}

/// A deserializer for a part of the value.
#[derive(Clone, Copy)]
pub struct Part<'a, 's> {
    json: Raw<'a>,
    search: &'s Search,
}

impl<'a> Part<'a, '_> {
    fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).inspect_err(|_| self.search.failed.borrow_mut().push(self.json.0.as_ptr()))
    }
}

/// Passes these methods on to serde_json.
macro_rules! as_usual {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            self.json.deserializer().$method(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Part<'a, '_> {
    type Error = Error;

    as_usual!(deserialize_any deserialize_ignored_any);

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        enum identifier
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.json.0 == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        self.json.deserializer().deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Items::<Raw>(mut items) = self.json.parse()?;
        items.retain(|&item| self.search.shows(item));
        visitor.visit_seq(Elements { items: items.into_iter(), search: self.search })
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Object(mut fields) = self.json.parse()?;
        fields.retain(|&(_, value)| self.search.shows(value));
        visitor.visit_map(Fields { fields: fields.into_iter(), value: self })
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }
}

struct Elements<'a, 's> {
    items: std::vec::IntoIter<Raw<'a>>,
    search: &'s Search,
}

impl<'a> SeqAccess<'a> for Elements<'a, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.items.next().map(|json| Part { json, search: self.search }.read(seed)).transpose()
    }
}

struct Fields<'a, 's> {
    fields: std::vec::IntoIter<(Raw<'a>, Raw<'a>)>,
    /// The value of the latest key.
    value: Part<'a, 's>,
}

impl<'a> MapAccess<'a> for Fields<'a, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.fields.next() else { return Ok(None) };
        self.value.json = value;
        seed.deserialize(&mut key.deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value.read(seed)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Order {
        count: u32,
        lines: Vec<OrderLine>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct OrderLine {
        id: u32,
    }

    fn order(json: &str) -> (Order, Option<SkipCause>) {
        read(Raw(json), |part| Order::deserialize(part)).unwrap()
    }

    #[test]
    fn only_what_cannot_be_read_is_left_out() {
        let expected = Order { count: 0, lines: vec![OrderLine { id: 2 }] };
        let odd = r#"{"count":"x","lines":[{"id":null},{"id":2},7]}"#;
        assert_eq!(order(odd), (expected, Some(SkipCause::InvalidField)));
        assert_eq!(order(r#"{"count":1}"#), (Order { count: 1, lines: vec![] }, None));
        assert_eq!(order("null"), (Order::default(), Some(SkipCause::InvalidField)));
    }

    #[test]
    fn a_long_list_of_odd_items_goes_as_a_whole() {
        let json = format!(r#"{{"lines":[{}{{}}],"count":3}}"#, r#"{"id":"x"},"#.repeat(500));
        assert_eq!(order(&json).0, Order { count: 3, lines: vec![] });
    }
}
