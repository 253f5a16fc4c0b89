//! Lists of attributes, in which what is unknown is left out.

use std::time::Duration;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue};

use crate::model::{MAX_LABEL_CHARS, Millis, Name, truncated};

pub fn nanos(time: Millis) -> u64 {
    (time.max(0) as u64).saturating_mul(1_000_000)
}

#[derive(Clone, Default)]
pub struct Attributes(pub Vec<KeyValue>);

impl Attributes {
    pub fn with(mut self, key: &str, value: impl Attribute) -> Self {
        let value = value.value().map(|value| Some(AnyValue { value: Some(value) }));
        self.0.extend(value.map(|value| KeyValue { key: key.into(), value, ..Default::default() }));
        self
    }
}

pub trait Attribute {
    fn value(self) -> Option<Value>;
}

impl Attribute for &str {
    fn value(self) -> Option<Value> {
        Some(Value::StringValue(self.into()))
    }
}

/// A name comes from a log, and is cut like a label.
impl Attribute for &Name {
    fn value(self) -> Option<Value> {
        truncated(self, MAX_LABEL_CHARS).value()
    }
}

impl Attribute for i64 {
    fn value(self) -> Option<Value> {
        Some(Value::IntValue(self))
    }
}

impl Attribute for u64 {
    fn value(self) -> Option<Value> {
        i64::try_from(self).ok().value()
    }
}

impl Attribute for u32 {
    fn value(self) -> Option<Value> {
        i64::from(self).value()
    }
}

impl Attribute for f64 {
    fn value(self) -> Option<Value> {
        Some(Value::DoubleValue(self))
    }
}

/// In seconds.
impl Attribute for Duration {
    fn value(self) -> Option<Value> {
        (self.as_millis() as f64 / 1000.0).value()
    }
}

/// A flag is absent unless it is set.
impl Attribute for bool {
    fn value(self) -> Option<Value> {
        self.then_some(Value::BoolValue(true))
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn value(self) -> Option<Value> {
        self?.value()
    }
}

impl<T: Attribute> Attribute for [T; 1] {
    fn value(self) -> Option<Value> {
        Some(Value::ArrayValue(ArrayValue { values: self.map(|item| AnyValue { value: item.value() }).into() }))
    }
}
