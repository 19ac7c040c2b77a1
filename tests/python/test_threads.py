"""Calls that share one session, as a server's requests and a program's threads do."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hutch


def together(calls):
    barrier = threading.Barrier(len(calls))

    def make(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(make, calls))


def test_many_calls_start_one_stopped_sandbox(open_session):
    box = open_session("shared")
    box.files.write("note", "text")
    for _ in range(10):
        box.stop()
        answers = together(
            [lambda: box.run("cat note").stdout_bytes, lambda: box.files.read("note")] * 4
        )
        assert answers == [b"text"] * 8


def test_parallel_edits_of_one_file_all_hold(box):
    box.files.write("note", "".join(f"old{n}\n" for n in range(8)))
    together([lambda n=n: box.files.edit("note", f"old{n}", f"new{n}") for n in range(8)])
    assert box.files.read("note").decode().split() == [f"new{n}" for n in range(8)]


def test_a_jobs_number_is_not_used_again(box):
    first = box.start("sleep 300")
    box.stop()
    assert box.start("true").id != first.id
    with pytest.raises(hutch.HutchError, match="no job"):
        first.read()


class Interrupted:
    """A file's content, with something that happens before its end."""

    def __init__(self, content, meanwhile):
        self.pieces = [content]
        self.meanwhile = meanwhile

    def read(self, _):
        if self.pieces:
            return self.pieces.pop()
        self.meanwhile()
        return b""


@pytest.mark.parametrize(
    "event", [pytest.param("new volume", marks=pytest.mark.root), "restore", "stop"]
)
def test_a_write_that_succeeds_is_stored(cli, event):
    with hutch.Session("s", hutch.Policy(disk_enforcement="watchdog")) as box:
        box.snapshot("empty")
        hard = cli.policy('limits = { disk = "64M", disk_enforcement = "hard" }')
        arguments = {
            "new volume": ["tighten", "s", "-p", hard],
            "restore": ["restore", "s", "empty"],
            "stop": ["stop", "s"],
        }[event]
        content = Interrupted(b"text", lambda: cli.ok("session", *arguments))
        with pytest.raises(hutch.HutchError, match="during the write") as caught:
            box.files.write("/tmp/note" if event == "stop" else "note", content)
        assert caught.value.code == "session_busy"
        box.files.write("kept", Interrupted(b"text", lambda: cli.ok("session", "stop", "s")))
        assert box.files.read("kept") == b"text"


def test_a_write_is_stored_though_a_watched_limit_is_added_meanwhile(cli):
    with hutch.Session("s", hutch.Policy(disk_enforcement="watchdog")) as box:
        arguments = ["session", "tighten", "s", "-p", cli.policy('limits.disk = "64M"')]
        box.files.write("note", Interrupted(b"text", lambda: cli.ok(*arguments)))
        assert box.files.read("note") == b"text"


def test_parallel_uploads_share_the_watchdogs_room(cli):
    with hutch.Session("s", hutch.Policy(disk="16M", disk_enforcement="watchdog")) as box:
        barrier = threading.Barrier(4)

        def upload(name):
            pieces = [bytes(1 << 16)] * 160
            content = Interrupted(b"", barrier.wait)
            content.pieces = pieces
            try:
                return box.upload(content, name)
            except hutch.HutchError as error:
                assert error.code == "no_space"

        stored = together([lambda n=n: upload(f"file-{n}") for n in range(4)])
        assert len(list(filter(None, stored))) == 1


def test_directories_count_under_the_watchdog(cli):
    policy = hutch.Policy(disk="1M", disk_enforcement="watchdog")
    with hutch.Session(policy=policy) as box, pytest.raises(OSError, match=r"limits\.disk"):
        for number in range(20):
            box.files.write(f"{number}/" + "d/" * 200 + "empty", "")


def test_a_slow_upload_holds_up_neither_tighten_nor_deleting_a_snapshot(cli):
    with hutch.Session("s") as box:
        box.snapshot("old")

        def meanwhile():
            box.delete_snapshot("old")
            box.tighten(hutch.Policy(pids=99))

        box.upload(Interrupted(b"text", meanwhile), "slow")
        assert box.describe()["snapshots"] == []


def test_every_operation_from_threads_of_one_session(open_session):
    """Each thread owns a file, so it knows what each of its own calls must give."""
    box = open_session("shared")

    def work(seed):
        chance, path, content, done = random.Random(seed), f"file-{seed}", "v0", 0
        box.files.write(path, content)
        for step in range(1, 30):
            action = chance.choice(["run", "read", "write", "edit", "list", "job", "cell", "stop"])
            if action == "run":
                result = box.run(f"cat {path}")
                assert result.stdout == content or result.outcome == "cancelled"
            elif action == "read":
                assert box.files.read(path).decode() == content
            elif action == "write":
                box.files.write(path, content := f"v{step}")
            elif action == "edit":
                box.files.edit(path, content, content := f"v{step}")
            elif action == "list":
                assert path in [file.name for file in box.files.list()]
            elif action == "job":
                try:
                    result = box.start(f"cat {path}").wait()
                    assert result.stdout == content or result.outcome == "cancelled"
                except hutch.HutchError as error:
                    assert error.code in ("not_found", "session_busy")
            elif action == "cell":
                cell = box.python(f"open('{path}').read()")
                assert cell.value == repr(content) or cell.state_lost
            else:
                box.stop()
            done += 1
        return done

    assert together([lambda seed=seed: work(seed) for seed in range(4)]) == [29] * 4
