//! What a context window is made of.

use std::ops::{AddAssign, Index, IndexMut};

use serde::{Serialize, Serializer};

super::vocabulary! {
    /// The parts of a context, in the order in which they are always shown.
    Category {
        System = "system",
        ToolSchemas = "tool_schemas",
        User = "user",
        Injected = "injected",
        Assistant = "assistant",
        ToolResults = "tool_results",
    }
}

impl Category {
    /// The colour that stands for this category everywhere, as `0xRRGGBB`.
    pub fn colour(self) -> u32 {
        [0x6366f1, 0xf59e0b, 0x22c55e, 0xa855f7, 0x3b82f6, 0x14b8a6][self as usize]
    }
}

/// Estimated tokens by category.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Composition([u64; 6]);

impl Composition {
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Category, u64)> + use<> {
        Category::ALL.into_iter().zip(self.0)
    }

    /// By how much the provider's count exceeds this estimate.
    pub fn gap_to(&self, provider_count: u64) -> i64 {
        provider_count as i64 - self.total() as i64
    }
}

impl Index<Category> for Composition {
    type Output = u64;

    fn index(&self, category: Category) -> &u64 {
        &self.0[category as usize]
    }
}

impl IndexMut<Category> for Composition {
    fn index_mut(&mut self, category: Category) -> &mut u64 {
        &mut self.0[category as usize]
    }
}

impl AddAssign for Composition {
    fn add_assign(&mut self, other: Self) {
        other.iter().for_each(|(category, tokens)| self[category] += tokens);
    }
}

impl Serialize for Composition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
