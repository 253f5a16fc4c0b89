"""The chart passes the offline checks, and the pods that it describes do their job."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml
from support import ROOT, container, run, wait_for
from support.sessions import Session

CHART = ROOT / "deploy/helm/dsh-exporter"
MODES = {
    "daemonset": {"daemonset": {"stores": ["/home/*/.dsh", "/home/*/work/.dsh", "/srv/agents/dsh"]}},
    "sidecar": {"remoteWriteUrl": "http://prometheus:9090/api/v1/write", "sidecar": {"agent": {"image": "agent"}}},
    "gateway": {"gateway": {"tokenSecret": "plugins"}},
}
ON = {"enabled": True}
TOKEN = "0123456789abcdef0123456789abcdef"


def values_file(lab, mode, **values):
    return lab.config({"image": {"repository": "dsh-exporter"}, "mode": mode, **MODES[mode], **values})


def render(lab, mode, chart=CHART, **values):
    text = run("helm", "template", "fleet", chart, "--namespace=agents", "--values", values_file(lab, mode, **values))
    return [document for document in yaml.safe_load_all(text) if document]


def only(documents, *kinds):
    (document,) = [document for document in documents if document["kind"] in kinds]
    return document


class Pod:
    """Plays the kubelet for the exporter's container. `node` stands for the node's root."""

    def __init__(self, lab, documents):
        workload = only(documents, "DaemonSet", "Job", "StatefulSet")["spec"]
        self.lab, self.node, self.spec = lab, lab.folder / "node", workload["template"]["spec"]
        self.config = only(documents, "ConfigMap")["data"]
        self.volumes = {volume["name"]: self.volume(volume) for volume in self.spec["volumes"]}
        for claim in workload.get("volumeClaimTemplates", []):
            self.volumes[claim["metadata"]["name"]] = container.volume(lab, self.spec["securityContext"]["fsGroup"])

    def volume(self, volume):
        if "hostPath" in volume:
            path = self.node / volume["hostPath"]["path"].lstrip("/")
            path.mkdir(parents=True, exist_ok=True)
            return path
        path = container.volume(self.lab, mode=0o777 if "emptyDir" in volume else 0o755)
        for name, text in self.config.items() if "configMap" in volume else []:
            (path / name).write_text(text)
        for item in volume.get("secret", {}).get("items", []):
            (path / item["path"]).write_text(TOKEN)
        return path

    def start(self):
        exporter = (self.spec.get("initContainers") or self.spec["containers"])[0]
        env = {}
        for variable in exporter["env"]:
            value = variable.get("value") or f"the-{variable['valueFrom']['fieldRef']['fieldPath']}"
            env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda reference: env[reference[1]], value)
        return container.start(
            self.lab,
            exporter["args"],
            env=env,
            mounts=[(self.volumes[m["name"]], m["mountPath"], m.get("readOnly")) for m in exporter["volumeMounts"]],
            user=self.spec["securityContext"]["runAsUser"],
            capabilities=exporter["securityContext"]["capabilities"]["add"],
        )


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_is_valid(lab, mode):
    extras = {
        "config": '[[project]]\nname = "a: {{ b }}"\n',
        "dashboards": ON,
        "env": [{"name": "A", "value": "1"}],
        "podLabels": {"team": "a"},
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "extra", "emptyDir": {}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    }
    run("helm", "lint", "--strict", CHART, "--values", values_file(lab, mode, **extras))
    documents = render(lab, mode, **extras)
    assert documents[0]["data"] == {"config.toml": extras["config"]}
    manifests = lab.folder / "manifests.yaml"
    manifests.write_text(yaml.safe_dump_all(documents))
    for version in ["1.29", "1.37"]:
        report = run("kubernetes-validate", "--strict", "--kubernetes-version", version, manifests)
        assert report.count("INFO") == len(documents), report


@pytest.mark.parametrize(
    ("mode", "values", "complaint"),
    [
        ("daemonset", {"image": {}}, "image.repository"),
        ("daemonset", {"daemonset": {"stores": ["/*/.dsh"]}}, "stores"),
        ("daemonset", {"serviceMonitor": {"interval": "2m"}}, "interval"),
        ("daemonset", {"remoteWriteURL": "misspelt"}, "remoteWriteURL"),
        ("sidecar", {"remoteWriteUrl": ""}, "must push"),
        ("sidecar", {"serviceMonitor": ON}, "double"),
        ("gateway", {"gateway": {}}, "gateway.tokenSecret"),
    ],
)
def test_values_that_would_not_work_are_refused(lab, mode, values, complaint):
    command = ["helm", "template", CHART, "--values", values_file(lab, mode, **values)]
    refusal = subprocess.run(command, capture_output=True, text=True, check=False)
    assert refusal.returncode == 1
    assert complaint in refusal.stderr


def test_the_packaged_chart_carries_the_dashboards_and_rules(lab):
    run("helm", "package", CHART, "--destination", lab.folder)
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    documents = render(lab, "daemonset", lab.folder / f"dsh-exporter-{version}.tgz", dashboards=ON, prometheusRule=ON)
    assert only(documents, "DaemonSet")["spec"]["template"]["spec"]["containers"][0]["image"].endswith(f":{version}")
    assert only(documents, "PrometheusRule")["spec"] == yaml.safe_load((ROOT / "dashboards/alerts.yml").read_text())

    maps = [document["data"] for document in documents if "grafana_dashboard" in document["metadata"]["labels"]]
    carried = {name: json.loads(text) for data in maps for name, text in data.items()}
    assert carried == {f"dsh-{path.name}": json.loads(path.read_text()) for path in ROOT.glob("dashboards/*.json")}
    assert "dsh-session.json" in carried


@pytest.mark.parametrize(("mode", "instance"), [("daemonset", "node-1"), ("gateway", "agents/fleet-dsh-exporter")])
def test_a_scraped_series_outlives_its_pod(lab, mode, instance):
    documents = render(lab, mode, serviceMonitor=ON)
    monitor, service = only(documents, "ServiceMonitor")["spec"], only(documents, "Service")
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "dsh-exporter"
    (endpoint,) = monitor["endpoints"]
    assert endpoint["honorTimestamps"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]

    rules = json.dumps(endpoint["relabelings"]).replace("Label", "_label")
    target = {"targets": [lab.exporter().address], "labels": {"pod": "x", "__meta_kubernetes_pod_node_name": "node-1"}}
    job = {"job_name": "dsh-exporter", "scrape_interval": "1s", "static_configs": [target]}
    prometheus = lab.prometheus(scrape_configs=[{**job, "relabel_configs": json.loads(rules)}])
    (up,) = wait_for(lambda: prometheus.query("up == 1"))
    assert up["metric"] == {"__name__": "up", "job": "dsh-exporter", "instance": instance}


def test_the_daemonset_reads_all_users_and_keeps_its_state(lab):
    pod = Pod(lab, render(lab, "daemonset"))
    exporter = pod.start()
    for owner, store in enumerate(["home/ann/.dsh", "home/bob/work/.dsh", "srv/agents/dsh"], 1000):
        Session(pod.node / store / "sessions", owner).request(2)
    wait_for(lambda: exporter.total("dsh_requests_total") == 6)
    assert exporter.stop() == 0

    shutil.rmtree(pod.node / "home/ann")
    assert pod.start().total("dsh_requests_total") == 6


def test_the_sidecar_pushes_what_the_agent_wrote_last(lab):
    prometheus = lab.prometheus()
    pod = Pod(lab, render(lab, "sidecar", remoteWriteUrl=prometheus.write_url))
    assert pod.spec["initContainers"][0]["restartPolicy"] == "Always"
    (agent,) = pod.spec["containers"]
    (mount,) = agent["volumeMounts"]
    assert agent["env"] == [{"name": "DSH_HOME", "value": mount["mountPath"]}]

    sidecar = pod.start()
    Session(pod.volumes[mount["name"]] / "sessions", pod.spec["securityContext"]["runAsUser"]).request(40)
    assert sidecar.stop() == 0

    # Samples of one millisecond are spread over the next ones.
    wait_for(lambda: [value for *_, value in prometheus.samples("dsh_request_number[1h]")] == list(range(1, 41)))
    counter = [value for *_, value in prometheus.samples('dsh_requests_total{instance="the-metadata.name"}[1h]')]
    assert (counter[0], counter[-1]) == (0, 40)


def test_the_gateway_takes_the_secrets_token(lab):
    gateway = Pod(lab, render(lab, "gateway")).start()
    assert gateway.total("dsh_exporter_stores_missing") == 0
    assert gateway.post("/ingest", b"", Authorization="Bearer another") == 401
    assert gateway.post("/ingest", b"", Authorization=f"Bearer {TOKEN}") not in (401, 403, 404)
