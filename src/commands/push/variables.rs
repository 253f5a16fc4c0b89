//! Reads OpenTelemetry's variables. As their specification says, an invalid value is ignored with a warning.
//! It may be meant for another program, and must not stop the exporter.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::Context;

use crate::encode::Identity;
use crate::push::client::parse_pairs;

pub struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// A set, because three signals read the same variable and its warning should appear once.
    warnings: RefCell<BTreeSet<String>>,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, warnings: RefCell::default() }
    }

    pub fn warnings(self) -> impl Iterator<Item = String> {
        self.warnings.into_inner().into_iter()
    }

    pub fn is_set(&self, name: &str) -> bool {
        (self.lookup)(name).is_some()
    }

    /// The value of the first of these variables that has a usable one.
    pub fn first<T>(&self, names: &[impl AsRef<str>], parse: impl Fn(&str) -> anyhow::Result<T>) -> Option<T> {
        names.iter().map(AsRef::as_ref).find_map(|name| {
            let warn = |error| self.warnings.borrow_mut().insert(format!("ignoring {name}: {error:#}"));
            parse((self.lookup)(name)?.trim()).map_err(warn).ok()
        })
    }

    /// The job, instance and resource attributes. The instance is empty unless a variable names one.
    pub fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        for (key, value) in self.first(&["OTEL_RESOURCE_ATTRIBUTES"], parse_pairs).unwrap_or_default() {
            match key.as_str() {
                _ if value.is_empty() => {}
                "service.name" => identity.service = value,
                "service.namespace" => identity.namespace = Some(value),
                "service.instance.id" => identity.instance = value,
                "job" | "instance" => {
                    let warning = format!("ignoring `{key}` in OTEL_RESOURCE_ATTRIBUTES: set it with --push.{key}");
                    self.warnings.borrow_mut().insert(warning);
                }
                _ => _ = identity.attributes.insert(key, value),
            }
        }
        identity.service = (self.lookup)("OTEL_SERVICE_NAME").unwrap_or(identity.service);
        identity
    }
}

pub fn one_of<T: Copy>(choices: &[(&str, T)], text: &str) -> anyhow::Result<T> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    Ok(found.with_context(|| format!("{text:?} is not supported; use {}", words.join(" or ")))?.1)
}

pub fn boolean(text: &str) -> anyhow::Result<bool> {
    one_of(&[("true", true), ("false", false)], text)
}
