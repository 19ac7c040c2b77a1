"""What every suite shares: a hutch with a home of its own, and a check that it leaves nothing."""

import os
import signal
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent / "support"))

import own_cgroup
from harness import Hutch, cgroups, eventually, remove_tree
from machines import ALL_IN_VM, HutchInVm

# A shell may have started this with Ctrl-C ignored, which children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One worker more than there are cores, since many tests spend their time waiting."""
    return min(len(os.sched_getaffinity(0)) + 1, 8) if own_cgroup.parents() else 0


def pytest_collection_modifyitems(config, items):
    for item in items:
        # Each worker that ran one of these would start a Ray cluster of its own.
        parameters = getattr(item, "callspec", None) and item.callspec.params
        if "nodes" in item.fixturenames or (parameters or {}).get("open_session") == "ray":
            item.add_marker(pytest.mark.xdist_group("ray"))
    for marker, left_out in ("root", os.geteuid() != 0), ("namespaces", ALL_IN_VM):
        if left_out:
            config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI"):
        report.outcome = "failed"


@pytest.fixture(scope="session", autouse=True)
def in_own_cgroup():
    with own_cgroup.entered(in_parallel="PYTEST_XDIST_WORKER" in os.environ):
        yield


@pytest.fixture(scope="session")
def spare_roots(tmp_path_factory):
    """Where prepared roots wait between tests. Making one takes long in an emulated guest."""
    return tmp_path_factory.mktemp("spare") / "roots"


@pytest.fixture
def cli(tmp_path, monkeypatch, spare_roots):
    home = tmp_path / "home"
    home.mkdir(mode=0o700)
    if spare_roots.exists():
        spare_roots.rename(home / "roots")
    monkeypatch.setenv("HUTCH_HOME", str(home))
    before = cgroups()
    hutch = (HutchInVm if ALL_IN_VM else Hutch)(home, tmp_path)
    yield hutch
    for session in hutch.json("session", "list")["sessions"]:
        hutch.ok("session", "delete", session["id"])
    eventually(lambda: hutch.ok("session", "gc") == "" and cgroups() <= before)
    eventually(lambda: hutch.ok("session", "gc") == "" and not list(home.glob("run/*")))
    if (home / "roots").exists():
        (home / "roots").rename(spare_roots)


@pytest.fixture
def workspace(tmp_path):
    path = tmp_path / "work"
    path.mkdir()
    yield path
    remove_tree(path)
