"""The real harness writes while the exporter follows and a real Prometheus scrapes."""

from collections import Counter, defaultdict

import pytest
from support import Lab, wait_for

SCRAPE_SECONDS = 5


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("live")) as lab:
        interval = f"{SCRAPE_SECONDS}s"
        prometheus = lab.prometheus(scrape=[lab.exporter("--web.scrape-interval", interval)], interval=interval)
        wait_for(lambda: prometheus.value("dsh_exporter_ready"))
        harness = lab.harness("compaction", pace=0.2).finish()
        sessions, requests = harness.expected("sessions"), harness.expected("requests")
        # The harness knows only its estimate, so the measured sizes come from `scan`.
        for expected, scanned in zip(sessions + requests, lab.scan() + lab.scan("--requests"), strict=True):
            assert scanned["context"] == expected["context"]
            expected["measured"] = scanned["measured"]
        yield prometheus, sessions, requests


def test_every_request_is_a_bar_of_its_own(live):
    prometheus, (session,), requests = live
    assert session["compactions"] > 0
    scrapes = (requests[-1]["time"] - requests[0]["time"]) / 1000 / SCRAPE_SECONDS
    assert len(requests) > scrapes, "requests must arrive more often than scrapes"

    def has_all_bars():
        selector = f'{{session="{session["session"]}"}}[1h]'
        contexts = defaultdict(dict)
        for time, labels, value in prometheus.samples(f"dsh_request_context_tokens{selector}"):
            assert labels["category"] not in contexts[time]
            contexts[time][labels["category"]] = value
        bars = [
            (number, time, contexts[time]) for time, _, number in prometheus.samples(f"dsh_request_number{selector}")
        ]
        assert bars == [(request["request"], request["time"], request["measured"]) for request in requests]
        assert len(contexts) == len(requests)
        return True

    wait_for(has_all_bars)
    assert not prometheus.value("sum(dsh_exporter_dropped_requests_total)")


def test_counters_and_gauges_equal_the_harness_totals(live):
    prometheus, (session,), requests = live
    sent = Counter()
    for request in requests:
        sent.update(request["measured"])

    def has_the_totals():
        assert prometheus.value("sum(dsh_requests_total)") == session["requests"]
        for purpose, usage in [("request", session["usage"]), ("summary", session["summary_usage"])]:
            counted = prometheus.values(f'sum by (type) (dsh_usage_tokens_total{{purpose="{purpose}"}})', "type")
            assert Counter(counted) == Counter(usage)
        assert prometheus.values("sum by (category) (dsh_context_sent_tokens_total)", "category") == sent
        assert prometheus.value('sum(dsh_context_compactions_total{outcome="completed"})') == session["compactions"]
        assert prometheus.value("sum(dsh_context_prunes_total)") == session["prunes"]
        assert prometheus.values("dsh_context_tokens", "category") == session["measured"]
        assert prometheus.value("dsh_context_window_tokens") == session["window"]
        assert prometheus.value("dsh_context_projected_tokens") == session["projected"]
        return True

    wait_for(has_the_totals)
