"""Gives a test process cgroups of its own, so that it sees only the sandboxes that it started."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

TOP = Path("/sys/fs/cgroup")
CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}


def present():
    """This process's cgroup in each v1 hierarchy that hutch uses."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if set(names.split(",")) & CONTROLLERS:
            yield TOP / names / path.lstrip("/")


@contextlib.contextmanager
def entered():
    """Moves this process into a new child of its cgroups, and back afterwards."""
    # systemd decides where its units' processes are.
    parents = [] if Path("/run/systemd/system").exists() else list(present())
    name = f"tests-{secrets.token_hex(4)}"
    for parent in parents:
        (parent / name).mkdir()
        (parent / name / "cgroup.procs").write_text(str(os.getpid()))
    try:
        yield
    finally:
        for parent in parents:
            for pid in (parent / name / "cgroup.procs").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    (parent / "cgroup.procs").write_text(pid)
            subprocess.run(["find", parent / name, "-depth", "-type", "d", "-delete"], check=True)
