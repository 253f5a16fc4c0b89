//! What was skipped in one session.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::{Fact, FactKind, SkipCause};

#[derive(Debug, Clone, Copy)]
struct Tally {
    first_line: u64,
    count: u64,
}

/// As text, it names each cause once, with the first line that had it.
#[derive(Debug, Default)]
pub struct Skips(BTreeMap<SkipCause, Tally>);

impl Skips {
    pub fn add(&mut self, fact: &Fact) {
        if let FactKind::Skipped { cause, line } = fact.kind {
            self.0.entry(cause).or_insert(Tally { first_line: line, count: 0 }).count += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn counts(&self) -> BTreeMap<SkipCause, u64> {
        self.0.iter().map(|(&cause, tally)| (cause, tally.count)).collect()
    }
}

impl fmt::Display for Skips {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let describe = |(cause, Tally { first_line, count }): (&SkipCause, &Tally)| match count {
            1 => format!("line {first_line}: {cause} ({})", cause.into_str()),
            _ => format!("line {first_line} and {} more: {cause} ({})", count - 1, cause.into_str()),
        };
        formatter.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join("; "))
    }
}
