//! Which price list belongs to a route's provider, and which to a model's maker.

/// DeepSeek's id in catalogs. The harness also has a route with this id, which calls DeepSeek's API through pi-ai.
pub(super) const DEEPSEEK: &str = "deepseek";

/// Routes that bill by subscription. A catalog may list prices for them, but nobody pays those by the token.
/// Despite its plain name, pi-ai's `zai` calls the endpoint of Z.AI's Coding Plan.
const SUBSCRIPTIONS: [&str; 8] = [
    "cursor",
    "github-copilot",
    "google-ai-ultra",
    "kimi-coding",
    "openai-codex",
    "opencode-go",
    "zai",
    "zai-coding-cn",
];

/// The harness's ids of providers that have another id in genai-prices.
const CATALOG_IDS: [(&str, &str); 6] = [
    ("amazon-bedrock", "aws"),
    ("azure-openai-responses", "azure"),
    ("cloudflare-workers-ai", "cloudflare"),
    ("deepseek-official", DEEPSEEK),
    ("google-vertex", "google"),
    ("xai", "x-ai"),
];

/// Each maker's id, and how the names of its own models start. Some makers also resell the models of others.
const MAKERS: [(&str, &[&str]); 15] = [
    ("ant-ling", &["ling-", "ring-"]),
    ("anthropic", &["claude"]),
    ("cohere", &["command"]),
    ("cursor", &["composer"]),
    (DEEPSEEK, &["deepseek"]),
    ("google", &["gemini", "gemma"]),
    ("meta", &["muse"]),
    ("minimax", &["minimax"]),
    ("mistral", &["codestral", "devstral", "magistral", "ministral", "mistral", "mixtral", "pixtral"]),
    ("moonshotai", &["kimi", "moonshot"]),
    ("openai", &["chatgpt", "codex", "gpt", "o1", "o3", "o4"]),
    ("x-ai", &["grok"]),
    ("xiaomi", &["mimo"]),
    ("zai", &["glm"]),
    ("zhipuai", &["glm"]),
];

pub(super) fn is_subscription(provider: &str) -> bool {
    SUBSCRIPTIONS.contains(&provider) || provider.contains("-token-plan")
}

/// Returns the ids under which the provider's prices are listed. The one in genai-prices is first, as it has dates.
pub(super) fn provider_lists(provider: &str) -> impl Iterator<Item = &str> {
    let catalog_id = CATALOG_IDS.iter().find(|(id, _)| *id == provider).map(|(_, catalog_id)| *catalog_id);
    catalog_id.into_iter().chain([provider])
}

/// Returns the price lists of the maker of the model with this lower-case name.
pub(super) fn maker_lists(name: &str) -> impl Iterator<Item = &str> {
    MAKERS.iter().filter(|(_, families)| families.iter().any(|family| name.starts_with(family))).map(|(id, _)| *id)
}
