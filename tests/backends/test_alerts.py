"""The alerting rules: by promtool, and live from the real harness to a real Alertmanager."""

import re

import yaml
from support import ROOT, run, wait_for

RULES, CASES = ROOT / "dashboards/alerts.yml", ROOT / "dashboards/alerts.test.yml"
ALERTS = {rule["alert"]: rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]}


def test_promtool_accepts_the_rules_and_their_cases():
    run("promtool", "check", "rules", "--lint-fatal", RULES)
    run("promtool", "test", "rules", CASES)


def test_every_alert_has_a_case_that_fires_and_one_that_does_not():
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    covered = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert covered == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_every_alert_has_a_runbook_entry_that_says_what_to_check_and_do():
    runbook = (ROOT / "docs/runbook.md").read_text()
    entries = dict(re.findall(r"^### (\w+)\n\n(.*?)(?=^#|\Z)", runbook, re.MULTILINE | re.DOTALL))
    assert list(entries) == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"runbook.md#{name.lower()}"
        assert entries[name].startswith(f"`{rule['labels']['severity']}`")
        assert "**Check**" in entries[name] and "**Do**" in entries[name]


def test_a_live_session_raises_the_alert_before_its_compaction_and_resolves_it_after(lab):
    config = lab.folder / "config.toml"
    config.write_text("[[threshold]]\nheadroom_tokens = 4096  # As the recorder sets up the harness.\n")
    alertmanager = lab.alertmanager()
    prometheus = lab.prometheus(scrape=[lab.exporter("--config", config)], rules=[RULES], alertmanager=alertmanager)
    wait_for(lambda: prometheus.value("dsh_exporter_ready") and prometheus.api("alertmanagers")["activeAlertmanagers"])
    assert alertmanager.alerts() == []

    harness = lab.harness("compaction", pace=3)
    wait_for(lambda: any((row["pressure_ratio"] or 0) > 0.9 for row in lab.scan("--config", config)))
    # The compaction is three requests away, and a busy machine may take longer to carry the alert.
    with harness.paused():
        (alert,) = wait_for(alertmanager.alerts)
        (session,) = lab.scan("--config", config)
    assert session["compactions"] == 0, "the alert came too late"
    assert session["threshold_source"] == "configured" and session["pressure_ratio"] > 0.9
    assert alert["labels"]["alertname"] == "DshContextNearCompaction"
    assert alert["labels"]["session"] == session["session"]

    wait_for(lambda: not alertmanager.alerts())
    (session,) = lab.scan("--config", config)
    assert session["compactions"] > 0 and harness.running(), "it must be the compaction that resolved it"
    harness.stop()
