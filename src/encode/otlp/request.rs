//! The envelope of an export request.

use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::ScopeSpans;
use prost::Message;

use super::attributes::Attributes;
use crate::encode::identity::Identity;
use crate::model::Signal;

/// VictoriaMetrics does not derive `job` and `instance`, so they are sent to it. The Collector derives them, and
/// fails if they are sent too.
const VICTORIA_METRICS_PATH: &str = "/opentelemetry/v1/metrics";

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

/// The export request for the joined bodies of some batches, on its way to this path.
pub fn encode_request(signal: Signal, identity: &Identity, path: &str, body: &[u8]) -> Vec<u8> {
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
