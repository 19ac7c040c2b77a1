"""limits.disk, by whichever method this host has."""

import os
import subprocess

import pytest
from harness import asleep, blocked, eventually, running, unique_sleep

pytestmark = pytest.mark.everywhere

FULL = [("limit", "disk", "16MiB")]
WATCHDOG = '[limits]\ndisk = "16M"\ndisk_enforcement = "watchdog"'


def check_hard_cap(cli, method):
    cli.ok("session", "create", "s", "--disk", "16M")
    assert cli.json("session", "show", "s")["disk"]["enforcement"] in method
    result = cli.run("-s", "s", "head -c 7M /dev/zero | tee a ~/b >/var/tmp/c")
    assert result["exit_code"] == 1 and blocked(result) == FULL
    assert 15 <= int(cli.ok("run", "-s", "s", "cat a ~/b /var/tmp/c | wc -c")) / 2**20 <= 16
    assert cli.error("files", "put", "s", "-", "more", input=bytes(1 << 20))["code"] == "no_space"
    assert cli.run("-s", "other", "--disk", "16M", "head -c 9M /dev/zero >a")["exit_code"] == 0
    assert cli.run("-s", "s", "rm a ~/b /var/tmp/c; head -c 9M /dev/zero >a")["exit_code"] == 0

    result = cli.run("-s", "s", "rm a; seq 5000 | xargs touch 2>/dev/null")
    assert result["exit_code"] != 0 and blocked(result) == FULL
    cli.ok("run", "-s", "s", "rm [0-9]*")
    cli.ok("session", "tighten", "s", "-p", cli.policy('limits.disk = "4M"'))
    assert blocked(cli.run("-s", "s", "head -c 9M /dev/zero >a")) == [("limit", "disk", "4MiB")]


@pytest.mark.root
def test_a_hard_cap_on_bytes_and_inodes(cli):
    check_hard_cap(cli, os.environ.get("HUTCH_TEST_DISK", "project_quota loop_image"))
    eventually(lambda: str(cli.home) not in subprocess.check_output(["losetup"], text=True))


@pytest.mark.root
def test_a_command_cannot_leave_its_quota(cli):
    line = "mkdir d; chattr -p 0 -P d; head -c 20M /dev/zero >d/a"
    assert blocked(cli.run("--disk", "16M", line)) == FULL


@pytest.mark.root
def test_tighten_can_add_a_cap(cli):
    cli.ok("run", "-s", "s", "head -c 5M /dev/zero >kept")
    assert (
        cli.error("session", "tighten", "s", "-p", cli.policy('limits.disk = "2M"'))["code"]
        == "no_space"
    )
    cli.ok("session", "tighten", "s", "-p", cli.policy('limits.disk = "16M"'))
    assert blocked(cli.run("-s", "s", "cat kept kept kept >more")) == FULL


def test_the_watchdog_stops_a_writer_and_lets_it_clean_up(cli):
    writer = "for i in $(seq 200); do head -c 1M /dev/zero >f$i; sleep 0.01; done; sleep 60"
    result = cli.run("-s", "s", "-p", cli.policy(WATCHDOG), writer)
    assert (result["exit_code"], blocked(result)) == (137, FULL)
    assert cli.json("session", "show", "s")["disk"]["enforcement"] == "watchdog"
    assert cli.run("-s", "s", "sleep 0.2; rm f*; echo 1 >f")["blocked"] == []


def test_a_hard_cap_is_refused_where_there_is_none(cli, workspace):
    assert "watchdog" in cli.error("run", "-w", workspace, "--disk", "16M", "true")["hint"]
    if os.geteuid() != 0:
        assert "hutch setup" in cli.error("run", "--disk", "16M", "true")["hint"]


@pytest.mark.root
def test_a_full_host_disk_leaves_the_session_whole_and_runs_nothing_unlogged(cli, workspace):
    script = """mount -t tmpfs -o size=2m small $HUTCH_HOME; mount -t tmpfs runtime /run
        $0 run -s s 'seq 50000 >numbers'; $0 session snapshot s good
        cat /dev/zero >$HUTCH_HOME/filler || true
        $0 session snapshot s good && exit 1; $0 session restore s good && exit 1
        $0 session fork s copy && exit 1
        $0 run -s s "echo ran #$(seq -s , 2000)" && exit 1
        rm $HUTCH_HOME/filler; $0 session restore s good; $0 run -s s 'wc -l <numbers'
        $0 audit s --check >&2; ls $HUTCH_HOME/sessions $HUTCH_HOME/run | wc -w"""
    wrapper = ["unshare", "--mount", "sh", "-ec", script]
    assert cli.ok(wrapper=wrapper, env={"HUTCH_HOME": str(workspace)}).split() == ["50000", "3"]


def test_the_watchdog_goes_on_while_the_callers_reader_is_stalled(cli):
    sleep = unique_sleep()
    with cli.spawn(
        "run", "-p", cli.policy(WATCHDOG), "--", "sh", "-s", stdin=subprocess.PIPE
    ) as run:
        os.write(run.stdin.fileno(), f"yes & {sleep} &\n".encode())
        eventually(lambda: asleep(sleep))
        run.stdin.write(b"sleep 0.2; head -c 40M /dev/zero >f; wait")
        run.stdin.close()
        eventually(lambda: not running(sleep))
        run.stdout.read()
    assert run.returncode == 137
