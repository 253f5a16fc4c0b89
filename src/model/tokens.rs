//! Numbers of tokens. An agent's estimate and a provider's count have different types, so they cannot be mixed up.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::Serialize;
use strum::IntoStaticStr;

/// Tokens in the provider's terms.
pub type Tokens = u64;

/// Tokens as the agent estimates them from the length of a text. The agent decides by these when to compact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Estimate(pub u64);

impl Estimate {
    /// Takes the estimate for a count, where no count is known.
    pub fn as_tokens(self) -> Tokens {
        self.0
    }
}

impl Add for Estimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Estimate {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Estimate {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Estimate {
    fn sum<I: Iterator<Item = Self>>(estimates: I) -> Self {
        estimates.fold(Self::default(), Add::add)
    }
}

/// All that is kept of a text once it is decoded.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub estimate: Estimate,
}

/// The disjoint parts of a [`Usage`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TokenType {
    Input,
    CacheRead,
    CacheWrite,
    Output,
}

/// What the provider counted for one model call, or the sum over several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// Prompt tokens that were neither read from the cache nor written to it.
    pub input: Tokens,
    pub cache_read: Tokens,
    pub cache_write: Tokens,
    pub output: Tokens,
    /// Part of `output`.
    #[serde(skip)]
    pub reasoning: Tokens,
}

impl Usage {
    pub fn by_type(&self) -> [(TokenType, Tokens); 4] {
        [
            (TokenType::Input, self.input),
            (TokenType::CacheRead, self.cache_read),
            (TokenType::CacheWrite, self.cache_write),
            (TokenType::Output, self.output),
        ]
    }

    /// The size of the prompt, cached or not.
    pub fn prompt(&self) -> Tokens {
        self.input + self.cache_read + self.cache_write
    }

    pub fn total(&self) -> Tokens {
        self.prompt() + self.output
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.output += other.output;
        self.reasoning += other.reasoning;
    }
}
