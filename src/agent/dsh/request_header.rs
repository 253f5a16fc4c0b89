//! The event that logs a request's route, settings and tools.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};
use xxhash_rust::xxh3::xxh3_64;

use super::estimator::{Tools, size_as_one_text};
use super::names;
use super::raw::Raw;
use super::scalar::{Count, Lossy, Prompt, name_or_unknown};
use crate::model::{PromptFingerprints, RequestHeader, Route};

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    header: LoggedHeader<'a>,
}

#[derive(Deserialize)]
struct LoggedHeader<'a> {
    #[serde(borrow)]
    config: Raw<'a>,
    system: Option<Prompt>,
    tools: Option<Tools>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings<'a> {
    #[serde(borrow)]
    reasoning_effort: Option<Raw<'a>>,
    provider: Option<Lossy>,
    model: Option<Lossy>,
    #[serde(borrow)]
    max_tokens: Option<Raw<'a>>,
}

pub fn read<'de, D: Deserializer<'de>>(data: D) -> Result<RequestHeader, D::Error> {
    let header = Data::deserialize(data)?.header;
    let settings: Settings = header.config.parse().map_err(de::Error::custom)?;
    let system = header.system.unwrap_or_default();
    let tools = header.tools.unwrap_or_default();
    let route =
        Route { provider: name_or_unknown(settings.provider), model: names::model(name_or_unknown(settings.model)) };
    Ok(RequestHeader {
        route: Arc::new(route),
        max_output: settings.max_tokens.and_then(|json| json.parse().ok()).map(|Count(tokens)| tokens),
        system: (system.length.units() > 0).then(|| size_as_one_text(system.length)),
        tools: tools.schemas.into(),
        tools_size: tools.size,
        fingerprints: PromptFingerprints {
            settings: xxh3_64(header.config.0.as_bytes()),
            reasoning_effort: settings.reasoning_effort.map_or(0, |effort| xxh3_64(effort.0.as_bytes())),
            system: system.fingerprint,
            tools: tools.fingerprint,
        },
    })
}
