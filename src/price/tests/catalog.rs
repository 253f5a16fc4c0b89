//! Published prices, and how a route finds them.

use serde_json::json;

use super::support::*;
use crate::price::PriceSource::{Known, List};
use crate::price::catalog::EMBEDDED;
use crate::price::{Catalog, Prices};

#[test]
fn a_provider_has_known_prices_and_any_other_route_has_list_prices() {
    let prices = load("").unwrap();
    for (provider, model, expected) in [
        ("deepseek-official", "deepseek-v4-flash", (0.15, Known)),
        ("deepseek", "deepseek-flash", (0.15, Known)),
        ("deepseek-account", "deepseek-v4-pro", (0.66, List)),
        ("openai", "gpt-5.6-terra", (2.0, Known)),
        ("OpenAI", "gpt-5.6-terra-2026-07-09", (2.0, Known)),
        ("my-gateway", "gpt-5.6-terra", (2.0, List)),
        ("openai-proxy", "gpt-5.6-terra", (2.0, List)),
        ("openai", "claude-haiku-4-5", (1.0, List)),
        ("xai", "grok-4", (3.0, Known)),
        ("amazon-bedrock", "global.anthropic.claude-sonnet-4-6", (3.0, Known)),
        ("amazon-bedrock", "us.anthropic.claude-sonnet-4-6", (3.3, Known)),
        ("vercel-ai-gateway", "anthropic/claude-opus-4.7", (5.0, Known)),
        ("openrouter", "deepseek/deepseek-r1:free", (0.0, Known)),
        ("openrouter", "anthropic/claude-haiku-4.5:free", (1.0, List)),
    ] {
        assert_eq!(input(&prices, provider, model), Some(expected), "{provider} {model}");
    }
}

#[test]
fn a_subscription_has_the_makers_list_price_whatever_the_catalog_lists() {
    let prices = load("").unwrap();
    for (provider, model, rate) in [
        ("openai-codex", "gpt-5.6-terra", 2.0),
        ("github-copilot", "claude-opus-4.8", 5.0),
        ("opencode-go", "deepseek-v4-flash", 0.15),
        ("qwen-token-plan-cn", "deepseek-v4-pro-0813", 0.66),
        ("kimi-coding", "k2.5", 0.6),
        ("zai", "glm-4.7", 0.6),
    ] {
        assert_eq!(input(&prices, provider, model), Some((rate, List)), "{provider} {model}");
    }
}

#[test]
fn deepseeks_list_price_has_its_dates_hours_and_holidays() {
    let prices = load("").unwrap();
    let rate = |time| prices.rates(&route("opencode-go", "deepseek-v4-flash"), ms(time), 0).unwrap().input;
    let times = ["2026-08-10T02:00", "2026-08-17T02:00", "2026-08-29T02:00", "2026-10-01T02:00"];
    assert_eq!(times.map(rate), [0.14, 0.44, 0.22, 0.15]);
}

#[test]
fn a_model_is_found_through_what_gateways_add() {
    let prices = load("").unwrap();
    for (provider, model, spellings) in [
        ("openai", "gpt-5.6-sol", &["GPT-5.6-Sol", "openai/gpt-5.6-sol", "azure-gpt-5-6-sol", "gpt-5.6-sol-xhigh"][..]),
        ("openai", "gpt-5-mini", &["openrouter/openai/gpt-5-mini:nitro", "gpt-5-mini(high)", "openai:gpt-5-mini"]),
        ("openai", "gpt-4o-2024-05-13", &["openai/gpt-4o-2024-05-13"]),
        ("anthropic", "claude-haiku-4-5", &["us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4.5"]),
        ("anthropic", "claude-opus-4-1", &["claude-opus-4-1@20250805", "claude-opus-4-1-20250805-thinking"]),
        ("anthropic", "claude-opus-4-6", &["claude-opus-4-6[1m]", "[官方] claude-opus-4-6", "Claude Opus 4.6"]),
        ("google", "gemini-2.5-pro", &["models/gemini-2.5-pro", "gemini-2.5-pro-latest"]),
        ("deepseek", "deepseek-v4-pro", &["deepseek-ai/DeepSeek-V4-Pro-0813", "deepseek-v4-pro:cloud"]),
        ("deepseek", "deepseek-flash", &["Pro/deepseek-ai/DeepSeek-V4.1-Flash", "deepseek-v4-flash-free"]),
        ("minimax", "MiniMax-M2.7", &["minimax.minimax-m2.7", "MiniMaxAI/MiniMax-M2.7"]),
    ] {
        let rates = |provider, model| prices.rates(&route(provider, model), ms(NOON), 0);
        for spelling in spellings {
            assert_eq!(rates("gateway", spelling).map(|rates| rates.source), Some(List), "{spelling}");
            assert_eq!(all_five(rates("gateway", spelling)), all_five(rates(provider, model)), "{spelling}");
        }
    }
}

#[test]
fn a_similar_name_is_another_model() {
    let prices = load("").unwrap();
    for model in [
        "gpt-5.99",
        "gpt-55",
        "gpt-5-tiny",
        "gpt-5.6-sol-mini",
        "gpt-5-nano-2",
        "gpt-5-2025-13-40",
        "gpt-5:batch",
        "ft:gpt-5:acme::abc",
        "not-gpt-5",
        "gpt-5/mine",
        "claude-opus-4-99",
        "claude-opus-4-10",
        "claude-opus-4-6-fast",
        "claude-opus-4-6-distill-qwen-27b",
        "claude-opus",
        "gemini-2.5-pro-max",
        "deepseek-v4",
        "deepseek-v4-pro-max",
        "deepseek-v4.2-flash",
        "deepseek-v4-flash-lite",
        "deepseek-chat",
        "kimi-k2.5-thinking",
        "mistral-large-2699",
        "",
        "/",
        "模型-二〇二五年十月",
    ] {
        for provider in ["gateway", "openai", "anthropic", "deepseek-official"] {
            assert_eq!(input(&prices, provider, model), None, "{provider} {model}");
        }
    }
}

#[test]
fn the_date_and_the_prompts_size_choose_the_rates() {
    let prices = load("").unwrap();
    let rates = |model, time, prompt| all_five(prices.rates(&route("anthropic", model), ms(time), prompt));
    assert_eq!(rates("claude-opus-4-6", "2026-03-12T23:59", 200_000), [5.0, 0.5, 6.25, 10.0, 25.0]);
    assert_eq!(rates("claude-opus-4-6", "2026-03-12T23:59", 200_001), [10.0, 1.0, 12.5, 20.0, 37.5]);
    assert_eq!(rates("claude-opus-4-6", "2026-03-13T00:00", 200_001), [5.0, 0.5, 6.25, 10.0, 25.0]);
    assert_eq!(rates("claude-sonnet-4-5-20250929", NOON, 200_001), [6.0, 0.6, 7.5, 12.0, 22.5]);
}

#[test]
fn every_embedded_row_gives_a_price_at_any_time() {
    let catalog = Catalog::default();
    let mut provider = "";
    let mut rows = 0;
    for line in EMBEDDED.lines().filter(|line| !line.starts_with('#')) {
        let Some((names, _)) = line.split_once('\t') else {
            provider = line.trim_matches(['[', ']']);
            continue;
        };
        let periods = catalog.periods(provider, names.split(',').next().unwrap());
        assert_eq!(periods.last().map(|period| period.start), Some(i64::MIN), "{provider} {names}");
        rows += 1;
    }
    assert!(rows > 1000);
}

fn with_file(content: &str) -> Result<Prices, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data.json"), content).unwrap();
    config_in(folder.path(), "[catalog]\npath = 'data.json'").map(|config| config.prices)
}

#[test]
fn a_newer_file_goes_before_the_embedded_catalog_but_not_before_deepseeks_table() {
    let flat = |id, rate| json!({"id": id, "match": {"equals": id}, "prices": {"input_mtok": rate, "output_mtok": 1}});
    let tiered = json!({"base": 8, "tiers": [{"start": 1000, "price": 16}]});
    let file = json!([
        {"id": "deepseek", "models": [flat("deepseek-flash", 99)]},
        {"id": "newcomer", "name": "Newcomer", "models": [flat("n1", 3)]},
        {"id": "openai", "models": [
            flat("gpt-5", 7),
            {"id": "gpt-9", "match": {"or": [{"starts_with": "gpt-nine"}, {"regex": "^gpt-9"}]}, "prices": [
                {"prices": {"input_mtok": 9, "output_mtok": 90}},
                {"constraint": {"start_date": "2026-09-01"},
                 "prices": {"input_mtok": tiered, "cache_write_mtok": 10, "output_mtok": 80, "requests_kcount": 1}},
            ]},
            {"id": "gpt-by-hour", "match": {"equals": "gpt-by-hour"}, "prices": [
                {"prices": {"input_mtok": 1, "output_mtok": 1}},
                {"constraint": {"start_time": "01:00:00Z", "end_time": "04:00:00Z"},
                 "prices": {"input_mtok": 2, "output_mtok": 2}},
            ]},
        ]},
    ]);
    let prices = with_file(&file.to_string()).unwrap();
    for (provider, model, expected) in [
        ("openai", "gpt-5", Some((7.0, Known))),
        ("openai", "gpt-5-mini", Some((0.25, Known))),
        ("gateway", "gpt-nine", Some((8.0, List))),
        ("gateway", "gpt-nine-mini", None),
        ("openai", "gpt-by-hour", None),
        ("newcomer", "n1", Some((3.0, Known))),
        ("deepseek", "deepseek-flash", Some((0.15, Known))),
    ] {
        assert_eq!(input(&prices, provider, model), expected, "{provider} {model}");
    }
    let rates = |time| all_five(prices.rates(&route("openai", "gpt-9"), ms(time), 1001));
    assert_eq!(rates("2026-08-31T23:59"), [9.0, 9.0, 9.0, 9.0, 90.0]);
    assert_eq!(rates("2026-09-01T00:00"), [16.0, 16.0, 10.0, 10.0, 80.0]);
}

#[test]
fn a_bad_file_is_an_error_that_names_it() {
    let negative = r#"[{"id": "p", "models": [{"id": "m", "match": {}, "prices": {"input_mtok": -1}}]}]"#;
    for (content, cause) in [("", "EOF"), ("{}", "expected a sequence"), (negative, "from 0 to")] {
        let error = with_file(content).unwrap_err();
        assert!(error.starts_with("line 2: ") && error.contains("data.json") && error.contains(cause), "{error}");
    }
    assert!(load("[catalog]\npath = 'absent.json'").unwrap_err().starts_with("line 2: cannot use absent.json"));
}
