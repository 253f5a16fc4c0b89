//! One file for each subject. It holds the names, help texts and labels of its metrics, and gives them their values.

pub mod cache;
pub mod compaction;
pub mod context;
pub mod exporter;
pub mod genai;
pub mod injections;
pub mod model_calls;
pub mod progress;
pub mod pushing;
pub mod requests;
pub mod sessions;
pub mod tools;
pub mod usage;
