"""With no config, one person's real sessions get measured tokens, a cost and a cause for their cache breaks."""

import sys
from collections import Counter
from datetime import UTC, datetime

import pytest
from support import EXPORTER, SHARED, Lab, clean_environment, run

STORE = SHARED / "real-sessions/sessions"
TYPES = ["input", "cache_read", "cache_write", "output"]
PURPOSES = ["usage", "summary_usage", "preparation_usage"]

# The makers' list prices of August 2026, in USD per million tokens of each type. No prompt reaches a higher tier.
OPENAI = {"gpt-5.6-sol": [5, 0.5, 6.25, 30], "gpt-5.6-terra": [2, 0.2, 2.5, 12]}
FLASH_FLAT, FLASH_OFF_PEAK = [0.14, 0.0028, 0.14, 0.28], [0.22, 0.007, 0.22, 0.66]
PEAK_HOURS_BEGAN = datetime(2026, 8, 16, 16, tzinfo=UTC)
PEAK_HOURS = [1, 2, 3, 6, 7, 8, 9]


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("real")) as lab:
        yield lab.scan(store=STORE), lab.scan("--requests", store=STORE)


def rates(model, time):
    if model != "deepseek-v4-flash":
        return OPENAI[model]
    if time < PEAK_HOURS_BEGAN:
        return FLASH_FLAT
    return [rate * (2 if time.hour in PEAK_HOURS else 1) for rate in FLASH_OFF_PEAK]


def list_cost(model, time, usage):
    prices = rates(model, datetime.fromtimestamp(time / 1000, UTC))
    return sum(usage[kind] * rate for kind, rate in zip(TYPES, prices, strict=True)) / 1e6


def test_every_request_has_its_makers_list_cost(scanned):
    counted = [request for request in scanned[1] if request["usage"]]
    assert len({request["model"] for request in counted}) == 3
    for request in counted:
        assert request["cost_usd"] is None
        assert request["list_cost_usd"] == pytest.approx(list_cost(request["model"], request["time"], request["usage"]))


def test_no_token_is_left_out_of_a_sessions_cost(scanned):
    sessions, requests = scanned
    for session in sessions:
        tokens = {kind: sum(session[purpose][kind] for purpose in PURPOSES) for kind in TYPES}
        assert (session["unpriced_tokens"], session["uncosted_tokens"]) == (sum(tokens.values()), 0)

        # Summaries and failed attempts have no row of their own. No price changes within a session that has one.
        own = [request for request in requests if request["session"] == session["session"] and request["usage"]]
        rest = {kind: tokens[kind] - sum(request["usage"][kind] for request in own) for kind in TYPES}
        expected = sum(list_cost(request["model"], request["time"], request["usage"]) for request in own)
        if any(rest.values()):
            expected += list_cost(session["model"], session["last_activity"], rest)
        assert (session["list_cost_usd"] or 0) == pytest.approx(expected)


def test_nearly_every_cache_break_has_a_cause_and_all_have_a_cost(scanned):
    broken = [request for request in scanned[1] if request["cache_break"]]
    causes = Counter(request["cache_break"]["cause"] for request in broken)
    assert causes["unknown"] < 0.05 * len(broken)
    for request in broken:
        assert 0 < request["cache_break"]["list_cost_usd"] <= request["list_cost_usd"]


def test_few_tokens_are_in_the_wrong_category():
    printed = run(sys.executable, SHARED / "tools/accuracy.py", EXPORTER, env=clean_environment())
    median, ninetieth = map(float, printed.split()[-2:])
    assert median < 2.5 and ninetieth < 4.5, printed
