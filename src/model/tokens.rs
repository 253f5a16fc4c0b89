//! Numbers of tokens. An agent's estimate and a provider's count have different types, so they cannot be mixed up.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::Serialize;
use strum::IntoStaticStr;

/// Tokens as the provider counted them, or as they were measured from its counts.
pub type Tokens = u64;

/// Tokens as the agent estimates them from the length of a text. The agent decides by these when to compact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Estimate(pub u64);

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

/// `total` times `part` over `whole`, rounded down. It is 0 if the whole is.
pub fn share(total: u64, part: u64, whole: u64) -> u64 {
    match whole {
        0 => 0,
        _ if part == whole => total,
        _ => (u128::from(total) * u128::from(part) / u128::from(whole)).min(MAX_SHARE) as u64,
    }
}

/// Far above any context, and low enough that sums of shares cannot overflow.
const MAX_SHARE: u128 = 1 << 40;

/// The length of a text in UTF-16 units, by script.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct TextLength {
    pub ascii: u64,
    pub other: u64,
}

impl TextLength {
    pub fn units(self) -> u64 {
        self.ascii + self.other
    }

    /// A first guess at its tokens. Common tokenizers take about 3.8 ASCII characters or 1.4 Chinese ones for a token.
    pub fn guess(self) -> Tokens {
        (self.ascii * 10 * 14 + self.other * 10 * 38).div_ceil(38 * 14)
    }
}

impl AddAssign for TextLength {
    fn add_assign(&mut self, other: Self) {
        self.ascii += other.ascii;
        self.other += other.other;
    }
}

/// All that is kept of a message once it is decoded.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub estimate: Estimate,
    /// A first guess at its tokens, without any reasoning. It is 0 for a message that is never sent.
    pub guess: Tokens,
    /// A first guess at its reasoning. Not every provider keeps that in later prompts.
    pub reasoning_guess: Tokens,
    pub has_images: bool,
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

    /// The tokens that were written to the cache. Some gateways repeat their input count there, and have written none.
    pub fn written(&self) -> Tokens {
        if self.cache_write == self.input { 0 } else { self.cache_write }
    }

    /// The size of the prompt, without such a repeated count.
    pub fn distinct_prompt(&self) -> Tokens {
        self.input + self.cache_read + self.written()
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
