//! Where the harness compacts. It does not log that, so this follows its settings and their defaults.

const DEFAULT_RATIO: f64 = 0.8;
const DEFAULT_HEADROOM_TOKENS: u64 = 65_536;

/// From this log format on, the harness keeps room for the reply, and some headroom, above its threshold.
const FIRST_FORMAT_WITH_HEADROOM: u64 = 4;

/// The harness's `thresholdRatio` and `headroomTokens`, where the user has set them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Settings {
    pub ratio: Option<f64>,
    pub headroom_tokens: Option<u64>,
}

/// The size at which the release that writes this log format compacts. `None` if the window leaves no room for one.
pub fn threshold(settings: Settings, format: u64, window: u64, max_output: Option<u64>) -> Option<u64> {
    let mut tokens = (window as f64 * settings.ratio.unwrap_or(DEFAULT_RATIO)) as u64;
    if format >= FIRST_FORMAT_WITH_HEADROOM {
        let reserved =
            max_output.unwrap_or(0).saturating_add(settings.headroom_tokens.unwrap_or(DEFAULT_HEADROOM_TOKENS));
        tokens = tokens.min(window.saturating_sub(reserved));
    }
    (tokens > 0).then_some(tokens)
}
