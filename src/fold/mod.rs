//! The fold: a [`Session`] takes events and gives [`Fact`]s. It has no I/O, no clock and no metric names.

mod cache;
mod compaction;
mod composition;
mod fact;
mod journal;
mod occupancy;
mod session;
mod surface;
mod totals;
mod turn;

pub use cache::{BreakCause, CacheBreak};
pub use composition::{Category, Composition};
pub use fact::{
    Compaction, CompactionOutcome, ContextEvent, Cut, Fact, Purpose, Rent, Request, StepOutcome, Switch, ToolCall,
    ToolOutcome, Trigger, What, delegates,
};
pub use session::Session;
pub use surface::{BrokenSurface, STALE_PROMPT, Visible};
pub use totals::Totals;

/// Defines a closed vocabulary: an enum with its names and the list of its values.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $value:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub enum $name { $($(#[$value_doc])* #[serde(rename = $text)] $value),+ }

        impl $name {
            pub const ALL: [Self; Self::NAMES.len()] = [$(Self::$value),+];
            pub const NAMES: &[&str] = &[$($text),+];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}
pub(crate) use vocabulary;
