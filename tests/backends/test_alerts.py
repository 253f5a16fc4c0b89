"""The alerting rules: by promtool, and live from the real harness to a real Alertmanager."""

import re
import shutil

import yaml
from support import ROOT, run, wait_for
from support.sessions import Session

RULES, CASES = ROOT / "dashboards/alerts.yml", ROOT / "dashboards/alerts.test.yml"
ALERTS = {rule["alert"]: rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]}
LOADED_AT = "dsh_exporter_config_last_reload_success_timestamp_seconds"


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


def raised(prometheus, name):
    """The instances for which this alert is pending or firing."""
    return set(prometheus.values(f'ALERTS{{alertname="{name}"}}', "instance"))


def pushing_to(prometheus):
    return ["--remote-write.url", prometheus.write_url, "--push.interval", "500ms"]


def test_two_exporters_that_push_one_synced_store_raise_an_alert(lab):
    prometheus = lab.prometheus(rules=[RULES])
    homes = {name: lab.folder / name for name in ("laptop", "desktop", "unrelated")}
    Session(homes["laptop"] / "sessions").request(3)
    Session(homes["unrelated"] / "sessions").request(3)
    shutil.copytree(homes["laptop"], homes["desktop"])
    for name, home in homes.items():
        lab.exporter(*pushing_to(prometheus), "--push.instance", name, store=home, state=lab.folder / f"{name}-state")

    wait_for(lambda: prometheus.value("count(dsh_session_last_activity_timestamp_seconds)") == 3)
    wait_for(lambda: raised(prometheus, "DshSessionReportedTwice") == {"laptop", "desktop"})
    assert not prometheus.query(ALERTS["DshExportersWriteAsOne"]["expr"])


def test_two_processes_that_push_as_one_raise_an_alert_and_restarts_do_not(lab):
    prometheus = lab.prometheus(rules=[RULES])
    flags = [*pushing_to(prometheus), "--push.instance", "image"]
    original = lab.exporter(*flags)
    for starts in range(1, 5):
        wait_for(lambda starts=starts: prometheus.value(f"changes({LOADED_AT}[15m]) + 1") == starts)
        original.stop()
        original.start()
    assert not prometheus.query(ALERTS["DshExportersWriteAsOne"]["expr"])

    lab.exporter(*flags, state=lab.folder / "clone")
    wait_for(lambda: raised(prometheus, "DshExportersWriteAsOne") == {"image"})
