"""`Pool`: fresh sandboxes that are up before they are wanted."""

import asyncio
import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import PATIENCE, asleep, cgroups, eventually, running, unique_sleep, write_files

import hutch


def inits(parent="self"):
    """The first processes of the live sandboxes that a process has started."""
    found = set()
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found.update(map(int, children.read_text().split()))
    return {pid for pid in found if command_line(pid).startswith(b"init\0")}


def command_line(pid):
    """It is empty once the process has ended."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def is_full(pool):
    return pool.stats().ready == pool.stats().size


def counts(pool):
    return pool.stats().hits, pool.stats().misses


@pytest.mark.everywhere
def test_a_session_gets_a_waiting_sandbox_which_is_then_replaced(cli):
    others = inits()
    with hutch.Pool(hutch.Policy(memory="64M"), size=2) as pool:
        assert pool.stats() == hutch.PoolStats(size=2, ready=2, hits=0, misses=0, failures=0)
        waiting = inits() - others
        assert len(waiting) == 2
        with pool.session() as box:
            assert box.id is None and box.describe()["running"]
            assert box.run("echo hi").stdout == "hi\n"
            assert box.run(["python3", "-c", "b'x' * (200 << 20)"]).outcome == "out_of_memory"
            assert waiting <= inits()
        eventually(lambda: len(waiting & inits()) == 1 and is_full(pool))
        assert counts(pool) == (1, 0)


def test_nothing_of_one_session_reaches_the_next(cli):
    places = "/workspace ~ /tmp /var/tmp /dev/shm"
    sleep = unique_sleep()
    with hutch.Pool(size=1) as pool:
        for _ in range(3):
            eventually(lambda: is_full(pool))
            with pool.session() as box:
                assert box.audit() == [] and box.jobs() == []
                assert box.run(f"find {places} -name mark").stdout == ""
                assert box.run("echo ${MARK-unset}", shell="main").stdout == "unset\n"
                line = f"MARK=1; for place in {places}; do touch $place/mark || exit; done"
                assert box.run(f"export MARK; {line}", shell="main").exit_code == 0
                box.start(sleep)
        assert counts(pool) == (3, 0)


@pytest.mark.everywhere
def test_closing_a_session_ends_its_processes_and_removes_its_files(cli):
    sleep = unique_sleep()
    with hutch.Pool(hutch.Policy(leftovers="keep"), size=1) as pool:
        with pool.session() as box:
            box.run(f"touch mark; setsid {sleep} >/dev/null 2>&1 &")
            box.python(f"import subprocess; subprocess.Popen({sleep.split()})")
            eventually(lambda: len(asleep(sleep)) == 2)
            (mark,) = cli.home.glob("run/*/data/workspace/mark")
            pids = running(sleep)
        assert not any(map(command_line, pids))
        assert not mark.parents[2].exists()


def test_a_session_is_like_any_other_throwaway(cli):
    with hutch.Pool(size=1) as pool:
        filled = int(time.time())
        eventually(lambda: int(time.time()) > filled + 1)
        with pool.session() as box:
            info, later = box.describe(), time.strftime("%FT%T", time.gmtime(filled + 1))
            assert min(info["created"], info["last_used"]) >= later
            assert box.audit_report().ok
            box.upload(b"data", "given")
            box.run("cp uploads/given copy; touch /tmp/mark")
            box.snapshot("saved")
            box.run("rm -f copy")
            box.restore("saved")
            assert box.run("cat copy; ls /tmp").stdout == "data"
            box.tighten(hutch.Policy(pids=20))
            assert box.audit_report().ok
        eventually(lambda: is_full(pool))
        with pool.session() as box:
            assert box.describe()["policy"]["limits"]["pids"] > 20


def test_demand_that_outruns_the_pool_is_served_and_counted(cli):
    with hutch.Pool(size=2) as pool, ThreadPoolExecutor(8) as threads:
        boxes = list(threads.map(lambda _: pool.session(), range(24)))
        assert all(box.describe()["running"] for box in boxes)
        spaces = {box.run("readlink /proc/self/ns/mnt").stdout for box in boxes}
        hits, misses = counts(pool)
        assert len(spaces) == hits + misses == 24 and hits >= 2 and misses > 0
        list(threads.map(hutch.Session.close, boxes))
        eventually(lambda: is_full(pool))


@pytest.mark.everywhere
def test_closing_the_pool_leaves_only_the_sessions_that_are_out(cli):
    before = inits(), descriptors(), cgroups(), len(os.listdir("/proc/self/task"))
    with hutch.Pool(size=1) as pool:
        pool.session().close()
        eventually(lambda: is_full(pool))
        # The pool's thread started this one, and ends before it does.
        box = pool.session()
        box.run("touch /tmp/mark")
    assert len(inits() - before[0]) == len(list(cli.home.glob("run/*"))) == 1
    assert box.run("ls /tmp").stdout == "mark\n"
    with pytest.raises(ValueError, match="the pool is closed"):
        pool.session()
    pool.close()
    box.close()
    assert inits() <= before[0] and descriptors() <= before[1] and cgroups() <= before[2]
    assert not list(cli.home.glob("run/*"))
    eventually(lambda: len(os.listdir("/proc/self/task")) <= before[3])


def test_a_pool_that_cannot_start_fails_with_the_reason(cli, monkeypatch):
    with pytest.raises(hutch.HutchError, match="there is no image"):
        hutch.Pool(hutch.Policy(image="absent"))
    for size, reason in (-1, "at least 1"), (0, "at least 1"), (1 << 70, "at most"):
        with pytest.raises(ValueError, match=reason):
            hutch.Pool(size=size)
    with monkeypatch.context() as patch, pytest.raises(hutch.HutchError) as raised:
        patch.setenv("HUTCH_CGROUP", "/absent")
        hutch.Pool()
    assert raised.value.code == "host_not_ready"


@pytest.mark.parametrize(
    "policy", [hutch.Policy(), hutch.Policy(network=[{"host": "api.test"}])], ids=["plain", "proxy"]
)
def test_a_pool_takes_at_most_half_of_the_descriptors(cli, policy):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    before = descriptors()
    limit = 2 * before + 160
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
    try:
        with pytest.raises(ValueError, match=f"with a limit of {limit} open files") as raised:
            hutch.Pool(policy, size=limit)
        with hutch.Pool(policy, size=int(str(raised.value).split("at most ")[1].split()[0])):
            used = descriptors() - before
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert limit / 4 < used <= limit / 2


def test_a_sandbox_that_has_died_is_not_handed_out(cli):
    others = inits()
    with hutch.Pool(size=2) as pool:
        killed = inits() - others
        assert len(killed) == 2
        for pid in killed:
            os.kill(pid, signal.SIGKILL)
            # The pool may have reaped it already.
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        with pool.session() as box:
            assert box.describe()["running"]
        eventually(lambda: len(inits() - others) == len(list(cli.home.glob("run/*"))) == 2)


def test_sandboxes_from_before_a_change_to_the_system_are_replaced(cli, tmp_path):
    root = tmp_path / "system"
    write_files(root, {"bin": Path("usr/bin"), "etc/fonts/local.conf": "first"})
    (root / "usr/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "usr/bin/cat")
    others = inits()
    with hutch.Pool(hutch.Policy(root=root), size=2) as pool:
        outdated = inits() - others
        assert len(outdated) == 2
        (root / "etc/fonts/local.conf").write_text("the second")
        eventually(lambda: not outdated & inits() and is_full(pool))
        with pool.session() as box:
            assert box.run(["cat", "/etc/fonts/local.conf"]).stdout == "the second"
        assert counts(pool) == (1, 0)


def test_a_mount_is_the_one_that_the_host_has_now(cli, workspace):
    write_files(workspace, {"data/file": "first", "next/file": "second"})
    policy = hutch.Policy(mounts=[{"source": str(workspace / "data"), "target": "/data"}])
    with hutch.Pool(policy, size=2) as pool:
        (workspace / "data").rename(workspace / "old")
        (workspace / "next").rename(workspace / "data")
        with pool.session() as box:
            assert box.run("cat /data/file").stdout == "second"


def test_a_credential_that_was_withdrawn_is_not_handed_out(cli, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "the-secret")
    rule = {"host": "api.test", "credential": {"header": "X-Key", "from_env": "API_TOKEN"}}
    with hutch.Pool(hutch.Policy(network=[rule]), size=1) as pool:
        monkeypatch.setenv("API_TOKEN", "")
        with pytest.raises(hutch.HutchError, match="API_TOKEN is unset or empty"):
            pool.session()


def test_failed_refills_are_counted_and_the_pool_recovers(cli, workspace):
    (data := workspace / "data").mkdir()
    policy = hutch.Policy(mounts=[{"source": str(data), "target": "/data"}])
    with hutch.Pool(policy, size=2) as pool:
        data.rmdir()
        with pytest.raises(hutch.HutchError, match=r"filesystem\.mounts"):
            pool.session()
        eventually(lambda: pool.stats().failures >= 2)
        data.mkdir()
        eventually(lambda: is_full(pool))


def test_a_template_cannot_change_under_an_open_pool(cli):
    with hutch.Session() as box:
        box.run("echo ready >state")
        box.commit("prepared")
    with hutch.Pool(hutch.Policy(image="prepared"), size=2) as pool:
        for _ in range(2):
            with pool.session() as box:
                assert box.run("cat state; echo changed >state").stdout == "ready\n"
        eventually(lambda: is_full(pool))
        with pytest.raises(hutch.HutchError, match="is in use"):
            hutch.Images().delete("prepared")
    hutch.Images().delete("prepared")


@pytest.mark.everywhere
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_child_takes_none_of_its_parents_sandboxes(cli):
    others = inits()
    with hutch.Pool(size=2) as pool:
        waiting = inits() - others
        assert len(waiting) == 2
        if (pid := os.fork()) == 0:
            status = 1
            try:
                with pool.session() as box:
                    status = box.run("touch /tmp/child").exit_code + pool.stats().ready
                pool.close()
            finally:
                os._exit(status)
        assert os.waitpid(pid, 0)[1] == 0
        assert inits() - others == waiting
        for _ in range(2):
            with pool.session() as box:
                assert box.run("ls /tmp").stdout == ""
        assert counts(pool) == (2, 0)


def start_python(script):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def test_a_pool_that_is_never_closed_leaves_nothing_at_exit(cli):
    script = """
        import threading, hutch
        pool = hutch.Pool(size=4)
        for _ in range(4):
            pool.session().close()
        # A thread that never ends keeps the pool from being collected.
        threading.Thread(target=lambda _: threading.Event().wait(), args=[pool], daemon=True).start()
    """
    before = cgroups()
    with start_python(script) as process:
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (b"", 0)
    assert not list(cli.home.glob("run/*")) and cgroups() <= before


def test_a_killed_program_takes_its_pool_with_it(cli):
    script = "import hutch; pool = hutch.Pool(size=3); print(flush=True); input()"
    with start_python(script) as process:
        assert process.stdout.readline() == b"\n"
        waiting = inits(process.pid)
        process.kill()
    assert len(waiting) == len(list(cli.home.glob("run/*"))) == 3
    eventually(lambda: not any(map(command_line, waiting)))
    eventually(lambda: cli.ok("session", "gc") == "" and not list(cli.home.glob("run/*")))


def test_the_pools_thread_takes_no_signals(cli):
    before = set(os.listdir("/proc/self/task"))

    def blocks_ctrl_c(thread):
        status = Path(f"/proc/self/task/{thread}/status").read_text()
        return int(status.split("SigBlk:")[1].split()[0], 16) >> (signal.SIGINT - 1) & 1

    with hutch.Pool(size=1) as pool:
        (thread,) = set(os.listdir("/proc/self/task")) - before
        eventually(lambda: blocks_ctrl_c(thread))
        pool.session().close()
        eventually(lambda: is_full(pool))
        with pool.session() as box:
            assert box.run("grep SigBlk /proc/self/status").stdout.split()[1] == "0" * 16


async def test_asyncio(cli):
    async def echo(pool, number):
        async with await pool.session() as box:
            return (await box.run(f"echo {number}")).stdout

    for pool in hutch.AsyncPool(size=2), await hutch.AsyncPool.create(size=2):
        async with pool:
            answers = await asyncio.gather(*(echo(pool, number) for number in range(6)))
            assert answers == [f"{number}\n" for number in range(6)]
            assert sum(counts(pool)) == 6 and pool.stats().hits >= 2
    assert not list(cli.home.glob("run/*"))
