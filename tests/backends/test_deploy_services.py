"""The systemd units and the launchd agent.

No service manager runs here. Each command is run with the user, capabilities and variables that its file asks for.
"""

import plistlib
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest
from support import EXPORTER, ROOT, Exporter, free_port, run, wait_for
from support.container import setpriv
from support.sessions import Session, private_folder

OWNER, SERVICE_USER = 1000, 61234


@pytest.fixture
def host():
    """Stands for the host's root. Other users cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        root.chmod(0o755)
        (root / "home").mkdir()
        for place in [root / "usr/local/bin", private_folder(root / "home/ann", OWNER) / ".cargo/bin"]:
            place.mkdir(parents=True)
            shutil.copy(EXPORTER, place / "dsh-exporter")
        yield root


def unit_file(scope, host):
    text = (ROOT / f"deploy/systemd/{scope}/dsh-exporter.service").read_text()
    path = host / "dsh-exporter.service"
    path.write_text(re.sub(r"=(/usr/local|/home|/var)", rf"={host}\1", text).replace("%h", f"{host}/home/ann"))
    return path


def settings(unit):
    found = defaultdict(list)
    for key, value in re.findall(r"^(\w+)=(.*)", unit.read_text(), re.MULTILINE):
        found[key] += value.split()
    return found


def start_as(lab, user, command, env, capabilities=()):
    """Under strace, whose record is `lab.folder / "calls"`."""
    port = free_port()
    privileges = setpriv(user, capabilities, ["inh-caps", "ambient-caps", "bounding-set"])
    tracer = ["strace", "--follow-forks", "--output", lab.folder / "calls"]
    env = {**env, "DSH_EXPORTER_WEB_LISTEN_ADDRESS": f"127.0.0.1:{port}"}
    return lab.start(Exporter, [*tracer, "setpriv", *privileges, *command], port, env=env)


@cache
def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", name), re.MULTILINE)
    return set().union(*map(system_calls, members))


def assert_within_filters(lab, unit):
    allowed, denied = " ".join(unit["SystemCallFilter"]).split("~")
    permitted = set().union(*map(system_calls, allowed.split())).difference(*map(system_calls, denied.split()))
    calls = (lab.folder / "calls").read_text().split(f'execve("{unit["ExecStart"][0]}"')[1]
    assert set() < set(re.findall(r"^\d+ +(\w+)\(", calls, re.MULTILINE)) <= permitted
    assert set(re.findall(r" socket(?:pair)?\((\w+)", calls)) <= set(unit["RestrictAddressFamilies"])
    assert "PROT_WRITE|PROT_EXEC" not in calls


def start_system_unit(lab, host, unit, capabilities):
    state = host / "var/lib" / unit["StateDirectory"][0]
    state.parent.mkdir(parents=True)
    private_folder(state, SERVICE_USER)
    env = dict(variable.split("=", 1) for variable in unit["Environment"])
    return start_as(lab, SERVICE_USER, unit["ExecStart"], env, capabilities)


@pytest.mark.parametrize("scope", ["system", "user"])
def test_systemd_finds_no_fault(host, scope):
    command = ["systemd-analyze", "verify", "--recursive-errors=no", unit_file(scope, host)]
    verdict = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")


def test_the_system_unit_is_hardened(host):
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit_file("system", host))


def test_the_system_unit_reads_all_users(lab, host):
    unit = settings(unit_file("system", host))
    exporter = start_system_unit(lab, host, unit, unit["AmbientCapabilities"])
    Session(host / "home/ann/.dsh/sessions", OWNER).request(2)
    Session(host / "home/bob/.dsh/sessions", OWNER + 1).request(3)
    wait_for(lambda: exporter.total("dsh_requests_total") == 5)
    assert exporter.total("dsh_exporter_unreadable_logs") == 0
    with pytest.raises(AssertionError, match="404"):
        exporter.get("/api/sessions")
    assert exporter.stop() == 0
    assert_within_filters(lab, unit)


def test_without_the_capability_it_says_what_it_needs(lab, host):
    Session(host / "home/ann/.dsh/sessions", OWNER).request()
    exporter = start_system_unit(lab, host, settings(unit_file("system", host)), [])
    assert exporter.total("dsh_exporter_unreadable_logs") > 0
    assert "CAP_DAC_READ_SEARCH" in exporter.log()


def test_the_user_unit_reads_its_user(lab, host):
    unit, home = settings(unit_file("user", host)), host / "home/ann"
    exporter = start_as(lab, OWNER, unit["ExecStart"], {"HOME": str(home)})
    Session(home / ".dsh/sessions", OWNER).request(2)
    wait_for(lambda: exporter.total("dsh_requests_total") == 2)
    assert exporter.stop() == 0
    assert_within_filters(lab, unit)


def test_the_launchd_agent_reads_its_user(lab, host):
    agent, home = plistlib.loads((ROOT / "deploy/launchd/dsh-exporter.plist").read_bytes()), host / "home/ann"
    logs = private_folder(home / "Library/Logs", OWNER)
    exporter = start_as(lab, OWNER, agent["ProgramArguments"], {"HOME": str(home)})
    Session(home / ".dsh/sessions", OWNER).request(2)
    wait_for(lambda: exporter.total("dsh_requests_total") == 2)
    assert exporter.stop() == 0
    assert "stopped" in (logs / "dsh-exporter.log").read_text()
