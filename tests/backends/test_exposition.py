"""Prometheus's own parsers judge the scrape and the documented queries."""

import re

import pytest
from support import EXPORTER, run, wait_for
from support.sessions import Session

# promtool takes long over a large scrape.
SMALL_FLEET = ["--demo", "--demo.agents=2", "--demo.past=30m"]


def test_promtool_has_no_complaint(lab):
    exporter = lab.exporter(*SMALL_FLEET)
    wait_for(lambda: exporter.total("dsh_request_number") and exporter.total("dsh_model_latency_seconds_count"))
    assert run("promtool", "check", "metrics", input=exporter.metrics()) == ""


def test_every_query_in_the_reference_runs_on_metrics_that_exist(lab):
    reference = run(EXPORTER, "metrics")
    queries = dict(re.findall(r"^\| `(\w+)`<br>.*<br>`(.*)` \|$", reference, re.MULTILINE))
    assert len(queries) == reference.count("\n| `") > 0

    # With data, a query can also fail on how its series match.
    prometheus = lab.prometheus(scrape=[lab.exporter(*SMALL_FLEET)])
    wait_for(lambda: prometheus.value("min(count_over_time(dsh_requests_total[1h])) > 2"))
    for query in queries.values():
        prometheus.query(query.replace(r"\|", "|"))
        for name in re.findall(r"\bdsh_\w+", query):
            assert name in queries or re.sub("_(bucket|sum|count)$", "", name) in queries, query


@pytest.mark.parametrize("database", ["prometheus", "victoria_metrics"])
def test_real_scrapers_are_told_from_a_look(lab, database):
    """The test's own requests are looks. Only a scraper gets a series at 0 first."""
    exporter = lab.exporter()
    Session(lab.store / "sessions").request(3)
    wait_for(lambda: exporter.total("dsh_requests_total") == 3 and exporter.total("dsh_request_number") == 1 + 2 + 3)
    scraper = getattr(lab, database)(scrape=[exporter])
    wait_for(lambda: scraper.value("dsh_requests_total") == 3)
    assert scraper.value("min_over_time(dsh_requests_total[1h])") == 0
    assert scraper.value("count(last_over_time(dsh_request_number[1h]))") == 3
