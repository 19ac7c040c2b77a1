"""Gives a test process cgroups of its own, so that it sees only the sandboxes that it started.

Where that cannot be done, the check for leaked cgroups covers other processes too, and the tests have to
run one at a time.
"""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path
from unittest import mock

TOP = Path("/sys/fs/cgroup")
UNIFIED = (TOP / "cgroup.controllers").exists()
CONTROLLERS = {"memory", "pids", "cpu"}

# Every cgroup that this process's sandboxes get is beneath one of these.
tops = [TOP]
NAME = f"tests-{secrets.token_hex(4)}"


def memberships():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        yield names, TOP / names / path.lstrip("/")


def is_another_workers(process):
    """Whether the process with this directory in /proc is in another test process's cgroups."""
    paths = (process / "cgroup").read_text()
    return tops[0].name == NAME and "/tests-" in paths and NAME not in paths


def v1_places():
    """This process's v1 cgroups, if it is certain that hutch will work beneath them."""
    # systemd decides where its units' processes are, and HUTCH_CGROUP where sandboxes are.
    if UNIFIED or Path("/run/systemd/system").exists() or os.environ.get("HUTCH_CGROUP"):
        return []
    used = CONTROLLERS | {"cpuacct"}
    own = [path for names, path in memberships() if used & set(names.split(","))]
    # A container may have only its own part of each hierarchy mounted.
    return own if all(path.exists() for path in own) else []


def v1_freezer():
    """This process's freezer cgroup, if it can be left and entered again. Only pausing needs it."""
    own = [path for names, path in memberships() if names == "freezer"]
    return [
        path for path in own if all(os.access(path / n, os.W_OK) for n in (".", "cgroup.procs"))
    ]


def v1_parents():
    # Moving back at the end takes the right to write to cgroup.procs.
    own = v1_places()
    needed = [path / name for path in own for name in (".", "cgroup.procs")]
    return own + v1_freezer() if own and all(os.access(path, os.W_OK) for path in needed) else []


def v2_parents():
    """The cgroup that hutch would use, if it is ready to have limited children."""
    own = dict(memberships())[""]
    candidates = [path for path in (own, *own.parents) if path.is_relative_to(TOP)]
    if chosen := os.environ.get("HUTCH_CGROUP"):
        candidates = [TOP / chosen.removeprefix(str(TOP)).lstrip("/")]
    for path in candidates:
        if os.access(path / "cgroup.procs", os.W_OK) and CONTROLLERS.issubset(
            (path / "cgroup.subtree_control").read_text().split()
        ):
            return [path]
    return []


def parents():
    """Where this process can make cgroups of its own. The list is empty if it cannot."""
    return v2_parents() if UNIFIED else v1_parents()


@contextlib.contextmanager
def child_of(parent, name):
    (parent / name).mkdir()
    try:
        yield parent / name
    finally:
        subprocess.run(["find", parent / name, "-depth", "-type", "d", "-delete"], check=True)


@contextlib.contextmanager
def moved_into(cgroup):
    (cgroup / "cgroup.procs").write_text(str(os.getpid()))
    try:
        yield
    finally:
        for pid in (cgroup / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                (cgroup.parent / "cgroup.procs").write_text(pid)


@contextlib.contextmanager
def entered(in_parallel):
    """Has the sandboxes that this process starts go beneath new cgroups, where that is possible."""
    # Under v2 this takes HUTCH_CGROUP, so a process that is alone lets hutch find its own place.
    chosen = parents() if in_parallel or not UNIFIED else []
    if in_parallel and not chosen:
        raise RuntimeError("The workers cannot have cgroups of their own here. Run without -n.")
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(child_of(parent, NAME)) for parent in chosen]
        for cgroup in made:
            variable = mock.patch.dict(os.environ, HUTCH_CGROUP=str(cgroup))
            stack.enter_context(variable if UNIFIED else moved_into(cgroup))
        tops[:] = made or v1_places() or [TOP]
        if not made and tops != [TOP]:
            tops.extend(path for names, path in memberships() if names == "freezer")
        yield
