"""`increase()` on a real Prometheus sees each new request, and nothing else."""

import shutil
import signal
import time

import pytest
from support import free_port, wait_for
from support.sessions import Session

PAST = 500


class Watched:
    """A store with a long past, and a Prometheus that scrapes the port on which exporters come and go."""

    def __init__(self, lab):
        self.lab, self.port = lab, free_port()
        self.session = Session(lab.store, age=60).request(PAST)
        self.session.age = 0
        self.prometheus = lab.prometheus(scrape=[f"127.0.0.1:{self.port}"])
        wait_for(lambda: self.prometheus.value("up") == 0)

    def start(self):
        exporter = self.lab.exporter(port=self.port)
        started = time.time()
        wait_for(lambda: self.prometheus.value(f"timestamp(dsh_exporter_ready) > {started}"))
        return exporter

    def wait_for_counter(self, value):
        wait_for(lambda: self.prometheus.value("sum(dsh_requests_total)") == value)

    def increase(self, metric):
        """Exact: the window ends at the last sample, and a counter that starts at 0 is not extrapolated backwards."""
        last, _, _ = self.prometheus.samples(f"{metric}[1h]")[-1]
        return pytest.approx(self.prometheus.value(f"increase({metric}[1h])", time=last / 1000))

    def assert_increase(self, requests, model="deepseek-v4-flash"):
        assert self.increase(f'dsh_requests_total{{model="{model}"}}') == requests
        tokens = f'dsh_usage_tokens_total{{model="{model}",type="input",purpose="request"}}'
        assert self.increase(tokens) == requests * 1000


@pytest.fixture
def watched(lab):
    return Watched(lab)


def test_an_install_shows_no_burst(watched):
    watched.start()
    assert not watched.prometheus.value("sum(max_over_time(dsh_requests_total[1h]))")
    watched.session.request(3)
    watched.wait_for_counter(3)
    watched.assert_increase(3)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_restart_adds_only_what_happened_meanwhile(watched, how):
    exporter = watched.start()
    watched.session.request(3)
    watched.wait_for_counter(3)
    exporter.stop(how)
    watched.session.request(2)
    watched.start()
    watched.wait_for_counter(5)
    watched.assert_increase(5)
    assert watched.prometheus.value("sum(resets(dsh_requests_total[1h]))") == 0


def test_a_lost_state_shows_no_burst(watched, lab):
    exporter = watched.start()
    watched.session.request(3)
    watched.wait_for_counter(3)
    exporter.stop()
    shutil.rmtree(lab.state)
    watched.start()
    # More than before, so that only a sample of 0 can tell Prometheus of the reset.
    watched.session.request(4)
    watched.wait_for_counter(4)
    watched.assert_increase(7)


def test_a_new_models_first_request_is_seen(watched):
    watched.start()
    watched.session.request(model="deepseek-v4-pro")
    watched.wait_for_counter(1)
    watched.assert_increase(1, model="deepseek-v4-pro")
