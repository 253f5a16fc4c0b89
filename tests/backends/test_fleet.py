"""Twenty exporters push through two vmagents into VictoriaMetrics."""

import pytest
from grafana import job, render
from support import wait_for
from support.sessions import Session

HOSTS = 20


def test_the_fleet_dashboard_adds_up_to_the_stores(lab):
    database = lab.victoria_metrics()
    agents = [lab.vmagent(database), lab.vmagent(database)]
    stores = [lab.folder / f"host-{number}" for number in range(HOSTS)]
    for number, store in enumerate(stores):
        pushing = ["--remote-write.url", f"{agents[number % 2].url}/api/v1/write", "--push.interval", "2s"]
        lab.exporter(*pushing, "--push.instance", store.name, store=store, state=lab.path("state"))
    for number, store in enumerate(stores):
        Session(store).request(number + 1)
        Session(store).request(3, model="deepseek-v4-pro")

    sessions = [row for store in stores for row in lab.scan(store=store)]
    expected = {
        "Active sessions": 2 * HOSTS,
        "Requests": sum(row["requests"] for row in sessions),
        "Cost": sum(row["cost_usd"] for row in sessions),
    }
    wait_for(lambda: database.value("sum(dsh_requests_total)") == expected["Requests"])

    def adds_up():
        panels = render({"fleet": job("fleet", database)})["fleet"]
        assert {title: panel.error for title, panel in panels.items() if panel.error} == {}
        assert {title: panels[title].figure for title in expected} == pytest.approx(expected)
        return True

    wait_for(adds_up)
    queries = database.get("/api/v1/status/top_queries", topN=3)
    print(f"the slowest queries: {queries}")
