//! What a context window is made of.

use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut};

use serde::{Serialize, Serializer};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::tokens::{Estimate, Tokens};

/// The parts of a context, in the order in which they are always shown.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, IntoStaticStr, VariantArray, EnumCount,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Category {
    System,
    ToolSchemas,
    User,
    Injected,
    Assistant,
    ToolResults,
}

/// Tokens by category.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Composition<T = Tokens>(pub [T; Category::COUNT]);

impl<T: Copy + Sum> Composition<T> {
    pub fn total(&self) -> T {
        self.0.into_iter().sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Category, T)> + use<T> {
        Category::VARIANTS.iter().copied().zip(self.0)
    }

    pub fn map<U>(&self, convert: impl FnMut(T) -> U) -> Composition<U> {
        Composition(self.0.map(convert))
    }
}

impl Composition<Estimate> {
    /// By how much the provider's count exceeds this estimate.
    pub fn gap_to(&self, provider_count: Tokens) -> i64 {
        provider_count as i64 - self.total().0 as i64
    }
}

impl<T> Index<Category> for Composition<T> {
    type Output = T;

    fn index(&self, category: Category) -> &T {
        &self.0[category as usize]
    }
}

impl<T> IndexMut<Category> for Composition<T> {
    fn index_mut(&mut self, category: Category) -> &mut T {
        &mut self.0[category as usize]
    }
}

impl<T: AddAssign> AddAssign for Composition<T> {
    fn add_assign(&mut self, other: Self) {
        for (sum, tokens) in self.0.iter_mut().zip(other.0) {
            *sum += tokens;
        }
    }
}

impl<T: Copy + Sum + Serialize> Serialize for Composition<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
