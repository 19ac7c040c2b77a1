"""A paused session uses no CPU, wakes when it is used, and can always be ended."""

import os
import signal
import subprocess
import time
from pathlib import Path

import own_cgroup
import pytest
from harness import PATIENCE, asleep, cgroups, eventually, running, unique_sleep


def stats(cli):
    return cli.json("session", "stats", "s")["sessions"][0]


def is_frozen(pid):
    """What the kernel says, and not what hutch says."""
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if own_cgroup.UNIFIED:
            return "frozen 1" in Path(f"{own_cgroup.TOP}{path}/cgroup.events").read_text()
        if names == "freezer":
            state = Path(f"{own_cgroup.TOP}/freezer{path}/freezer.state")
            return state.exists() and state.read_text() == "FROZEN\n"
    raise AssertionError("this host has no freezer")


def actions(cli):
    records = cli.json("audit", "s")["records"]
    return [r["action"] for r in records if r.get("action") in ("paused", "resumed")]


def process_of(sleep):
    (pid,) = eventually(lambda: asleep(sleep))
    return pid


def keeper_of(cli):
    (pid,) = running(f"hutch-keeper {cli.home} ")
    return pid


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Paused:
    """The session "s", paused with one job."""

    def __init__(self, cli):
        self.sleep = unique_sleep()
        self.job = cli.ok("run", "-s", "s", "--background", f"exec {self.sleep}").strip()
        self.pid = process_of(self.sleep)
        assert not is_frozen(self.pid)
        cli.ok("session", "pause", "s")
        eventually(lambda: is_frozen(self.pid))


@pytest.mark.everywhere
def test_a_paused_session_uses_no_cpu_until_it_is_resumed(cli):
    # It forks all the time, so some process is being born as the pause begins.
    cli.ok("run", "-s", "s", "--background", "while :; do /bin/true; done & while :; do :; done")
    eventually(lambda: stats(cli)["processes"] >= 2)
    paused = Paused(cli)
    before = stats(cli)
    time.sleep(0.3)
    assert before["state"] == "paused" and stats(cli)["cpu_ms"] == before["cpu_ms"]

    cli.ok("session", "resume", "s")
    assert not is_frozen(paused.pid) and stats(cli)["state"] == "running"
    eventually(lambda: stats(cli)["cpu_ms"] > before["cpu_ms"] + 50)
    assert actions(cli) == ["paused", "resumed"] and cli.json("audit", "s", "--check")["ok"]


def test_looking_at_a_session_does_not_wake_it(cli):
    paused = Paused(cli)
    for verb in "show", "stats", "jobs", "pause":
        cli.ok("session", verb, "s")
    cli.ok("session", "logs", "s", paused.job)
    cli.ok("session", "snapshot", "s", "frozen")
    cli.ok("session", "gc")
    cli.ok("audit", "s")
    (listed,) = cli.json("session", "list")["sessions"]
    assert listed["running"] and listed["state"] == "paused" and is_frozen(paused.pid)
    assert actions(cli) == ["paused"]


def test_each_use_wakes_it(cli):
    paused = Paused(cli)
    uses = [
        ("run", "-s", "s", "true"),
        ("files", "ls", "s"),
        ("session", "write", "s", paused.job),
        ("python", "-s", "s", "x = 1"),
        ("python", "-s", "s", "assert x == 1"),
    ]
    for use in uses:
        cli.ok("session", "pause", "s")
        eventually(lambda: is_frozen(paused.pid))
        cli.ok(*use)
        assert not is_frozen(paused.pid) and stats(cli)["state"] == "running", use
    assert actions(cli) == ["paused", "resumed"] * len(uses)


def test_waiting_for_a_job_wakes_it(cli):
    paused = Paused(cli)
    os.kill(paused.pid, signal.SIGTERM)
    assert cli("session", "wait", "s", paused.job).returncode == 128 + signal.SIGTERM
    assert stats(cli)["state"] == "running"


def test_a_stopped_session_stays_stopped(cli):
    cli.ok("session", "create", "s")
    for verb in "pause", "resume":
        cli.ok("session", verb, "s")
        assert stats(cli)["state"] == "stopped"
        assert cli.error("session", verb, "absent")["code"] == "session_not_found"
    assert actions(cli) == []


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param(("stop", "s"), marks=pytest.mark.everywhere),
        ("delete", "s"),
        ("restore", "s", "before"),
    ],
    ids=lambda ending: ending[0],
)
def test_ending_a_paused_sandbox_leaves_nothing(cli, ending):
    before = cgroups()
    paused = Paused(cli)
    cli.ok("session", "snapshot", "s", "before")
    cli.ok("session", *ending)
    assert not running(paused.sleep) and cgroups() <= before
    cli.ok("session", "gc")
    cli.ok("run", "-s", "s", "--background", "true")
    assert cli.json("session", "show", "s")["state"] != "paused"


def test_a_frozen_job_can_be_killed(cli):
    paused = Paused(cli)
    cli.ok("session", "kill", "s", paused.job)
    eventually(lambda: not running(paused.sleep))


@pytest.mark.parametrize("victim", [pytest.param("keeper", marks=pytest.mark.everywhere), "init"])
def test_frozen_processes_die_with_their_keeper_or_their_init(cli, victim):
    paused = Paused(cli)
    pids = {"keeper": keeper_of(cli), "init": parent_of(paused.pid)}
    os.kill(pids[victim], signal.SIGKILL)
    eventually(lambda: not Path(f"/proc/{paused.pid}").exists())
    eventually(lambda: stats(cli)["state"] == "stopped")
    assert cli.json("session", "show", "s")["state"] != "paused"
    cli.ok("session", "start", "s")
    assert cli.json("session", "show", "s")["state"] != "paused"


def test_gc_ends_frozen_processes_that_nobody_was_left_to_thaw(cli):
    paused = Paused(cli)
    keeper, init = keeper_of(cli), parent_of(paused.pid)
    os.kill(keeper, signal.SIGSTOP)
    eventually(lambda: ") T " in Path(f"/proc/{keeper}/stat").read_text())
    os.kill(init, signal.SIGKILL)
    os.kill(keeper, signal.SIGKILL)
    eventually(lambda: cli.ok("session", "gc") == "" and not Path(f"/proc/{paused.pid}").exists())


def test_a_foreground_command_is_frozen_too_and_can_be_interrupted(cli):
    cli.ok("session", "create", "s", "--timeout", "10m")
    paused = Paused(cli)
    sleep = unique_sleep()
    with cli.spawn("run", "-s", "s", f"exec {sleep}") as command:
        pid = process_of(sleep)
        cli.ok("session", "pause", "s")
        eventually(lambda: is_frozen(pid))
        command.send_signal(signal.SIGINT)
        assert command.wait(PATIENCE) == 130
    # Killing one command is no reason to wake the others.
    eventually(lambda: is_frozen(paused.pid))
    assert stats(cli)["state"] == "paused"


def test_the_timeout_of_a_job_stands_still_and_that_of_a_command_does_not(cli):
    cli.ok("session", "create", "s", "--timeout", "10m")
    # On a slow machine a timeout may come before the pause. The next try has a longer one.
    for seconds in 1, 4, 16, 64:
        job_sleep, command_sleep = unique_sleep(), unique_sleep()
        run = ("run", "-s", "s", "--timeout", f"{seconds}s")
        job = cli.ok(*run, "--background", f"exec {job_sleep}").strip()
        with cli.spawn(*run, f"exec {command_sleep}", stderr=subprocess.DEVNULL) as command:
            eventually(lambda: asleep(command_sleep) or command.poll() is not None)  # noqa: B023
            cli.ok("session", "pause", "s")
            was_in_time = asleep(job_sleep) and asleep(command_sleep)
            assert command.wait(2 * PATIENCE) == 124
        if was_in_time and asleep(job_sleep):
            break
    # The job began first, so by the wall clock its time is up too.
    assert asleep(job_sleep) and stats(cli)["state"] == "paused"
    assert cli("session", "wait", "s", job).returncode == 124


def test_pauses_that_race_with_commands_lose_none(cli):
    paused = Paused(cli)
    pauses = f"while {cli.program} session pause s && ! test -e {cli.scratch}/enough; do :; done"
    with subprocess.Popen(["sh", "-c", pauses]) as pauser:
        try:
            for number in range(20):
                cli.ok("run", "-s", "s", "--background", f"echo {number} >>log")
        finally:
            (cli.scratch / "enough").touch()
        assert pauser.wait(PATIENCE) == 0
    eventually(lambda: len(cli.ok("files", "get", "s", "log", "-").split()) == 20)
    assert asleep(paused.sleep)
    logged = actions(cli)
    assert logged == ["paused", "resumed"] * (len(logged) // 2)


@pytest.mark.root
def test_without_a_freezer_only_the_pause_is_refused(cli):
    if own_cgroup.UNIFIED:
        assert "freezer" not in cli.ok("doctor")
        return
    hide = 'mount -t tmpfs -o ro none /sys/fs/cgroup/freezer && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", hide, "sh"]
    cli.ok("run", "-s", "s", "--background", unique_sleep(), wrapper=wrapper)
    error = cli.error("session", "pause", "s")
    assert error["code"] == "host_not_ready" and "install -d" in error["hint"]
    assert (
        stats(cli)["state"] == "running" and cli.json("session", "show", "s")["state"] != "paused"
    )
    assert cli.ok("run", "-s", "s", "echo works") == "works\n" and actions(cli) == []
