"""`session stats` and `top` show what sessions use now."""

import os
import pty
import select
import signal
import termios
from pathlib import Path

import pytest
from harness import PATIENCE, asleep, eventually, running, unique_sleep

MIB = 1 << 20
SPIN = "while :; do :; done"


def stats(cli, *ids):
    return {entry["id"]: entry for entry in cli.json("session", "stats", *ids)["sessions"]}


def hold(cli, session, mebibytes):
    """Starts a job that holds this much memory, in one process with several threads."""
    code = f"""import threading, time
held = b"x" * ({mebibytes} << 20)
for _ in range(3): threading.Thread(target=time.sleep, args=[300]).start()
print("held", flush=True)"""
    run = ("run", "-s", session, "--memory", "1G", "--background")
    job = cli.ok(*run, "--", "python3", "-c", code).strip()
    eventually(lambda: cli.ok("session", "logs", session, job) == "held\n")
    return job


@pytest.mark.everywhere
def test_the_memory_that_a_job_holds_shows_until_the_job_ends(cli):
    job = hold(cli, "s", 300)
    used = stats(cli, "s")["s"]
    assert used["state"] == "running" and used["processes"] == 1 and used["cpu_ms"] > 0
    assert 300 * MIB <= used["memory_bytes"] < 400 * MIB
    cli.ok("session", "kill", "s", job)
    eventually(lambda: stats(cli)["s"]["processes"] == 0)
    eventually(lambda: stats(cli)["s"]["memory_bytes"] < 100 * MIB)
    assert stats(cli)["s"]["cpu_ms"] >= used["cpu_ms"]


def test_a_stopped_session_uses_only_disk_and_is_not_started(cli):
    cli.ok("run", "-s", "b", "head -c 3M /dev/urandom >file")
    cli.ok("session", "create", "a")
    found = stats(cli)
    assert list(found) == ["a", "b"] and list(stats(cli, "b")) == ["b"]
    assert 3 * MIB <= found["b"].pop("disk_bytes") < 4 * MIB
    assert found["b"] == {
        "id": "b",
        "state": "stopped",
        "memory_bytes": 0,
        "cpu_ms": 0,
        "processes": 0,
    }
    assert not cli.json("session", "show", "b")["running"]
    assert cli.ok("session", "stats", "b").splitlines()[1].split()[:2] == ["b", "stopped"]
    assert cli.error("session", "stats", "a", "absent")["code"] == "session_not_found"


def test_a_damaged_session_does_not_hide_the_others(cli):
    for name in "a", "b":
        cli.ok("session", "create", name)
    (cli.home / "sessions/a/session").write_text("nonsense")
    done = cli("session", "stats")
    assert done.returncode == 1 and b"a is left out" in done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == [b"ID", b"b"]


def test_top_sorts_the_running_sessions(cli):
    cli.ok("run", "-s", "spins", "--background", SPIN)
    hold(cli, "holds", 50)
    cli.ok("session", "create", "stopped")

    def busiest():
        sessions = cli.json("top")["sessions"]
        return sessions[0]["cpu_percent"] > 1 and [session["id"] for session in sessions]

    assert eventually(busiest) == ["spins", "holds"]
    cli.ok("session", "pause", "spins")
    summary, _, heading, *rows = cli.ok("top", "--sort", "memory").splitlines()
    assert summary.startswith("1 running, 1 paused, 1 stopped;") and heading.startswith("ID")
    assert rows[0].startswith("holds") and rows[1].split()[:3] == ["spins", "paused", "0%"]
    for flags in ("--sort", "size"), ("--interval", "1ms"):
        assert cli.error("top", *flags)["code"] == "invalid_argument"


def test_top_does_not_hang_on_a_stuck_keeper(cli):
    cli.ok("run", "-s", "s", "--background", unique_sleep())
    (keeper,) = running(f"hutch-keeper {cli.home} ")
    os.kill(keeper, signal.SIGSTOP)
    try:
        eventually(lambda: ") T " in Path(f"/proc/{keeper}/stat").read_text())
        assert "no answer" in cli.ok("top")
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert stats(cli)["s"]["state"] == "running"


@pytest.mark.parametrize("ending", ["q", "SIGTERM"])
def test_top_refreshes_on_a_terminal_and_leaves_it_as_it_was(cli, ending):
    ours, theirs = pty.openpty()
    settings = termios.tcgetattr(theirs)
    shown = bytearray()

    def shows(text):
        if select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return text in shown

    with cli.spawn("top", "--interval", "100ms", stdin=theirs, stdout=theirs) as top:
        try:
            eventually(lambda: shows(b"0 running"))
            sleep = unique_sleep()
            cli.ok("run", "-s", "late", "--background", f"exec {sleep}")
            eventually(lambda: shows(b"late ") and asleep(sleep))
            if ending == "q":
                os.write(ours, b"q")
            else:
                top.terminate()
            eventually(lambda: shows(b"") and top.poll() is not None)
        finally:
            top.kill()
    assert top.wait(PATIENCE) == (0 if ending == "q" else -signal.SIGTERM)
    assert termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)
