//! How far an agent's planned work has come: its todo list and its agent graph.

use serde::{Serialize, Serializer};
use strum::IntoStaticStr;

use super::text::Name;

/// A count for each of a fixed list of names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counts<const N: usize>(pub [(&'static str, u64); N]);

impl<const N: usize> Serialize for Counts<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0)
    }
}

/// Todo items by status.
pub type TodoCounts = Counts<3>;

/// One revision of an agent graph.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Graph {
    #[serde(skip)]
    pub id: Name,
    pub revision: u64,
    pub status: GraphStatus,
    /// Work items by status.
    pub work: Counts<6>,
    /// What the revision leaves out, by kind.
    pub omitted: Counts<3>,
    pub pending_wake: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum GraphStatus {
    Active,
    Closed,
}
