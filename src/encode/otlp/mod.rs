//! The messages of OTLP. They are built by hand, since the SDK's instruments cannot carry past times.
//!
//! A parcel is a scope's message without the scope. Two of those, joined, are another.

mod attributes;
mod ids;
mod metrics;
mod records;
mod spans;

use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::ScopeSpans;
use prost::Message;

pub use ids::Graft;
pub use metrics::encode_tracks;

use super::identity::Identity;
use crate::agent::dsh::{Header, Millis};
use crate::metrics::{Scope, genai, session_label};
use crate::price::Prices;
use crate::storage::Signal;
use attributes::Attributes;
use ids::Ids;

/// This server derives no `job` and `instance`, so it is told. The Collector does, and fails on having them twice.
const VICTORIA_METRICS_PATH: &str = "/opentelemetry/v1/metrics";

/// Tells a session's facts as spans and log records.
pub struct Narrator<'a> {
    header: &'a Header,
    prices: &'a Prices,
    ids: Ids,
    /// What everything of the session carries.
    common: Attributes,
}

impl<'a> Narrator<'a> {
    pub fn new(header: &'a Header, scope: &Scope, prices: &'a Prices) -> Self {
        let common = Attributes::default()
            .with(genai::CONVERSATION, &header.id)
            .with("dsh.session", &session_label(&header.id, header.created_at))
            .with("dsh.project", &scope.project);
        let of_store = scope.store.0.iter();
        let common = of_store.fold(common, |common, (name, value)| common.with(&format!("dsh.store.{name}"), value));
        Self { header, prices, ids: Ids::of(&header.identity()), common }
    }
}

fn nanos(time: Millis) -> u64 {
    (time.max(0) as u64).saturating_mul(1_000_000)
}

/// The export requests of all three signals have this shape.
#[derive(Message)]
struct ExportRequest {
    #[prost(message, optional, tag = 1)]
    of_resource: Option<OfResource>,
}

#[derive(Message)]
struct OfResource {
    #[prost(message, optional, tag = 1)]
    resource: Option<Resource>,
    #[prost(bytes, tag = 2)]
    of_scope: Vec<u8>,
}

/// The export request for the joined bodies of some parcels, on its way to this path.
pub fn request(signal: Signal, identity: &Identity, path: &str, body: &[u8]) -> Vec<u8> {
    let mut attributes = Attributes::default()
        .with("service.name", identity.service.as_str())
        .with("service.namespace", identity.namespace.as_deref())
        .with("service.instance.id", identity.instance.as_str());
    let mut scope = InstrumentationScope { name: env!("CARGO_PKG_NAME").into(), ..Default::default() };
    if signal != Signal::Metrics {
        // VictoriaMetrics makes a label of it, which would split each series at an upgrade.
        scope.version = env!("CARGO_PKG_VERSION").into();
    } else if path.ends_with(VICTORIA_METRICS_PATH) {
        attributes = attributes.with("job", identity.job().as_str()).with("instance", identity.instance.as_str());
    }
    let attributes = identity.attributes.iter().fold(attributes, |all, (key, value)| all.with(key, value.as_str()));

    let mut of_scope = ScopeSpans { scope: Some(scope), ..Default::default() }.encode_to_vec();
    of_scope.extend_from_slice(body);
    let resource = Some(Resource { attributes: attributes.0, ..Default::default() });
    ExportRequest { of_resource: Some(OfResource { resource, of_scope }) }.encode_to_vec()
}
