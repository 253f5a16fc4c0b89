"""The Compose file is valid, and its exporter, backfill and Prometheus work together."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from support import ROOT, Database, clean_environment, container, free_port, run, wait_for
from support.sessions import Session


def services(lab, *flags):
    env = clean_environment({"HOME": str(lab.folder)})
    config = run("docker-compose", *flags, "config", "--format=json", cwd=ROOT / "deploy/compose", env=env)
    return json.loads(config)["services"]


def start_exporter(lab, service, state, prometheus_address, **options):
    mounts = [(container.volume(lab, mode=0o1777), tmpfs.split(":")[0], False) for tmpfs in service.get("tmpfs", [])]
    for mount in service.get("volumes", []):
        mounts.append((state if mount["type"] == "volume" else mount["source"], mount["target"], "read_only" in mount))
    args = [
        arg.replace("demo-prometheus:9090", prometheus_address).replace("prometheus:9090", prometheus_address)
        for arg in service.get("command") or []
    ]
    user = int(service["user"].split(":")[0]) if "user" in service else container.IMAGE_USER
    capabilities = service.get("cap_add", [])
    return container.start(
        lab, args, env=service["environment"], mounts=mounts, user=user, capabilities=capabilities, **options
    )


def start_prometheus(lab, service, port, exporter_address=""):
    """With the service's flags and files, but on this machine's paths and ports, and scraping more often."""
    folder = container.volume(lab)
    for mount in service["volumes"]:
        if mount["type"] == "bind":
            shutil.copy(mount["source"], folder / Path(mount["target"]).name)
    config = folder / "prometheus.yml"
    run("promtool", "check", "config", config)
    config.write_text(config.read_text().replace("exporter:9465", exporter_address).replace("15s", "1s"))
    flags = [
        f.replace("=/prometheus", f"={folder}/data").replace("=/etc/prometheus", f"={folder}")
        for f in service["command"]
    ]
    prometheus = lab.start(Database, ["prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"], port)
    assert prometheus.api("rules")["groups"]
    return prometheus


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], {"exporter", "backfill", "prometheus", "grafana"}),
        (["--profile=demo"], {"demo", "demo-prometheus", "grafana"}),
    ],
)
def test_each_profile_stays_on_loopback(lab, flags, names):
    started = services(lab, *flags)
    assert started.keys() == names
    assert {port["host_ip"] for service in started.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_grafana_is_pointed_at_files_that_are_mounted(lab):
    grafana = services(lab)["grafana"]
    mounts = {mount["target"]: Path(mount["source"]) for mount in grafana["volumes"]}
    (provider,) = yaml.safe_load((mounts["/etc/grafana/provisioning"] / "dashboards/dsh.yml").read_text())["providers"]
    dashboards = mounts[provider["options"]["path"]]
    assert all("panels" in json.loads(path.read_text()) for path in dashboards.rglob("*.json"))
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounts[str(home.parent)] / home.name).is_file()


def test_the_past_and_the_present_of_a_private_store_arrive(lab):
    live, port, sessions = services(lab), free_port(), lab.folder / ".dsh/sessions"
    Session(sessions, owner=1000, age=200 * 86_400).request(8000)
    state = container.volume(lab, container.IMAGE_USER)
    exporter = start_exporter(lab, live["exporter"], state, "")
    prometheus = start_prometheus(lab, live["prometheus"], port, exporter.address)
    wait_for(lambda: prometheus.value("up"))
    Session(sessions, owner=1000).request(2)

    # Every `up` runs it again.
    for _ in range(2):
        start_exporter(lab, live["backfill"], state, prometheus.address, serves=False).finish()
    total = 'sum(max_over_time(dsh_requests_total{job="dsh-exporter",instance="local"}[1y]))'
    wait_for(lambda: prometheus.value(total) == 8002)
    wait_for(lambda: len(prometheus.samples("dsh_request_number[1y]")) == 8002)


def test_the_demo_arrives_with_a_past(lab):
    demo = services(lab, "--profile=demo")
    prometheus = start_prometheus(lab, demo["demo-prometheus"], free_port())
    start_exporter(lab, demo["demo"], None, prometheus.address)
    wait_for(lambda: prometheus.value('count(dsh_context_tokens{instance="demo"})'))
    wait_for(lambda: prometheus.value("count(last_over_time(dsh_request_number[3h] offset 2h))"))
