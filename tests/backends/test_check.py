"""The empty request of `check`, against real servers."""

import subprocess

from support import EXPORTER
from support.process import clean_environment
from support.sessions import Session


def check(lab, *flags):
    places = ["--store", lab.store, "--state-dir", lab.state, "--web.listen-address", "127.0.0.1:0"]
    command = [EXPORTER, "check", *places, *flags]
    return subprocess.run(command, env=clean_environment(), capture_output=True, text=True, check=False)


def test_real_servers_accept_the_probe_and_a_wrong_path_is_a_problem(lab):
    Session(lab.store / "sessions").request()
    for database in (lab.prometheus(), lab.victoria_metrics()):
        right = check(lab, "--remote-write.url", database.write_url)
        assert right.returncode == 0 and "can push" in right.stdout, right.stdout
        wrong = check(lab, "--remote-write.url", f"{database.url}/api/v1/wrong")
        assert wrong.returncode == 1 and "refused" in wrong.stdout, wrong.stdout
        assert not database.query("dsh_exporter_build_info")


def test_a_collector_accepts_the_probe_of_each_signal_over_both_protocols(lab):
    Session(lab.store / "sessions").request()
    collector = lab.otelcol()
    for url, protocol in [(collector.url, "http/protobuf"), (collector.grpc_url, "grpc")]:
        done = check(lab, "--otlp.endpoint", url, "--otlp.protocol", protocol, "--otlp.signals", "metrics,traces,logs")
        assert done.returncode == 0 and done.stdout.count("can push") == 3, done.stdout
