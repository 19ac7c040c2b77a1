"""Calls that meet a start, a stop or a frozen helper end in time, and give no wrong answer."""

import concurrent.futures
import contextlib
import json
import os
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from harness import SLOWDOWN, asleep, eventually, running, unique_sleep

PROXIED = '[[network.allow]]\nhost = "a.test"\n[[network.allow]]\nhost = "b.test"\n'


def records(cli, session="s"):
    log = cli.home / "sessions" / session / "audit.jsonl"
    return [json.loads(line) for line in log.read_text().splitlines()]


def open_commands(cli):
    log = records(cli)
    ended = [record["started"] for record in log if record["event"] == "command_ended"]
    assert len(ended) == len(set(ended))
    return {record["seq"] for record in log if record["event"] == "command_started"} - set(ended)


def keeper(cli):
    def find():
        return [p for p in running(f"hutch-keeper {cli.home} ") if len(children(p)) > 0]

    (pid,) = eventually(find)
    return pid


def children(pid):
    """By the name of each one's program."""
    numbers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {Path(f"/proc/{n}/comm").read_text().strip(): int(n) for n in numbers}


@contextlib.contextmanager
def frozen(pid):
    handle = os.pidfd_open(pid)
    signal.pidfd_send_signal(handle, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)


@contextlib.contextmanager
def stopped_again_and_again(cli):
    done = threading.Event()

    def stop():
        while not done.wait(0.01):
            cli.ok("session", "stop", "s")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        stopper = pool.submit(stop)
        try:
            yield
        finally:
            done.set()
        stopper.result()


def test_a_short_client_does_not_wait_for_one_that_comes_after_it(cli):
    cli.ok("session", "create", "s")
    chance = random.Random(1)
    for _ in range(40):
        with cli.spawn("files", "ls", "s") as short:
            time.sleep(chance.random() * 0.004)
            cli.ok("session", "start", "s")
            try:
                assert short.wait(8 * SLOWDOWN) == 0
            finally:
                cli.ok("session", "stop", "s")


def test_a_stop_changes_no_answer(cli):
    cli.ok("run", "-s", "s", "echo one >kept; mkdir d; touch d/a d/b")

    def ask(_):
        result = cli.json("run", "-s", "s", "--changes", "cat kept")
        assert (result["outcome"], result.get("changes") or []) in [
            ("exited", []),
            ("cancelled", []),
        ]
        listed = json.loads(cli.ok("files", "ls", "s", "d", "--json"))["files"]
        assert [file["name"] for file in listed] == ["a", "b"]
        assert cli.ok("files", "get", "s", "kept", "-") == "one\n"

    with stopped_again_and_again(cli), concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(ask, range(45)))
    assert open_commands(cli) == set()


def test_a_command_that_is_stopped_lists_no_false_changes(cli):
    cli.ok("run", "-s", "s", "touch kept")
    for _ in range(8):
        sleep = unique_sleep()
        with cli.spawn("run", "-s", "s", "--json", "--changes", f"exec {sleep}") as client:
            eventually(lambda: asleep(sleep))  # noqa: B023
            cli.ok("session", "stop", "s")
            result = json.load(client.stdout)
        assert (result["outcome"], result.get("changes") or []) == ("cancelled", [])


def test_every_command_gets_an_end_in_the_log(cli):
    cli.ok("session", "create", "s")
    assert cli.error("run", "-s", "s", "--cwd", "missing", "true")["code"] == "invalid_argument"
    sleep = unique_sleep()
    with cli.spawn("run", "-s", "s", f"exec {sleep}") as client:
        eventually(lambda: asleep(sleep))
        assert len(open_commands(cli)) == 1
        client.kill()
    eventually(lambda: open_commands(cli) == set())
    assert records(cli)[-1]["outcome"] == "cancelled"


@pytest.mark.parametrize("verb", ["stop", "delete"])
def test_a_frozen_keeper_is_killed(cli, verb):
    sleep = unique_sleep()
    cli.ok("run", "-s", "s", "--background", sleep)
    with frozen(keeper(cli)), cli.spawn("run", "-s", "s", "true") as waiting:
        assert cli.json("session", "list")["sessions"][0]["running"]
        cli.ok("session", verb, "s")
        eventually(lambda: not running(sleep))
        assert waiting.wait(60 * SLOWDOWN) in (0, 125)
    assert cli.ok("run", "-s", "s", "echo again") == "again\n"


def test_a_frozen_proxy_does_not_keep_its_old_rules(cli):
    cli.ok("session", "create", "s", "-p", cli.policy(PROXIED))
    cli.ok("session", "start", "s")
    proxy = children(keeper(cli))["hutch-proxy"]
    with frozen(proxy):
        cli.ok("session", "tighten", "s", "-p", cli.policy('[[network.allow]]\nhost = "a.test"'))
        assert not Path(f"/proc/{proxy}").exists()


def test_a_frozen_init_does_not_hold_a_command(cli):
    cli.ok("session", "create", "s")
    cli.ok("session", "start", "s")
    with frozen(children(keeper(cli))["hutch-init"]):
        assert cli.run("-s", "s", "--timeout", "1", "true")["outcome"] == "timeout"


def test_a_delete_does_not_wait_for_a_slow_upload(cli, tmp_path):
    cli.ok("session", "create", "s")
    os.mkfifo(fifo := tmp_path / "slow")
    with cli.spawn("upload", "s", fifo, "--json") as upload:
        with fifo.open("wb", buffering=0) as source:
            source.write(bytes(1 << 20))
            cli.ok("session", "delete", "s")
        assert json.load(upload.stdout)["error"]["code"] == "session_not_found"


def test_a_list_that_runs_out_of_descriptors_says_so(cli):
    for name in "ab":
        cli.ok("session", "create", name)
    answers = set()
    for limit in range(4, 16):
        done = cli("session", "list", "--json", wrapper=["prlimit", f"--nofile={limit}"])
        answer = json.loads(done.stdout)
        answers.add(len(answer["sessions"]) if done.returncode == 0 else answer["error"]["errno"])
    assert answers == {2, 24}


def test_gc_removes_the_pool_of_an_owner_that_was_killed(cli):
    """The fixture fails if a plain `session gc` leaves a cgroup."""
    sleep = unique_sleep()
    env = {**os.environ, "HUTCH_CAPACITY": "memory=1GiB"}
    with cli.spawn("run", f"exec {sleep}", env=env, stdout=subprocess.DEVNULL) as owner:
        eventually(lambda: asleep(sleep))
        owner.kill()
    eventually(lambda: not running(sleep))
