//! Plain data that every other folder shares.

pub use crate::agent::dsh::{Millis, Name, Route, Usage};
