"""The plugin inside real harness releases, sending to a real gateway."""

import io
import json
import re
import sys
from pathlib import Path

import pytest
import zstandard
from support import ROOT, run

FORMATS = {"v0": "0.1.1rc1", "v3": "0.1.5rc1", "v4": "0.2.1rc2"}
SCENARIOS = ["compaction", "fork", "subagent", "errors", "unicode"]


def play(lab, release, scenario, *fault):
    rig = Path(__file__).with_name("plugin_rig.py")
    run("unshare", "--map-root-user", "--net", sys.executable, rig, lab.folder, release, scenario, *fault)
    return (lab.folder / "scrape").read_text()


def figures(scrape, bars=True):
    """Every sample about sessions, without the labels that depend on how it came."""
    samples = {}
    for name, labels, value, time in re.findall(r"^(dsh_\w+){(.*)} (\S+) ?(\d*)$", scrape, re.MULTILINE):
        if not name.startswith("dsh_exporter_") and (bars or not time):
            samples[name, re.sub(r',(sender|slot)="[^"]*"', "", f",{labels}"), time] = float(value)
    return samples


def prose(store):
    """The start of each piece of prose in the logs, as JSON would spell it."""

    def strings(value):
        if isinstance(value, str):
            yield value
        elif isinstance(value, (dict, list)):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from strings(inner)

    found = set()
    for log in store.rglob("*.jsonl.zstd"):
        text = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(log.read_bytes()), read_across_frames=True).read()
        for line in text.split(b"\n")[:-1]:
            for string in strings(json.loads(line)):
                found.update(re.findall(r"[A-Za-z]{3,} [a-z]{3,} [a-z]{2,}", string[:200])[:1])
    return found


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("version", FORMATS)
def test_the_gateway_shows_what_following_the_store_does_and_no_text_leaves(lab, version, scenario):
    sent = figures(play(lab, FORMATS[version], scenario))
    followed = figures(lab.exporter("--count-from", "all", state=lab.path("state")).metrics())
    assert any(name == "dsh_request_number" for name, _, _ in followed)
    assert sent == pytest.approx(followed)

    wire, secrets = (lab.folder / "wire").read_text(), prose(lab.store)
    assert len(secrets) > 10
    assert [secret for secret in [*secrets, "/home/dev"] if secret in wire] == []


def test_the_numbers_are_exact_after_a_lost_answer_a_refusal_and_a_killed_gateway(lab):
    sent = figures(play(lab, FORMATS["v4"], "compaction", "outage"), bars=False)
    assert (lab.folder / "wire").read_text().count('"seq":0,') >= 2, "the restart made it send from the top"
    assert sent == pytest.approx(figures(lab.exporter("--count-from", "all", state=lab.path("state")).metrics(), False))


def test_the_sender_by_itself():
    assert re.search(r"pass [1-9]", run("node", "--test", *(ROOT / "plugin/test").glob("*.test.mjs")))
