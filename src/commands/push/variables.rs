//! Reads OpenTelemetry's variables. As specified, a value that cannot be used is ignored with a warning: it may be
//! meant for another program, and must not stop the scrapes.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;

use super::{LONGEST, SHORTEST};
use crate::encode::identity::{DEFAULT_JOB, Identity};
use crate::push::client::parse_pairs;

pub struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// Each once, though three signals read the same variable.
    complaints: RefCell<BTreeSet<String>>,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, complaints: RefCell::default() }
    }

    pub fn complaints(self) -> impl Iterator<Item = String> {
        self.complaints.into_inner().into_iter()
    }

    pub fn has(&self, name: &str) -> bool {
        (self.lookup)(name).is_some()
    }

    /// The value of the first of these variables that has a usable one.
    pub fn first<T>(&self, names: &[impl AsRef<str>], parse: impl Fn(&str) -> anyhow::Result<T>) -> Option<T> {
        names.iter().map(AsRef::as_ref).find_map(|name| {
            let complain = |error| self.complaints.borrow_mut().insert(format!("ignoring {name}: {error:#}"));
            parse((self.lookup)(name)?.trim()).map_err(complain).ok()
        })
    }

    /// The instance is empty unless a variable names one.
    pub fn identity(&self) -> Identity {
        let mut identity = Identity { service: DEFAULT_JOB.into(), ..Identity::default() };
        for (key, value) in self.first(&["OTEL_RESOURCE_ATTRIBUTES"], parse_pairs).unwrap_or_default() {
            match key.as_str() {
                _ if value.is_empty() => {}
                "service.name" => identity.service = value,
                "service.namespace" => identity.namespace = Some(value),
                "service.instance.id" => identity.instance = value,
                "job" | "instance" => {
                    let complaint = format!("ignoring `{key}` in OTEL_RESOURCE_ATTRIBUTES: set it with --push.{key}");
                    self.complaints.borrow_mut().insert(complaint);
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

pub fn delay(text: &str) -> anyhow::Result<Duration> {
    let millis =
        text.parse().ok().filter(|millis| *millis > 0).context("expected a positive number of milliseconds")?;
    Ok(Duration::from_millis(millis).clamp(SHORTEST, LONGEST))
}

/// 0 is no limit.
pub fn timeout(text: &str) -> anyhow::Result<Duration> {
    if text == "0" { Ok(LONGEST) } else { delay(text) }
}
