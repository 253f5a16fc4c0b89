//! DeepSeek Harness. A line of any of its log formats becomes neutral events, with its text reduced to sizes.

mod decoder;
mod error;
mod estimator;
mod extension;
mod header;
mod header_cache;
pub mod layout;
mod line;
mod members;
mod message;
pub mod names;
mod normalize;
mod payload;
mod raw;
mod request_header;
mod reread;
mod salvage;
mod scalar;
mod sequence;
mod stream;
pub mod text;
pub mod threshold;
mod translator;

pub use decoder::{Decoder, seq_of};
pub use error::{DecodeError, NEWEST_FORMAT, Retracted};
