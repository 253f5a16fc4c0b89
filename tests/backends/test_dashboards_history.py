"""The Session dashboard equals `scan`, bar for bar, by every path from the real harness into a real database."""

import json
import time
import urllib.parse
from functools import partial

import pytest
from grafana import CATEGORIES, job, render
from support import EXPORTER, Lab, clean_environment, run, wait_for

SCENARIOS = ["compaction", "prune", "model-switch"]
PATHS = [f"{way} {database}" for way in ("scrape", "push", "backfill") for database in ("prometheus", "victoria")]
MARKERS = {"compaction": "Compaction", "prune": "Prune", "model_switch": "Model switch"}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Each scenario's session and requests by `scan`, and the dashboard for each path, scenario and kind of bar."""
    with Lab(tmp_path_factory.mktemp("history")) as lab:
        stores = {scenario: lab.store / scenario / "sessions" for scenario in SCENARIOS}
        for store in stores.values():
            store.mkdir(parents=True)
        lab.store /= "*"
        start = {"prometheus": partial(lab.prometheus, out_of_order="1d"), "victoria": lab.victoria_metrics}
        scraped, databases = lab.exporter(), {}
        for path in PATHS:
            way, kind = path.split()
            # Several requests fall between two scrapes.
            databases[path] = database = start[kind](scrape=[scraped] if way == "scrape" else [], interval="3s")
            if way == "push":
                flags = ["--remote-write.url", database.write_url, "--push.interval", "1s"]
                lab.exporter(*flags, state=lab.path("state"))
            if way != "backfill":
                wait_for(lambda database=database: database.value("dsh_exporter_ready"))

        harnesses = [lab.harness(name, pace=0.05, seed=seed, store=stores[name]) for seed, name in enumerate(SCENARIOS)]
        for harness in harnesses:
            harness.finish()
        sessions = {scenario: lab.scan(store=store)[0] for scenario, store in stores.items()}
        all_requests = lab.scan("--requests")

        for path, database in databases.items():
            if path.startswith("backfill"):
                places = ["--store", lab.store, "--state-dir", lab.path("unused")]
                run(EXPORTER, "backfill", *places, "--remote-write.url", database.write_url, env=clean_environment())
            else:
                newest = max(session["last_activity"] for session in sessions.values()) / 1000
                latest = "max(dsh_session_last_activity_timestamp_seconds)"
                wait_for(lambda database=database, newest=newest, latest=latest: database.value(latest) == newest)

            def has_every_request(database=database):
                samples = database.samples("dsh_request_number[1h]")
                return len({(it["session"], number) for _, it, number in samples if number > 0}) == len(all_requests)

            wait_for(has_every_request)

        jobs, now = {}, round(time.time() * 1000)
        for path, database in databases.items():
            for scenario, session in sessions.items():
                chosen = {"session": session["session"], "traces": "my-tempo"}
                # Seen half an hour later, the gauges are gone as they are for a finished session.
                jobs[path, scenario, "request"] = job("session", database, chosen, to=now + 1_800_000)
                jobs[path, scenario, "turn"] = job("session", database, {**chosen, "per": "turn"}, type="trend")
        requests = {
            scenario: [request for request in all_requests if request["session"] == session["session"]]
            for scenario, session in sessions.items()
        }
        yield sessions, requests, render(jobs)


def expected_bars(groups):
    """The columns of the history, for the requests of each bar."""
    lasts = [group[-1] for group in groups.values()]
    columns = {"Number": list(groups)}
    columns |= {title: [request["measured"][name] for request in lasts] for name, title in CATEGORIES.items()}
    columns["Provider's count"] = [
        request["usage"] and sum(request["usage"].values()) - request["usage"]["output"] for request in lasts
    ]
    for name, title in MARKERS.items():
        sizes = [[it["events"][name] for it in group if name in it["events"]] for group in groups.values()]
        if any(sizes):
            columns[title] = [max(size, default=None) for size in sizes]
    return columns


@pytest.mark.parametrize("per", ["request", "turn"])
@pytest.mark.parametrize(("scenario", "marker"), list(zip(SCENARIOS, MARKERS.values(), strict=True)))
@pytest.mark.parametrize("path", PATHS)
def test_the_history_equals_scan(world, path, scenario, marker, per):
    _, requests, shown = world
    groups = {}
    for request in requests[scenario]:
        groups.setdefault(request[per], []).append(request)
    columns = shown[path, scenario, per][f"Context history, per {per}"].columns
    assert marker in columns
    assert list(columns.items()) == list(expected_bars(groups).items())


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("path", PATHS)
def test_the_events_equal_scan(world, path, scenario):
    _, requests, shown = world
    eventful = [request for request in reversed(requests[scenario]) if request["events"]]
    expected = {
        title: [request[title.split()[-1].lower()] for request in eventful]
        for title in ("Time", "Before request", "Turn")
    }
    for name, title in {**MARKERS, "injection": "Injection"}.items():
        if any(name in request["events"] for request in eventful):
            expected[title] = [request["events"].get(name) for request in eventful]
    assert shown[path, scenario, "request"]["Context events"].columns == expected


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("path", PATHS)
def test_a_finished_session_keeps_its_figures(world, path, scenario):
    sessions, _, shown = world
    session, panels = sessions[scenario], shown[path, scenario, "request"]
    stats = {
        "Turns": "turns",
        "Steps": "steps",
        "Tokens reclaimed": "reclaimed_tokens",
        "Injections": "injections",
        "Switches": "model_switches",
    }
    assert {title: panels[title].figure for title in stats} == pytest.approx({t: session[f] for t, f in stats.items()})
    costs = [session[field] for field in ("cost_usd", "list_cost_usd") if session[field] is not None]
    mark = "list" if session["list_cost_usd"] else "known"
    assert panels["Cost"].figures == pytest.approx({mark: sum(costs)})
    composition = {title: session["measured"][name] for name, title in CATEGORIES.items()}
    assert panels["Composition now"].figures == composition
    against = panels["Against the window"].figures
    assert (against["Context"], against["Window"]) == (sum(composition.values()), session["window"])
    assert against.get("Headroom") == session["headroom"]
    assert list(panels["Largest tool schemas"].figures.values()) == [it["measured"] for it in session["largest_tools"]]
    assert list(panels["Project and model"].figures) == [f"{session['project']} · {session['model']}"]


def test_events_link_to_the_page_and_a_switch_to_its_traces(world):
    sessions, _, shown = world
    label, events = sessions["model-switch"]["session"], shown[PATHS[0], "model-switch", "request"]["Context events"]
    newest = events.columns["Before request"][0]
    assert events.links["Before request"] == f"http://127.0.0.1:9465/session/{label}/{newest}"
    address = urllib.parse.urlsplit(events.links["Model switch"])
    (pane,) = json.loads(urllib.parse.parse_qs(address.query)["panes"][0]).values()
    assert (address.path, pane["datasource"]) == ("/explore", "my-tempo")
    assert pane["queries"][0]["query"] == f'{{ name = "model_switch" }} | {{ span.dsh.session = "{label}" }}'
