//! A test cannot pass by asking for a metric or label that does not exist.

use crate::support::Scrape;

fn scrape() -> Scrape {
    Scrape::parse("dsh_requests_total{project=\"shop\",team=\"web\"} 2\n".into())
}

#[test]
fn a_real_metric_that_is_absent_sums_to_zero() {
    assert_eq!(scrape().sum(r#"dsh_cache_breaks_total{cause="idle"}"#), 0.0);
    assert_eq!(scrape().sum(r#"dsh_model_latency_seconds_bucket{le="1"}"#), 0.0);
    assert_eq!(scrape().sum(r#"dsh_requests_total{team="payments"}"#), 0.0);
    assert_eq!(scrape().sum(r#"dsh_requests_total{team="web"}"#), 2.0);
}

#[test]
#[should_panic(expected = "no metric is named dsh_request_total")]
fn a_misspelt_metric_fails() {
    scrape().sum("dsh_request_total");
}

#[test]
#[should_panic(expected = "no metric is named dsh_model_latency_seconds")]
fn a_histogram_without_its_suffix_fails() {
    scrape().sum("dsh_model_latency_seconds");
}

#[test]
#[should_panic(expected = "has no label named projet")]
fn a_misspelt_label_fails() {
    scrape().select(r#"dsh_requests_total{projet="shop"}"#);
}

#[test]
#[should_panic(expected = "has no label named tool")]
fn a_label_of_another_metric_fails() {
    scrape().sums_by("dsh_cache_breaks_total", &["tool"]);
}
