"""An upgrade under a sandbox that the released programs started and are still keeping.

The new programs may use the old keeper, or stop it and start their own. Either way the files and
the audit log stay whole, and no answer is wrong.
"""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Hutch, Server, asleep, eventually, running, unique_sleep

import hutch

BUILD_RELEASED = Path(__file__).with_name("build-released")


@pytest.fixture(scope="session")
def released_bin():
    return Path(subprocess.check_output([BUILD_RELEASED], text=True).strip())


class Upgrade:
    """The session "kept", with a file, an upload, a snapshot and a running job."""

    def __init__(self, cli, released_bin):
        self.new = cli
        self.old = Hutch(cli.home, cli.scratch)
        self.old.program = str(released_bin / "hutch")
        self.keeper = released_bin / "hutch-keeper"
        self.sleep = unique_sleep()
        (given := cli.scratch / "given").write_text("given\n")
        self.old.ok("run", "-s", "kept", "-u", given, "echo made >made; echo home >~/note")
        self.old.ok("session", "snapshot", "kept", "before")
        self.job = self.old.ok("run", "-s", "kept", "--background", f"exec {self.sleep}").strip()
        eventually(lambda: asleep(self.sleep))
        assert self.old_keepers()
        self.records = self.old.json("audit", "kept")["records"]

    def old_keepers(self):
        found = []
        for pid in running(f"{self.new.home} "):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/exe").samefile(self.keeper):
                    found.append(pid)
        return found

    def check_old_sandbox_ends(self):
        eventually(lambda: not self.old_keepers() and not running(self.sleep))

    def check_whole(self):
        new = self.new
        assert new.ok("run", "-s", "kept", "cat made ~/note uploads/given") == "made\nhome\ngiven\n"
        new.ok("session", "stop", "kept")
        self.check_old_sandbox_ends()
        assert new.json("audit", "kept", "--check")["ok"]
        records = new.json("audit", "kept")["records"]
        assert records[: len(self.records)] == self.records
        assert len(records) > len(self.records)
        # Every command that began has a record of its end, the job among them.
        events = [record["event"] for record in records]
        assert events.count("command_started") == events.count("command_ended") >= 3, events


@pytest.fixture
def upgrade(cli, released_bin, monkeypatch):
    monkeypatch.delenv("HUTCH_HELPERS", raising=False)
    return Upgrade(cli, released_bin)


def test_run(upgrade):
    upgrade.check_whole()


def test_several_commands_at_once(upgrade):
    runs = [upgrade.new.spawn("run", "-s", "kept", f"echo {n} | tee -a log") for n in range(4)]
    assert [(run.communicate()[0], run.returncode) for run in runs] == [
        (b"%d\n" % n, 0) for n in range(4)
    ]
    assert upgrade.new.ok("run", "-s", "kept", "sort log") == "0\n1\n2\n3\n"
    upgrade.check_whole()


def test_files(upgrade):
    names = [file["name"] for file in upgrade.new.json("files", "ls", "kept")["files"]]
    assert names == ["made", "uploads"]
    upgrade.new.ok("files", "put", "kept", "-", "added", input=b"added")
    assert upgrade.new.ok("files", "get", "kept", "added", "-") == "added"
    upgrade.check_whole()


def test_list(upgrade):
    (session,) = upgrade.new.json("session", "list")["sessions"]
    assert (session["id"], session["running"]) == ("kept", bool(running(upgrade.sleep)))
    assert upgrade.new.json("session", "show", "kept")["snapshots"] == ["before"]
    upgrade.new.ok("session", "gc")
    upgrade.check_whole()


def test_jobs(upgrade):
    jobs = upgrade.new.json("session", "jobs", "kept")["jobs"]
    if jobs:
        assert [(str(job["job"]), job["running"]) for job in jobs] == [(upgrade.job, True)]
        assert running(upgrade.sleep)
    else:
        upgrade.check_old_sandbox_ends()
    job = upgrade.new.ok("run", "-s", "kept", "--background", "echo new").strip()
    upgrade.new.ok("session", "wait", "kept", job)
    assert upgrade.new.ok("session", "logs", "kept", job) == "new\n"
    upgrade.check_whole()


def test_stop(upgrade):
    upgrade.new.ok("session", "stop", "kept")
    assert not running(upgrade.sleep)
    upgrade.check_old_sandbox_ends()
    assert not upgrade.new.json("session", "show", "kept")["running"]
    upgrade.check_whole()


def test_delete(upgrade):
    upgrade.new.ok("session", "delete", "kept")
    assert not running(upgrade.sleep)
    upgrade.check_old_sandbox_ends()
    assert os.listdir(upgrade.new.home / "sessions") == []


def test_tighten(upgrade):
    new = upgrade.new
    new.ok("session", "tighten", "kept", "-p", new.policy('limits.memory = "128M"'))
    greedy = new.run("-s", "kept", "--", "python3", "-c", "b'x' * (512 << 20)")
    assert greedy["outcome"] == "out_of_memory"
    upgrade.check_whole()


def test_restore(upgrade):
    upgrade.old.ok("run", "-s", "kept", "echo changed >made")
    upgrade.new.ok("session", "restore", "kept", "before")
    upgrade.check_old_sandbox_ends()
    upgrade.check_whole()


def test_python(upgrade):
    with hutch.Session("kept") as box:
        assert box.python("open('made').read()").value == r"'made\n'"
    upgrade.check_whole()


def test_a_server(upgrade):
    with Server(upgrade.new.home) as server, hutch.connect(server.url, token="") as client:
        assert client.session("kept").run("cat made").stdout == "made\n"
    upgrade.check_whole()


def test_a_checkout_without_the_released_commit_is_told_what_to_do(tmp_path):
    (tmp_path / "tests/compat").mkdir(parents=True)
    script = shutil.copy(BUILD_RELEASED, tmp_path / "tests/compat")
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    done = subprocess.run(
        [script], env={"PATH": os.environ["PATH"]}, capture_output=True, text=True
    )
    assert done.returncode == 1 and "git fetch --unshallow" in done.stderr
