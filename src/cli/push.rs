//! The options of pushing.
