"""`hutch run`: results, streams and limits."""

import ctypes
import os
import random
import select
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from harness import SLOWDOWN, asleep, blocked, cgroups, eventually, python, running, unique_sleep

everywhere = pytest.mark.everywhere


@everywhere
def test_streams_and_status_pass_through(cli):
    done = cli("run", "cat; echo x >/dev/stderr; exit 7", input=b"in\xff\n")
    assert (done.returncode, done.stdout, done.stderr) == (7, b"in\xff\n", b"x\n")


def test_the_result_has_the_contracts_keys(cli):
    result = cli.run(r"printf 'a\377'")
    assert list(result) == [
        *("outcome", "exit_code", "signal", "stdout", "stderr", "truncated", "leftovers"),
        *("duration_ms", "usage", "blocked"),
    ]
    assert (result["outcome"], result["stdout"], result["signal"]) == ("exited", "a\ufffd", None)
    assert result["usage"]["cpu_ms"] > 0 and result["usage"]["peak_memory_bytes"] > 0


def test_two_streams_to_one_file_keep_their_order(cli):
    line = "for i in $(seq 200); do echo $i; echo $i >&2; done"
    with cli.spawn("run", line, stderr=subprocess.STDOUT) as process:
        assert process.stdout.read().split() == [b"%d" % (i // 2) for i in range(2, 402)]


def test_a_closed_reader_gives_the_command_sigpipe(cli):
    with cli.spawn("run", "--", "yes") as process:
        assert process.stdout.read(2) == b"y\n"
        process.stdout.close()
        assert process.wait() == 128 + signal.SIGPIPE


def test_large_output_keeps_head_and_tail_in_flat_memory(cli):
    cli.ok("run", "true")  # A first start prepares files, and for a guest that takes more memory.
    line = "seq 5000000 >&2; seq 5000000; exit 3"
    result = cli.run(line, wrapper=["prlimit", "--as=67108864:unlimited"])
    assert (result["exit_code"], result["truncated"]) == (3, True)
    for text in result["stdout"], result["stderr"]:
        assert text.startswith("1\n2\n") and text.endswith("\n5000000\n") and len(text) == 1 << 20


@everywhere
def test_what_is_left_running_is_killed_and_counted(cli):
    sleep = unique_sleep()
    result = cli.run(f"{sleep} & echo started")
    assert (result["stdout"], result["leftovers"]) == ("started\n", 1)
    assert not running(sleep)


def test_a_trailing_tee_keeps_its_last_lines(cli):
    for _ in range(30):
        assert cli.run("exec > >(tee log); seq 1000")["stdout"].endswith("\n1000\n")


@everywhere
def test_a_timeout_takes_the_tree_and_returns_the_output(cli):
    sleep = unique_sleep()
    # On a busy machine, a short timeout can come before the command has printed anything.
    for timeout in "1s", "5s", "50s":
        result = cli.run("--timeout", timeout, f"setsid sh -c 'echo first; {sleep}' & sleep 600")
        if result["stdout"]:
            break
    assert (result["outcome"], result["exit_code"], result["stdout"]) == ("timeout", 124, "first\n")
    assert blocked(result) == [("limit", "timeout", timeout)]
    assert not running(sleep)


def test_a_signal_is_reported(cli):
    result = cli.run("kill -TERM $$")
    assert (result["outcome"], result["exit_code"], result["signal"]) == ("signaled", 143, 15)


def test_a_missing_or_unexecutable_program(cli):
    assert cli.run("--", "no-such-program")["exit_code"] == 127
    assert cli.run("--", "/etc/passwd")["exit_code"] == 126


@everywhere
def test_running_out_of_memory_names_the_limit(cli):
    hog = ["--", "dd", "if=/dev/zero", "of=/dev/null", "bs=128M", "count=1"]
    assert cli.run(*hog)["exit_code"] == 0
    result = cli.run("--memory", "32M", *hog)
    assert (result["outcome"], result["exit_code"]) == ("out_of_memory", 137)
    assert blocked(result) == [("limit", "memory", "32MiB")]


@everywhere
def test_the_process_limit_is_named(cli):
    line = "for i in $(seq 20); do sleep 600 & done"
    assert cli.run("--profile", "strict", line)["blocked"] == []
    assert blocked(cli.run("--profile", "strict", "--pids", "8", line)) == [("limit", "pids", "8")]


@pytest.mark.parametrize(
    ("key", "line"),
    [("file_size", "head -c 2M /dev/zero >f; true"), ("tmp", "head -c 2M /dev/zero >/tmp/f; true")],
)
def test_limits_without_a_counter_are_inferred(cli, key, line):
    assert cli.run(line)["blocked"] == []
    result = cli.run("-p", cli.policy(f'[limits]\n{key} = "1M"'), line)
    assert blocked(result) == [("limit", key, "1MiB")]


@everywhere
def test_a_denied_syscall_is_named_even_in_a_grandchild(cli):
    result = cli.run("(sh -c 'unshare -U true'); true")
    assert (result["outcome"], blocked(result)) == ("exited", [("syscall", "unshare", "")])
    result = cli.run("--", "unshare", "-U", "true")
    assert (result["outcome"], result["exit_code"]) == ("syscall_denied", 159)
    assert b"hutch: blocked: syscall unshare" in cli("run", "unshare -U true").stderr


def test_ignoring_sigsys_does_not_save_a_process(cli):
    result = cli.run("trap '' SYS; exec unshare -U true")
    assert (result["outcome"], result["exit_code"]) == ("syscall_denied", 159)


def test_a_policy_can_add_a_syscall(cli):
    job = python("import ctypes; ctypes.CDLL(None).acct(b'/absent')")
    assert cli.run(*job)["outcome"] == "syscall_denied"
    assert cli.run("-p", cli.policy('[syscalls]\nallow = ["acct"]'), *job)["exit_code"] == 0


def test_a_syscall_newer_than_the_table(cli):
    job = python("import ctypes; print(ctypes.CDLL(None).syscall(900))")
    assert cli.run(*job)["stdout"] == "-1\n"
    assert blocked(cli.run("--profile", "strict", *job)) == [("syscall", "syscall_900", "")]


@pytest.mark.parametrize("name", ["LD_PRELOAD", "PYTHONPATH", "NODE_OPTIONS", "BASH_ENV"])
def test_variables_that_load_code_are_refused(cli, name):
    result = cli.run("-e", f"{name}=x", "echo ran")
    assert (result["outcome"], result["exit_code"], result["stdout"]) == ("refused", 126, "")
    assert blocked(result) == [("environment", "set", name)]


def test_the_strict_profile_is_the_smallest_world(cli):
    names = cli.ok("run", "--profile", "strict", "--", "env").split()
    assert sorted(name.split("=")[0] for name in names) == ["HOME", "NODE_PATH", "PATH", "TMPDIR"]
    assert cli.ok("run", "--profile", "strict", "ls /dev").split() == ["null", "urandom", "zero"]


@pytest.mark.parametrize("profile", ["default", "strict"])
def test_thread_pools_follow_cpus(cli, profile):
    job = python("import numpy, os; print(len(os.listdir('/proc/self/task')))")
    assert cli.run("--profile", profile, "--cpus", "1", *job)["stdout"] == "1\n"
    assert cli.ok("run", "--profile", profile, "--cpus", "1", "nproc") == "1\n"


def test_the_callers_signals_umask_and_limits_are_not_inherited(cli):
    wrapper = ["sh", "-c", 'trap "" USR1; umask 077; ulimit -Sn 64; exec "$@"', "sh"]
    line = "umask; ulimit -n; grep -E 'Sig(Ign|Blk)' /proc/self/status | cut -f2"
    umask, files, *masks = cli.run(line, wrapper=wrapper)["stdout"].split()
    assert (umask, int(files) > 64, set(masks)) == ("0022", True, {"0" * 16})


@pytest.mark.parametrize(
    "arguments",
    [[], ["a", "b"], ["--memory", "lots", "true"], ["--nope", "true"], ["-e", "X", "true"],
     ["--cwd", "/absent", "true"], ["-u", "/absent", "true"], ["-s", "../x", "true"],
     ["--background", "true"], ["-w", "/absent", "true"], ["--pids", "0", "true"]],
)  # fmt: skip
def test_bad_usage_is_125_with_a_message(cli, arguments):
    done = cli("run", *arguments)
    assert done.returncode == 125 and done.stderr.startswith(b"hutch: ")
    assert cli.error("run", *arguments)["message"]


@everywhere
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_killing_hutch_at_any_instant_leaves_nothing(cli, number):
    sleep, chance, before = unique_sleep(), random.Random(2), cgroups()
    for _ in range(40 // SLOWDOWN):
        with cli.spawn("run", f"{sleep} & {sleep}", stderr=subprocess.DEVNULL) as process:
            time.sleep(chance.uniform(0, 0.012) * SLOWDOWN**2)
            os.kill(process.pid, number)
    eventually(lambda: not running(sleep))
    eventually(lambda: cli.ok("run", "true") == "" and cgroups() <= before)
    assert not list(cli.home.glob("run/*"))


def test_output_that_cannot_be_written_is_a_failure(cli):
    done = cli("run", "seq 3", wrapper=["sh", "-c", 'exec "$@" >/dev/full', "sh"])
    assert done.returncode == 125 and b"No space left" in done.stderr


def test_a_command_cannot_lower_the_priority_of_later_ones(cli):
    cli.ok("session", "create", "s")
    cli.ok("session", "start", "s")
    show = "nice; ionice; chrt -p $$ | cut -d: -f2; nproc --all; taskset -p $$ | cut -d: -f2"
    before = cli.ok("run", "-s", "s", show)
    assert cli.ok("run", "-s", "s", "nice -n 5 chrt -i 0 ionice -c3 taskset 1 sh -c nice") != "0\n"
    lower = "renice 19 -u agent; renice 19 1; ionice -c3 -p1; ionice -c3 -u1000; chrt -ip 0 1; taskset -p 1 1"
    cli.run("-s", "s", lower)
    assert cli.ok("run", "-s", "s", show) == before


@everywhere
@pytest.mark.namespaces
def test_the_mounts_of_a_run_go_soon_after_it(cli):
    # The kernel takes them apart after hutch has exited. A watch does not keep its mount in use.
    unmounted = 0x2000
    libc = ctypes.CDLL(None)
    sleep = unique_sleep()
    with (
        cli.spawn("run", "--", *sleep.split()) as run,
        open(libc.inotify_init(), "rb", 0) as events,
    ):
        (pid,) = eventually(lambda: asleep(sleep))
        tmp = Path(f"/proc/{pid}/root/tmp")
        assert libc.inotify_add_watch(events.fileno(), bytes(tmp), unmounted) > 0
        assert not select.select([events], [], [], 0)[0]
        os.kill(pid, signal.SIGTERM)
        run.wait()
        assert select.select([events], [], [], 30 * SLOWDOWN)[0]
        assert struct.unpack_from("iI", events.read(4096))[1] & unmounted
