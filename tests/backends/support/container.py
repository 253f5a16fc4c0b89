"""Runs the image's file system in a chroot, with the user, capabilities and mounts that a deployment asks for.

It is no container: it shares the host's network and processes, and has no cgroup or seccomp profile.
"""

import json
import os
import re
import shlex
import sysconfig
import uuid

from .paths import EXPORTER, ROOT
from .process import Process, free_port, run
from .servers import Exporter

DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_USER = int(re.search(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[1])
IMAGE_ENV = dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE, re.MULTILINE))
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])


def volume(lab, owner=0, mode=0o755):
    """A new empty folder to mount."""
    path = lab.folder / f"volume-{uuid.uuid4()}"
    path.mkdir()
    path.chmod(mode)
    os.chown(path, owner, owner)
    return path


def setpriv(user, capabilities, sets=("bounding-set",)):
    """The arguments of `setpriv` that leave only this user and these capabilities."""
    kept = ",".join(["-all", *(f"+{name.removeprefix('CAP_').lower()}" for name in capabilities)])
    flags = [f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"]
    return flags + [f"--{name}={kept}" for name in sets]


def start(lab, args, *, env, mounts, user=IMAGE_USER, capabilities=(), serves=True):
    """`mounts` has (source, target, read_only). The root is read-only."""
    root, port = lab.path("root"), free_port()
    run("bash", ROOT / "deploy/image/root.sh", EXPORTER, root)
    steps = [["mount", "--bind", "-o", "ro", root, root]]
    for source, target, read_only in [("/proc", "/proc", False), ("/usr", "/host", True), *mounts]:
        point = root / target.lstrip("/")
        point.mkdir(parents=True, exist_ok=True)
        steps.append(["mount", "--bind", "-o", "ro" if read_only else "rw", source, point])

    # The host's setpriv runs on the host's libraries, which the exporter does not see.
    loader = ["/host/bin/ld.so", "--library-path", f"/host/lib/{sysconfig.get_config_var('MULTIARCH')}"]
    steps.append(
        ["exec", "chroot", root, *loader, "/host/bin/setpriv", *setpriv(user, capabilities), *ENTRYPOINT, *args]
    )
    command = ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps)]
    env = {**IMAGE_ENV, **env, "DSH_EXPORTER_WEB_LISTEN_ADDRESS": f"127.0.0.1:{port}"}
    return lab.start(Exporter, command, port, env=env) if serves else lab.start(Process, command, env=env)
