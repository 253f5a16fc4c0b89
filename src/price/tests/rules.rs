//! The user's `[[price]]` tables.

use super::support::*;
use crate::price::PriceSource::{Known, List};

fn rule(provider: &str, model: &str, rest: &str) -> String {
    format!("[[price]]\nprovider = '{provider}'\nmodels = ['{model}']\n{rest}\n")
}

fn rate(provider: &str, model: &str, input: u32) -> String {
    rule(provider, model, &format!("input = {input}\ncache_read = 0\noutput = 1"))
}

#[test]
fn exact_ids_go_before_patterns_and_then_the_first_rule_wins() {
    let config = [
        rate("gw-*", "gpt-5*", 1),
        rate("*", "*", 2) + "from = 2026-01-01\n",
        rate("gw-eu", "gpt-*", 3),
        rate("*", "gpt-5", 4),
        rate("gw-*", "gpt-5*", 5) + "from = 2026-09-01\n",
        rate("gw-*", "gpt-5*", 6) + "from = 2026-10-01\n",
    ];
    let prices = load(&config.concat()).unwrap();
    for (provider, model, expected) in
        [("GW-us", "GPT-5.5", 5.0), ("openai", "a/b", 2.0), ("gw-eu", "gpt-5.5", 3.0), ("gw-eu", "gpt-5", 4.0)]
    {
        assert_eq!(input(&prices, provider, model), Some((expected, Known)), "{provider} {model}");
    }
}

#[test]
fn an_id_without_a_star_is_exact() {
    let prices =
        load(&[rate("p", "m[1m]", 1), rate("p", "M", 2), rate("p", "m", 3), rate("p", "x?", 4)].concat()).unwrap();
    let rates = ["m[1m]", "m1", "M", "m", "xy"].map(|model| input(&prices, "p", model).map(|(rate, _)| rate));
    assert_eq!(rates, [Some(1.0), None, Some(2.0), Some(3.0), None]);
}

#[test]
fn like_takes_another_routes_prices_as_known() {
    let config = [
        ACME.to_owned(),
        rule("a", "*", "like = 'list'\nfactor = 0.5"),
        rule("b", "*", "like = 'amazon-bedrock'"),
        rule("c", "coder", "like = 'acme/m'\nfactor = 3"),
        rule("d", "coder", "like = 'vercel-ai-gateway/anthropic/claude-opus-4.7'"),
        rule("openai", "*", "like = 'openai'\nfactor = 0.25"),
    ];
    let prices = load(&config.concat()).unwrap();
    for (provider, model, expected) in [
        ("a", "openai/gpt-5.6-terra", 1.0),
        ("b", "us.anthropic.claude-sonnet-4-6", 3.3),
        ("c", "coder", 3.0),
        ("d", "coder", 5.0),
        ("openai", "gpt-5.6-terra", 0.5),
    ] {
        assert_eq!(input(&prices, provider, model), Some((expected, Known)), "{provider} {model}");
    }
    assert_eq!(input(&prices, "a", "nameless"), None);
    let long_prompt = prices.rates(&route("a", "gpt-5.6-terra"), ms(NOON), 272_001);
    assert_eq!(all_five(long_prompt), [2.0, 0.2, 2.5, 2.5, 9.0]);
}

#[test]
fn like_follows_dates_hours_and_holidays_from_its_own_start() {
    let prices = load(&rule("gw", "*", "like = 'deepseek-official'\nfactor = 0.5\nfrom = 2026-08-17")).unwrap();
    for (time, expected) in [
        ("2026-08-16T20:00", (0.22, List)),
        ("2026-08-17T02:00", (0.22, Known)),
        ("2026-09-14T02:00", (0.15, Known)),
        ("2026-10-01T02:00", (0.075, Known)),
    ] {
        let rates = prices.rates(&route("gw", "deepseek-v4-flash"), ms(time), 0).unwrap();
        assert_eq!((rates.input, rates.source), expected, "{time}");
    }
}

#[test]
fn a_free_route_has_a_known_price_of_zero() {
    let rates = load(&rule("ollama", "*", "free = true")).unwrap().rates(&route("ollama", "gpt-oss-20b"), 0, 0);
    assert_eq!(all_five(rates), [0.0; 5]);
    assert_eq!(rates.unwrap().source, Known);
}

#[test]
fn a_tier_starts_above_its_size_and_has_the_peak_too() {
    let more = "cache_write = 2\ncache_write_1h = 3\npeak = { hours = ['01:00-02:00'], factor = 2 }
        tiers = [{ above = 100, input = 5, cache_read = 6, output = 7 },
                 { above = 200, input = 8, cache_read = 9, cache_write = 10, output = 11 }]";
    let prices = load(&format!("{ACME}{more}")).unwrap();
    let rates = |time, prompt| all_five(prices.rates(&route("acme", "m"), ms(time), prompt));
    assert_eq!(rates(NOON, 100), [1.0, 0.1, 2.0, 3.0, 4.0]);
    assert_eq!(rates(NOON, 101), [5.0, 6.0, 5.0, 5.0, 7.0]);
    assert_eq!(rates("2026-09-14T01:00", u64::MAX), [16.0, 18.0, 20.0, 20.0, 22.0]);
}

#[test]
fn a_rule_that_contradicts_itself_or_names_nothing_is_an_error_with_its_line() {
    let tier = "{ above = 5, input = 1, cache_read = 1, output = 1 }";
    for (rest, line, cause) in [
        ("like = 'list'\ninput = 1", 7, "only one of"),
        ("like = 'list'\nfree = true", 7, "only one of"),
        ("free = true\npeak = { hours = ['01:00-02:00'], factor = 2 }", 7, "only one of"),
        ("free = false", 7, "missing field `input`"),
        ("factor = 2", 7, "needs `like`"),
        (&format!("input = 1\ncache_read = 1\noutput = 1\ntiers = [{tier}, {tier}]"), 7, "larger `above`"),
        ("like = 'opnai'", 10, "\"opnai\" has no prices"),
        ("like = 'opnai/gpt-5'", 10, "\"opnai\" has no prices"),
        ("like = 'gw'", 10, "\"gw\" has no prices"),
        ("like = 'openai/gpt-55'", 10, "\"gpt-55\" has no price"),
    ] {
        let error = load(&format!("{ACME}{}", rule("gw", "*", rest))).expect_err(rest);
        assert!(error.contains(&format!("line {line}")) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_rule_that_matches_no_route_is_named() {
    let prices = load(&[ACME.to_owned(), rule("gw", "gtp-*", "free = true"), rate("gw", "gpt-*", 1)].concat()).unwrap();
    assert_eq!(
        prices.unmatched_rules(&[route("acme", "m"), route("gw", "gpt-5")]),
        [r#"line 8: the price for ["gtp-*"] on "gw" matches no route"#]
    );
}

#[test]
fn a_suggested_rule_can_be_pasted() {
    let prices = load("").unwrap();
    assert_eq!(prices.suggested_rule(&route("openai", "gpt-5"), ms(NOON)), None);
    for (provider, model, rate) in [("gw", "gpt-5.6-terra", 2.0), ("it's \"mine\"", "a\\b\n[1m]\u{1b}", 0.0)] {
        let lines = prices.suggested_rule(&route(provider, model), ms(NOON)).unwrap();
        assert!(!lines.contains('\u{1b}'));
        assert_eq!(input(&load(&lines).unwrap(), provider, model), Some((rate, Known)), "{lines}");
    }
}

#[test]
fn threads_get_the_same_rates_while_many_routes_fill_the_cache() {
    let prices = load(&rate("p", "*", 7)).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..2 {
            let prices = &prices;
            scope.spawn(move || {
                for model in 0..2500 {
                    assert_eq!(input(prices, "p", &format!("{thread}-{model}")), Some((7.0, Known)));
                    assert_eq!(input(prices, "gw", "deepseek-flash"), Some((0.15, List)));
                }
            });
        }
    });
}
