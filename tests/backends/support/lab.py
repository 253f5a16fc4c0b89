"""Starts programs on free ports, and stops them all in the end."""

import json
import os
import signal
import sys

from .paths import EXPORTER, SHARED
from .process import clean_environment, free_port, json_lines, run, wait_for
from .servers import Agent, Alertmanager, Collector, Database, Exporter, Harness, VictoriaMetrics

# The release that .ci/install fetches ahead of the tests.
HARNESS = "0.2.1rc2"


def scrape_job(targets, interval="1s"):
    """A scrape config for servers or addresses."""
    addresses = [getattr(target, "address", target) for target in targets]
    return {
        "job_name": "dsh-exporter",
        "scrape_interval": interval,
        "honor_timestamps": True,
        "static_configs": [{"targets": addresses}],
    }


class Lab:
    """Each method returns once its server is ready. `flags` go to the program as they are."""

    def __init__(self, folder):
        self.folder, self.store, self.state = folder, folder / "store", folder / "state"
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            if process.child:
                process.stop(signal.SIGKILL)
                # pytest shows this for a failed test only.
                print(f"--- {process.log_file}\n{process.log()[-3000:]}")

    def path(self, name):
        """A path that no other program of this lab has."""
        return self.folder / f"{len(self.processes)}-{name}"

    def config(self, content, name="config.yml"):
        """A YAML file, written as JSON."""
        path = self.path(name)
        path.write_text(json.dumps(content))
        return path

    def start(self, kind, command, *details, env=None):
        """Any program, as a `Process`, or as a `Server` with its port."""
        process = kind(command, self.path(f"{kind.__name__.lower()}.log"), clean_environment(env), *details)
        self.processes.append(process)
        return process.start()

    def exporter(self, *flags, store=None, state=None, port=None, env=None):
        """`serve`, on the lab's `store` and `state` unless others or `--demo` are given."""
        port = port or free_port()
        places = [] if "--demo" in flags else ["--store", store or self.store, "--state-dir", state or self.state]
        command = [EXPORTER, "serve", "--web.listen-address", f"127.0.0.1:{port}", *places, *flags]
        defaults = {"TMPDIR": str(self.folder), "DSH_EXPORTER_WEB_SCRAPE_INTERVAL": "3s"}
        return self.start(Exporter, command, port, env={**defaults, **(env or {})})

    def scan(self, *flags, store=None):
        """The rows of `scan --json`."""
        command = [EXPORTER, "scan", "--json", "--store", store or self.store, *flags]
        return json_lines(run(*command, env=clean_environment()))

    def prometheus(
        self,
        *flags,
        scrape=(),
        interval="1s",
        out_of_order="0s",
        retention="100y",
        rules=(),
        alertmanager=None,
        **config,
    ):
        """It always takes remote write. `config` replaces whole sections of its configuration."""
        port, takes_past = free_port(), out_of_order != "0s"
        # If its first sample is an old one, it compacts during a backfill, and queries can then miss samples.
        first_sample = {"groups": [{"name": "lab", "rules": [{"record": "lab_started", "expr": "vector(1)"}]}]}
        rules = [*rules, self.config(first_sample, "rules.yml")] if takes_past else rules
        config = {
            "global": {"evaluation_interval": interval},
            "scrape_configs": [scrape_job(scrape, interval)],
            "storage": {"tsdb": {"out_of_order_time_window": out_of_order}},
            "rule_files": [str(path) for path in rules],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]}
            if alertmanager
            else {},
            **config,
        }
        command = [
            "prometheus",
            f"--config.file={self.config(config)}",
            f"--storage.tsdb.path={self.path('data')}",
            f"--web.listen-address=127.0.0.1:{port}",
            "--web.enable-remote-write-receiver",
            f"--storage.tsdb.retention.time={retention}",
        ]
        database = self.start(Database, [*command, *flags], port)
        wait_for(lambda: not takes_past or database.value("lab_started"))
        return database

    def victoria_metrics(self, *flags, scrape=(), interval="1s"):
        """It takes OTLP at `/opentelemetry/v1/metrics`."""
        port = free_port()
        command = [
            "victoria-metrics",
            f"-httpListenAddr=127.0.0.1:{port}",
            f"-storageDataPath={self.path('data')}",
            f"-promscrape.config={self.config({'scrape_configs': [scrape_job(scrape, interval)]})}",
            "-retentionPeriod=1y",
            "-opentelemetry.usePrometheusNaming",
            "-search.latencyOffset=0s",
            "-search.disableCache",
        ]
        return self.start(VictoriaMetrics, [*command, *flags], port)

    def vmagent(self, database, *flags):
        """Relays to a database what it gets by remote write, or by OTLP at `/opentelemetry/v1/metrics`."""
        port = free_port()
        command = [
            "vmagent",
            f"-httpListenAddr=127.0.0.1:{port}",
            f"-remoteWrite.tmpDataPath={self.path('data')}",
            f"-remoteWrite.url={database.write_url}",
            "-opentelemetry.usePrometheusNaming",
        ]
        return self.start(Agent, [*command, *flags], port)

    def otelcol(self, *flags):
        command = ["otelcol", "--config", SHARED / "backends/otelcol/config.yaml", *flags]
        return self.start(Collector, command, free_port(), env={"OTLP_GRPC_PORT": str(free_port())})

    def alertmanager(self):
        port = free_port()
        config = self.config({"route": {"receiver": "none"}, "receivers": [{"name": "none"}]})
        command = [
            "alertmanager",
            f"--config.file={config}",
            f"--storage.path={self.path('data')}",
            f"--web.listen-address=127.0.0.1:{port}",
            "--cluster.listen-address=",
        ]
        return self.start(Alertmanager, command, port)

    def harness(self, scenario, *flags, pace=0.3, seed=1, release=HARNESS, store=None):
        """Starts the real harness, writing live into the store, and returns at once.

        The recorder puts it in a network namespace that has only loopback. The model takes `pace` seconds a reply.
        """
        out = self.path("recording")
        command = [sys.executable, SHARED / "recorder/record.py", "--harness", release, "--scenario", scenario]
        command += ["--seed", seed, "--pace", pace, "--live", store or self.store, "--out", out, *flags]
        # The recorder may have to install a release, with the caller's package settings.
        return self.start(Harness, command, out, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"})
