"""Each way of installing gives a binary that does its job away from the checkout."""

import os
import shutil
import tarfile

import pytest
from support import EXPORTER, ROOT, Exporter, free_port, run, wait_for
from support.sessions import Session


def cargo(lab, *arguments):
    # The checkout's compiled dependencies are reused, but its binary is not replaced.
    env = {**os.environ, "CARGO_BUILD_BUILD_DIR": str(ROOT / "target"), "CARGO_TARGET_DIR": str(lab.folder / "target")}
    run("cargo", *arguments, "--locked", cwd=ROOT, env=env)


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return top


def from_package(lab):
    cargo(lab, "package", "--no-verify", "--allow-dirty")
    (package,) = lab.folder.glob("target/package/*.crate")
    source = unpack(package, lab.folder / "source")
    cargo(lab, "install", "--debug", "--path", source, "--root", lab.folder)
    shutil.rmtree(source)
    return lab.folder / "bin/dsh-exporter"


def from_git(lab):
    revision = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    cargo(lab, "install", "--debug", "--git", ROOT.as_uri(), "--rev", revision, "dsh-exporter", "--root", lab.folder)
    return lab.folder / "bin/dsh-exporter"


def from_release_archive(lab):
    version = run(EXPORTER, "--version").split()[1]
    run("bash", ".github/archive.sh", EXPORTER, f"v{version}", "host", lab.folder, cwd=ROOT)
    return unpack(lab.folder / f"dsh-exporter-v{version}-host.tar.gz", lab.folder / "unpacked") / EXPORTER.name


@pytest.mark.parametrize("install", [from_package, from_git, from_release_archive])
def test_an_installed_binary_does_its_job(lab, install):
    binary, port = install(lab), free_port()
    command = ["env", "--chdir=/", binary, f"--web.listen-address=127.0.0.1:{port}"]
    exporter = lab.start(Exporter, command, port, env={"HOME": str(lab.folder)})
    Session(lab.folder / ".dsh/sessions").request(3)
    wait_for(lambda: exporter.total("dsh_requests_total") == 3)
    assert exporter.total("dsh_cost_usd_total") > 0
    assert "<html" in exporter.get("/")

    run(binary, "dashboards", "--out", lab.folder / "dashboards", cwd="/")
    assert {"session.json", "alerts.yml"} <= {path.name for path in (lab.folder / "dashboards").iterdir()}
