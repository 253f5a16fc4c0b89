"""The dashboards as files: current, well formed, and carried by the binary."""

import json
import re
import subprocess
import sys

import pytest
from grafana import CATEGORIES, NAMES, path
from support import EXPORTER, ROOT, clean_environment, run

COLOURS = ["#6366f1", "#f59e0b", "#22c55e", "#a855f7", "#3b82f6", "#14b8a6"]
RULES = ROOT / "dashboards/alerts.yml"


def panels(name):
    return [panel for panel in json.loads(path(name).read_text())["panels"] if panel["type"] != "row"]


def test_the_json_is_current(tmp_path):
    run(sys.executable, "-B", ROOT / "dashboards/source/generate.py", tmp_path)
    generated = {file.name: file.read_text() for file in tmp_path.iterdir()}
    # Grafana provisions every JSON file below a folder.
    committed = {file.name: file.read_text() for file in (ROOT / "dashboards").rglob("*.json")}
    is_current = generated == committed
    assert is_current, "run dashboards/source/generate.py"


@pytest.mark.parametrize("name", NAMES)
def test_panels_are_core_described_and_on_the_chosen_source(name):
    assert json.loads(path(name).read_text())["uid"] == f"dsh-{name}"
    titles = [panel["title"] for panel in panels(name)]
    assert len(set(titles)) == len(titles)
    for panel in panels(name):
        assert panel["type"] in {"stat", "bargauge", "table", "timeseries", "trend"}
        assert panel["description"]
        assert {asker["datasource"]["uid"] for asker in [panel, *panel["targets"]]} == {"${datasource}"}


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("session", "Context history, per ${per:text}"),
        ("session", "Composition now"),
        ("trends", "The average request"),
        ("savings", "All that was sent"),
    ],
)
def test_categories_keep_their_order_and_colours(name, title):
    (panel,) = [panel for panel in panels(name) if panel["title"] == title]
    painted = [
        (override["matcher"]["options"], setting["value"]["fixedColor"])
        for override in panel["fieldConfig"]["overrides"]
        for setting in override["properties"]
        if setting["id"] == "color"
    ]
    assert painted[:6] == list(zip(CATEGORIES.values(), COLOURS, strict=True))


def metrics_in(file):
    return {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"\bdsh_\w+[a-z]\b", file.read_text())}


def catalog():
    return set(re.findall(r"^\| `(dsh_\w+)`", run(EXPORTER, "metrics"), re.MULTILINE))


@pytest.mark.parametrize("file", [*map(path, NAMES), RULES, ROOT / "docs/runbook.md"], ids=lambda file: file.name)
def test_every_metric_is_one_that_the_exporter_has(file):
    assert set() < metrics_in(file) <= catalog()


def test_every_metric_has_a_panel_or_an_alert():
    selected_by_pattern = {"dsh_request_event_tokens"}
    assert catalog().difference(*map(metrics_in, [*map(path, NAMES), RULES])) == selected_by_pattern


def test_the_binary_writes_them_and_replaces_nothing_else(tmp_path):
    out = tmp_path / "new/folder"
    sources = [*map(path, NAMES), RULES, ROOT / "docs/runbook.md"]
    assert run(EXPORTER, "dashboards", "--out", out).splitlines() == [str(out / file.name) for file in sources]

    (out / "fleet.json").write_text("older")
    (out / "mine.json").write_text("mine")
    run(EXPORTER, "dashboards", env=clean_environment({"DSH_EXPORTER_OUT": str(out)}))
    assert [file.name for file in sources if (out / file.name).read_text() != file.read_text()] == []
    assert (out / "mine.json").read_text() == "mine"


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = subprocess.run(
        [EXPORTER, "dashboards", "--out", tmp_path / "file"], check=False, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert f"cannot make the folder {tmp_path / 'file'}" in done.stderr
