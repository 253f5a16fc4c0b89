"""Every panel, on real databases that hold the demo fleet's backfilled past and its live present."""

import time
from collections import Counter

import pytest
from grafana import CATEGORIES, NAMES, job, render
from support import EXPORTER, Lab, clean_environment, run, wait_for
from support.sessions import Session

PATHS = ["scrape prometheus", "scrape victoria", "push prometheus", "otlp victoria"]
STEP = 300_000

# What is empty on purpose: faults that a healthy exporter does not have, and what only a scrape knows.
FAULTS = {"Limits and faults", "Failed and dropped", "Skipped events"}
SCRAPED_ONLY = {"CPU", "Memory", "Samples per scrape"}


def publish_graph(sessions):
    session = Session(sessions).request()
    work = [{"status": status} for status in ("finished", "finished", "executing")]
    snapshot = {"status": "active", "work": work, "omitted": {"work": 2, "inputs": 1}, "pendingWake": True}
    session.event("graph/change", {"graphId": "g", "revision": 7, "snapshot": snapshot})
    return session.path.parent.name


def add_rare_events(sessions, databases):
    """What the demo has at some hours or never. Two make a rise even where a scrape missed the first 0."""
    unfinished = 'sum(dsh_turn_ends_total{project="shop",reason!="completed"})'
    for count in (1, 2):
        # A cache break on a route that has only a list price.
        Session(sessions).request(provider="reseller", cached=100_000).request(input_tokens=101_000)
        session, summary = Session(sessions).request(), {"preparationId": "p", "plan": {"strategy": "direct"}}
        session.event("context/rewrite", {"mode": "patch"})
        for stage in ("planned", "ready", "discarded"):
            session.event(f"compaction/preparation/{stage}", summary)
        for edge in ("start", "end"):
            session.event(f"step/{edge}", {"turn": 1, "step": 2})
        session.event("turn/end", {"turn": 1, "reason": {"kind": "aborted"}})
        for database in databases:
            wait_for(lambda database=database, count=count: database.value(unfinished) == count)


def with_everything(sessions, since):
    """A session that is at work and fills every panel. Only those at work are the same at every hour."""
    parents = {row["parent"] for row in sessions if row["kind"] == "subagent"}
    at_work = [row for row in sessions if row["last_activity"] > since and row["session"] in parents]
    return max(row["session"] for row in at_work if row["compactions"] and row["prunes"] and row["model_switches"])


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The requests by `scan`, a stretch of the past, and what each view shows on each path."""
    with Lab(tmp_path_factory.mktemp("panels")) as lab:
        pushed, by_otlp = lab.prometheus(out_of_order="2d"), lab.victoria_metrics()
        pushing = ["--remote-write.url", pushed.write_url, "--otlp.endpoint", f"{by_otlp.url}/opentelemetry"]
        began = time.time() * 1000
        exporter = lab.exporter(
            *["--demo", "--demo.past", "9h", "--demo.agents", "4", "--push.interval", "1s"],
            *[*pushing, "--otlp.signals", "metrics"],
        )
        scrapers = [lab.prometheus(scrape=[exporter], out_of_order="2d"), lab.victoria_metrics(scrape=[exporter])]
        databases = dict(zip(PATHS, [*scrapers, pushed, by_otlp], strict=True))

        (demo,) = lab.folder.glob("dsh-exporter-demo-*")
        with_graph = publish_graph(demo / "sessions")
        for database in scrapers:
            places = ["--store", demo / "sessions", "--state-dir", demo / "state"]
            run(EXPORTER, "backfill", *places, "--remote-write.url", database.write_url, env=clean_environment())
        wait_for(lambda: "backfilled the demo's past" in exporter.log())
        add_rare_events(demo / "sessions", databases.values())
        for database in databases.values():
            # Graphs of gauges need more than one of their steps.
            grown = 'count(dsh_graph_info offset 35s) and sum(increase(dsh_requests_total{origin=""}[5m])) > 3'
            wait_for(lambda database=database, grown=grown: database.value(grown))

        sessions = lab.scan(store=demo / "sessions")
        showcase = with_everything(sessions, began - STEP)
        # Neither end is at the edge of an hour or a day, where the backfill has extra samples.
        end = int(time.time() * 1000) // 3_600_000 * 3_600_000 - 7 * STEP
        past = {"from": end - 63 * STEP, "to": end}
        jobs = {}
        for path, database in databases.items():
            for name in NAMES:
                drawn = {"picture": str(lab.folder / f"{name}.png")} if path == PATHS[0] else {}
                chosen = {"session": showcase} if name == "session" else {}
                jobs[path, name] = job(name, database, chosen, **drawn)
            jobs[path, "graph"] = job("session", database, {"session": with_graph})
            jobs[path, "past"] = job("trends", database, type="stat", **past)
            jobs[path, "past savings"] = job("savings", database, **past)
        for by in ("model", "instance", "team"):
            jobs[by] = job("fleet", scrapers[0], {"by": by}, type="timeseries")
        jobs["one project"] = job("trends", scrapers[0], {"project": "checkout-api"}, type="stat", **past)
        requests = [row for row in lab.scan("--requests", store=demo / "sessions") if past["from"] <= row["time"] < end]
        yield sessions, requests, render(jobs)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("path", PATHS)
def test_no_panel_fails_and_no_query_is_empty_by_mistake(world, path, name):
    panels = world[2][path, name]
    assert {title: panel.error for title, panel in panels.items() if panel.error} == {}
    excused = {"Graph work", "Agent graph", *FAULTS, *(set() if path.startswith("scrape") else SCRAPED_ONLY)}
    lacking = {title: panel.unanswered for title, panel in panels.items() if panel.is_empty or panel.unanswered}
    assert {title: queries for title, queries in lacking.items() if title not in excused} == {}


@pytest.mark.parametrize("path", PATHS)
def test_a_small_session_shows_its_graph_and_a_history_without_events(world, path):
    panels = world[2][path, "graph"]
    assert +Counter(panels["Graph work"].figures) == {"finished": 2, "executing": 1}
    graph = {"Status": ["active"], "Revision": [7], "Wake-up pending": [1], "Items left out": [3]}
    assert panels["Agent graph"].columns == graph
    assert [panels[title].figure for title in ("Messages", "Times cut")] == [1, 0]
    assert world[2][path, "health"]["States lost"].figure == 0
    history = panels["Context history, per request"].columns
    assert (history["Number"], history["Provider's count"]) == ([1], [1000])
    assert panels["Context events"].is_empty and panels["Subagents"].is_empty


@pytest.mark.parametrize("path", PATHS)
def test_totals_of_the_backfilled_past_are_exact(world, path):
    _, requests, shown = world
    assert shown[path, "past"]["Requests"].figure == len(requests) > 0
    sent = {title: sum(request["measured"][name] for request in requests) for name, title in CATEGORIES.items()}
    assert shown[path, "past savings"]["All that was sent"].figures == sent


@pytest.mark.parametrize("path", PATHS)
def test_savings_adds_list_costs_and_tells_them_apart(world, path):
    _, requests, shown = world
    panels = shown[path, "past savings"]
    breaks = [(request["provider"], request["cache_break"]) for request in requests if request["cache_break"]]
    known, listed = (sum(lost[field] or 0 for _, lost in breaks) for field in ("cost_usd", "list_cost_usd"))
    assert panels["Lost to cache breaks"].figures == pytest.approx({"list" if listed else "known": known + listed})

    table = shown[path, "savings"]["Cache breaks by cause and route"].columns
    rows = list(zip(table["Provider"], table["Extra cost"], table["Of it at list price"], strict=True))
    assert {provider for provider, _, at_list in rows if at_list} == {"reseller"}
    assert all(cost == pytest.approx(at_list) for provider, cost, at_list in rows if provider == "reseller")
    cost, at_list = (shown[path, "savings"][title].figures for title in ("Cost", "Of it at list price"))
    assert cost["list"] > sum(at_list.values()) > 0


def test_the_project_filter_keeps_that_project_alone(world):
    sessions, requests, shown = world
    chosen = {session["session"] for session in sessions if session["project"] == "checkout-api"}
    assert shown["one project"]["Requests"].figure == sum(request["session"] in chosen for request in requests)


@pytest.mark.parametrize("path", PATHS)
def test_fleet_has_one_whole_row_for_each_session_and_links_it(world, path):
    for title in ("Next to be compacted", "Most expensive sessions"):
        table = world[2][path, "fleet"][title]
        sessions = table.columns["Session"]
        assert len(set(sessions)) == len(sessions) and all(table.columns["Project"])
        assert table.links["Session"].startswith(f"/d/dsh-session?var-session={sessions[0]}&var-datasource=")
    assert table.columns["Cost"] == sorted(table.columns["Cost"], reverse=True)
    soonest = world[2][path, "fleet"]["Next to be compacted"].columns
    working = [
        left for left, quiet in zip(soonest["Requests left"], soonest["Quiet for"], strict=True) if left and quiet < 100
    ]
    assert len(working) > 1 and working == sorted(working)


@pytest.mark.parametrize(("by", "group"), [("model", "deepseek-"), ("instance", "127.0.0.1:"), ("team", "(none)")])
def test_every_grouping_names_its_series(world, by, group):
    for title, panel in world[2][by].items():
        assert any(name.startswith(group) for name in panel.figures), title
