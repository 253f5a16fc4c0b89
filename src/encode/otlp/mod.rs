//! The messages of OTLP. They are built on `opentelemetry-proto`, since the SDK's instruments cannot carry past times.
//!
//! The body of a batch is a scope's message without the scope. Two such bodies, joined, are another.

mod attributes;
mod ids;
mod metrics;
mod records;
mod request;
mod session;
mod spans;

pub use ids::ParentContext;
pub use metrics::encode_metrics;
pub use records::encode_records;
pub use request::encode_request;
pub use session::SessionContext;
pub use spans::encode_spans;
