"""Kept sessions: their policy, their running sandbox and their jobs."""

import os
import pty
import select
import signal
import struct
import termios
from concurrent.futures import ThreadPoolExecutor
from fcntl import ioctl

import pytest
from harness import PATIENCE, asleep, blocked, eventually, running, unique_sleep

everywhere = pytest.mark.everywhere


def is_running(cli, name):
    return cli.json("session", "show", name)["running"]


@everywhere
def test_stopping_is_like_a_reboot(cli):
    cli.ok("session", "create", "s")
    cli.ok("session", "start", "s")
    cli.ok("run", "-s", "s", "echo 1 >a; echo 2 >~/b; echo 3 >/var/tmp/c; echo 4 >/tmp/d")
    line = "cat a ~/b /var/tmp/c /tmp/d"
    assert cli.run("-s", "s", line)["stdout"].split() == ["1", "2", "3", "4"]
    cli.ok("session", "stop", "s")
    assert cli.run("-s", "s", line)["stdout"].split() == ["1", "2", "3"]
    assert not is_running(cli, "s")


def test_a_policy_is_fixed_when_the_session_is_made(cli):
    policy = cli.policy('[limits]\nmemory = "1G"')
    cli.ok("run", "-s", "s", "-p", policy, "true")
    for same in [], ["-p", policy], ["--memory", "1024mb"], ["--timeout", "5s"]:
        cli.ok("run", "-s", "s", *same, "true")
    for other in ["--memory", "2G"], ["--profile", "strict"], ["--timeout", "1h"]:
        assert cli.error("run", "-s", "s", *other, "true")["code"] == "policy_conflict"


def test_bad_and_missing_ids(cli):
    for name in "", ".x", "a/b", "é", "x" * 129:
        assert cli.error("session", "create", name)["code"] == "invalid_argument"
    assert cli.error("session", "show", "absent")["code"] == "session_not_found"
    cli.ok("session", "create", "s")
    assert cli.error("session", "create", "s")["code"] == "session_exists"
    assert [session["id"] for session in cli.json("session", "list")["sessions"]] == ["s"]


def test_a_damaged_or_newer_session_says_so_and_can_be_deleted(cli):
    cli.ok("session", "create", "s")
    (cli.home / "sessions/s/session").write_text("format 99\n")
    assert "newer" in cli.error("run", "-s", "s", "true")["message"]
    cli.ok("session", "delete", "s")


@everywhere
def test_processes_share_one_sandbox_until_the_last_one_dies(cli):
    sleep = unique_sleep()
    with cli.spawn("run", "-s", "s", f"touch /tmp/shared; echo up; {sleep}") as holder:
        assert holder.stdout.readline() == b"up\n"
        assert cli.run("-s", "s", "ls /tmp")["stdout"] == "shared\n"
        holder.kill()
    eventually(lambda: not running(sleep) and not is_running(cli, "s"))


def test_many_processes_can_race_to_make_and_use_a_session(cli):
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: cli.ok("run", "-s", "s", f"echo {n} >>log"), range(120)))
    assert sorted(map(int, cli.ok("run", "-s", "s", "cat log").split())) == list(range(120))
    assert cli.json("audit", "s", "--check")["ok"]


@everywhere
def test_a_job_can_be_listed_fed_read_and_waited_for(cli):
    job = cli.ok("run", "-s", "s", "--background", "echo ready; cat; exit 4").strip()
    eventually(lambda: cli.ok("session", "logs", "s", job) == "ready\n")
    assert [entry["running"] for entry in cli.json("session", "jobs", "s")["jobs"]] == [True]
    cli.ok("session", "write", "s", job, "--close", input=b"fed\n")
    assert cli("session", "wait", "s", job).returncode == 4
    assert cli.ok("session", "logs", "s", job) == "ready\nfed\n"
    assert cli.error("session", "logs", "s", "99")["code"] == "not_found"


def test_a_job_can_be_signalled_and_its_output_is_capped(cli):
    policy = cli.policy('[limits]\noutput = "1k"')
    line = "trap 'echo caught; exit' USR1; seq 9999; while :; do sleep 1; done"
    job = cli.ok("run", "-s", "s", "-p", policy, "--background", line).strip()
    eventually(lambda: cli.ok("session", "logs", "s", job).endswith("9999\n"))
    cli.ok("session", "kill", "s", job, "--signal", "usr1")
    state = cli.json("session", "wait", "s", job)
    assert state["stdout"].endswith("9999\ncaught\n") and len(state["stdout"]) == 1024
    assert state["result"]["truncated"]


def test_kept_leftovers_become_a_job(cli):
    sleep = unique_sleep()
    cli.ok("session", "create", "s", "-p", cli.policy('leftovers = "keep"'))
    wait = "until [ -e go ]; do sleep 0.02; done"
    result = cli.run("-s", "s", f"({wait}; echo late; exec {sleep}) & echo now")
    assert result["stdout"] == "now\n"
    cli.ok("files", "put", "s", "-", "go")
    eventually(lambda: cli.ok("session", "logs", "s", str(result["job"])) == "late\n")
    eventually(lambda: asleep(sleep))
    cli.ok("session", "kill", "s", str(result["job"]))
    assert not running(sleep)


@everywhere
def test_a_timeout_or_the_memory_limit_takes_only_one_command(cli):
    sleep = unique_sleep()
    cli.ok("run", "-s", "s", "--memory", "48M", "--background", sleep)
    assert cli.run("-s", "s", "--timeout", "200ms", "sleep 600")["outcome"] == "timeout"
    assert (
        cli.run("-s", "s", "dd if=/dev/zero of=/dev/null bs=99M count=1")["outcome"]
        == "out_of_memory"
    )
    assert cli.run("-s", "s", "echo fine")["blocked"] == []
    assert running(sleep)


@everywhere
def test_a_sandbox_ends_with_its_keeper(cli):
    sleep = unique_sleep()
    cli.ok("run", "-s", "doomed", "--background", sleep)
    (keeper,) = running(f"hutch-keeper {cli.home}")
    os.kill(keeper, signal.SIGKILL)
    eventually(lambda: not running(sleep))
    assert cli.ok("run", "-s", "doomed", "echo again") == "again\n"


@everywhere
def test_one_setting_caps_all_sessions_together(cli):
    line = "for i in $(seq 15); do sleep 600 & done; echo full; wait"
    for capacity, fits in ("pids=100", True), ("pids=28", False):
        options = {"env": {"HUTCH_CAPACITY": capacity}}
        job = cli.ok(
            "run", "-s", "a", "--profile", "strict", "--background", line, **options
        ).strip()
        eventually(lambda job=job: cli.ok("session", "logs", "a", job))
        result = cli.run("--profile", "strict", line.removesuffix("; wait"), **options)
        assert (result["stdout"] == "full\n") == fits
        cli.ok("session", "stop", "a")


def test_truncated_output_can_be_read_in_full(cli):
    result = cli.run("-s", "s", "seq 400000")
    assert result["truncated"]
    cli.ok("run", "-s", "s", f"seq 400000 | cmp - {result['stdout_file']}")


def test_changes_are_listed(cli):
    cli.ok("run", "-s", "s", "echo 1 | tee same edited gone >/dev/null")
    result = cli.run("-s", "s", "--changes", "echo 2 >edited; rm gone; mkdir d; touch d/new")
    assert [(change["path"], change["kind"]) for change in result["changes"]] == [
        ("d/new", "created"), ("edited", "modified"), ("gone", "deleted"),
    ]  # fmt: skip


@everywhere
def test_tighten_narrows_a_running_session_and_never_widens(cli):
    sleep, hog = unique_sleep(), "dd if=/dev/zero of=/dev/null bs=64M count=1"
    cli.ok("run", "-s", "s", "--background", sleep)
    cli.ok("run", "-s", "s", hog)
    narrower = '[limits]\nmemory = "32M"\n[commands]\nallow = ["dd"]'
    cli.ok("session", "tighten", "s", "-p", cli.policy(narrower))
    assert cli.run("-s", "s", hog)["outcome"] == "out_of_memory"
    assert blocked(cli.run("-s", "s", "ls")) == [("command", "run", "ls")]
    assert running(sleep)
    for wider in 'limits.memory = "1G"', 'commands.allow = ["dd", "ls"]', 'tools = ["git"]':
        assert (
            cli.error("session", "tighten", "s", "-p", cli.policy(wider))["code"]
            == "policy_conflict"
        )


def test_gc_deletes_only_idle_stopped_sessions(cli):
    for name in "old", "busy", "fresh":
        cli.ok("session", "create", name)
    cli.ok("session", "start", "busy")
    for name in "old", "busy":
        os.utime(cli.home / f"sessions/{name}/audit.jsonl", (0, 0))
    assert cli.json("session", "gc", "--idle", "24h") == {"deleted": ["old"]}


def test_the_shell_behaves_like_ssh(cli):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(cli.program, [cli.program, "shell"], {**os.environ, "TERM": "xterm"})

    def expect(keys, text):
        os.write(terminal, keys)
        seen = b""
        while text not in seen:
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 4096)

    expect(b"", b"hutch:/workspace$ ")
    expect(b"sh -c 'echo go$?; exec sleep 600'\n", b"go0")
    expect(b"\x1a", b"Stopped")
    expect(b"bg; jobs\n", b"Running")
    expect(b"sh -c 'echo go$?; exec sleep 600'\n", b"go0")
    expect(b"\x03", b"$ ")
    ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 31, 111, 0, 0))
    expect(b"until stty size | grep ^31; do sleep 0.1; done\n", b"31 111")
    expect(b"vi note\n", b"[New")
    expect(b"ityped\x1b:wq\n", b"$ ")
    expect(b"tr a-z A-Z <note; exit 5\n", b"TYPED")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 5


def test_a_job_is_refused_like_any_command_and_may_outlast_the_policys_timeout(cli):
    refused = cli.run("-s", "s", "--background", "-e", "LD_PRELOAD=x", "true")
    assert (refused["outcome"], refused["exit_code"]) == ("refused", 126)
    assert cli.ok("run", "-s", "s", "--background", "--timeout", "9h", "true") == "1\n"
    assert (
        "--changes" in cli.error("run", "-s", "t", "--background", "--changes", "true")["message"]
    )
    assert [session["id"] for session in cli.json("session", "list")["sessions"]] == ["s"]


def test_a_throwaway_has_no_job_to_offer(cli):
    result = cli.run("-p", cli.policy('leftovers = "keep"'), "sleep 600 &")
    assert (result["leftovers"], result.get("job")) == (1, None)


def test_a_slow_export_does_not_hold_up_tighten(cli):
    cli.ok("run", "-s", "s", "head -c 1M /dev/urandom >f")
    with cli.spawn("session", "export", "s", "-") as export:
        export.stdout.read(1)
        cli.ok("session", "tighten", "s", "-p", cli.policy("limits.pids = 9"))
        assert export.poll() is None
        export.stdout.read()
