use super::support::config_in;

fn formatted<const N: usize>(config: &str, usd: [f64; N]) -> [String; N] {
    let currency = config_in("".as_ref(), config).unwrap().currency;
    usd.map(|usd| currency.format(usd))
}

#[test]
fn amounts_are_converted_and_a_small_cost_does_not_look_free() {
    assert_eq!(formatted("", [0.0, 0.004, 12.5, -3.0, -0.001]), ["$0.00", "<$0.01", "$12.50", "-$3.00", "$0.00"]);
    assert_eq!(formatted("currency = { symbol = '¥', per_usd = 7 }", [0.004, 2.0]), ["¥0.03", "¥14.00"]);
    let yen = "currency = { symbol = 'JPY ', per_usd = 150, decimals = 0 }";
    assert_eq!(formatted(yen, [0.001, 2.0]), ["<JPY 1", "JPY 300"]);
}

#[test]
fn a_bad_currency_is_an_error_with_its_line() {
    for (fields, cause) in [
        ("symbol = '¥'", "missing field `per_usd`"),
        ("symbol = '¥'\nper_usd = 0", "above 0"),
        ("symbol = '¥'\nper_usd = nan", "above 0"),
        ("symbol = ''\nper_usd = 1", "printable"),
        ("symbol = \"\\u001b\"\nper_usd = 1", "printable"),
        ("symbol = '¥'\nper_usd = 1\ndecimals = 7", "from 0 to 6"),
    ] {
        let error = config_in("".as_ref(), &format!("\n[currency]\n{fields}")).expect_err(fields);
        assert!(error.contains("line 2,") && error.contains(cause), "{error}");
    }
}
