//! All that is particular to one agent: where its logs are, and what their lines mean.

pub mod dsh;
