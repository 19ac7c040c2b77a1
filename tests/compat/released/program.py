"""A user's program, written against the package of commit 811ac79. It must go on working unchanged.

It takes the address of a server.
"""

import asyncio
import io
import pickle
import signal
import sys
import urllib.request
from pathlib import Path

import hutch
import hutch.errors

POLICY = hutch.Policy(
    profile="default",
    timeout="100s",
    memory="1G",
    pids=200,
    cpus=2,
    audit="standard",
    sensitive=["/srv/secret"],
)


def failure(kind, attempt):
    try:
        attempt()
    except kind as error:
        assert isinstance(error, hutch.errors.HutchError) and error.message in str(error)
        return pickle.loads(pickle.dumps(error)).code
    raise AssertionError("it did not fail")


def use_commands(box):
    seen = []
    result = box.run(
        "cat; echo $A $PWD >&2; touch /workspace/new; exit 3",
        timeout=60,
        env={"A": "b"},
        cwd="/tmp",
        stdin=b"\xff",
        on_output=lambda stream, piece: seen.append((stream, piece)),
        changes=True,
    )
    assert isinstance(result, hutch.Result) and isinstance(result.usage, hutch.Usage)
    assert (result.outcome, result.exit_code, result.signal) == ("exited", 3, None)
    assert (result.stdout, result.stdout_bytes) == ("\ufffd", b"\xff") and (
        "stdout",
        b"\xff",
    ) in seen
    assert result.changes == [hutch.Change("new", "created")]
    assert not result.truncated and result.leftovers == 0 and result.duration_ms > 0
    assert result.for_model(500) == "\ufffd\n[stderr]\nb /tmp\n[exit status 3]\n"
    assert box.run(["sleep", "600"], timeout=0.1).outcome == "timeout"
    blocked = box.run("getent ahosts files.invalid").blocked[0]
    assert blocked == hutch.Blocked(
        "network", blocked.action, "files.invalid", blocked.count, blocked.hint
    )

    box.python("x = 6")
    cell = box.python("x * 7", timeout=60)
    assert isinstance(cell, hutch.Cell) and cell.for_model() == "42\n"
    assert (cell.value, cell.error, cell.images, cell.tables) == ("42", None, [], [])
    assert hutch.Table(["a"], [0], [[1]]).columns == ["a"]


def use_jobs(box):
    job = box.start("echo ready; cat", timeout=90, env={"A": "b"}, cwd="/tmp")
    assert job.read(wait=60) == hutch.JobOutput("ready\n", "", b"ready\n", b"", None)
    job.write("fed", close=True)
    assert isinstance(job, hutch.Job) and job.wait(60).stdout == "ready\nfed"
    terminal = box.start("read; stty size", terminal=True)
    terminal.resize(50, 132)
    terminal.write(b"\n")
    assert terminal.wait().stdout.split() == ["50", "132"]
    sleeper = box.start(["sleep", "600"])
    sleeper.kill(signal.SIGKILL)
    assert sleeper.wait().exit_code == 137
    assert [each.id for each in box.jobs()] == [job.id, terminal.id, sleeper.id]


def use_files(box):
    Path("given.txt").write_text("given")
    assert box.upload("given.txt") == "/workspace/uploads/given.txt"
    assert box.files.read(box.upload(io.BytesIO(b"x"), "other")) == b"x"
    box.remove_upload("other")
    box.files.write("dir/note", "first")
    box.files.download("uploads/given.txt", "copy.txt")
    assert isinstance(box.files, hutch.Files) and Path("copy.txt").read_text() == "given"
    (file,) = box.files.list("dir")
    assert file == hutch.FileInfo("note", "file", 5, 0o644, file.modified)
    assert box.files.stat("dir").type == "directory"
    box.files.remove("new")
    assert failure(FileNotFoundError, lambda: box.files.read("new")) == "not_found"
    failure(IsADirectoryError, lambda: box.files.read("dir"))


def use_history(box, import_from):
    box.snapshot("one")
    box.files.write("dir/note", b"second")
    forked = box.fork("forked")
    box.restore("one")
    assert box.describe()["snapshots"] == ["one"]
    box.delete_snapshot("one")
    box.export("box.tar")
    imported = import_from("imported", "box.tar", POLICY)
    assert (imported.files.read("dir/note"), forked.files.read("dir/note")) == (b"first", b"second")
    forked.delete()
    imported.delete()

    Path("narrow.toml").write_text('commands.allow = ["cat"]')
    box.tighten("narrow.toml")
    assert box.run("ls").outcome == "refused"
    assert box.audit(blocked=True)[-1]["outcome"] == "refused"
    report = box.audit_report()
    assert isinstance(report, hutch.AuditReport) and report.ok and report.headlines and report.html


def use_sessions(open_session, import_from, list_sessions):
    with open_session("kept", POLICY) as box:
        assert box.id == "kept" and list_sessions() == ["kept"]
        other = hutch.Policy(memory="2G")
        assert failure(hutch.HutchError, lambda: open_session("kept", other)) == "policy_conflict"
        assert failure(ValueError, lambda: open_session("a", "absent.toml")) == "invalid_policy"
        use_commands(box)
        use_jobs(box)
        use_files(box)
        use_history(box, import_from)
        box.stop()
        box.delete()
    assert list_sessions() == []


async def use_asyncio(session):
    async with session as box:
        results = await asyncio.gather(*(box.run(f"echo {n}") for n in range(3)))
        assert [result.stdout for result in results] == ["0\n", "1\n", "2\n"]
        await box.files.write("note", "async")
        job = await box.start("cat note")
        assert isinstance(box.files, hutch.AsyncFiles) and isinstance(job, hutch.AsyncJob)
        assert (await job.wait()).stdout == "async"


assert "limits.pids = 200" in POLICY.to_toml()
assert all(isinstance(check, hutch.Check) and check.ok for check in hutch.doctor())
use_sessions(hutch.Session, hutch.Session.import_from, hutch.sessions)
asyncio.run(use_asyncio(hutch.AsyncSession()))

Path("site").mkdir()
Path("site/page").write_text("served")
with hutch.Session(workspace="site") as site:
    site.start("python3 -u -m http.server 8000").read(wait=60)
    with site.forward(8000) as forward:
        assert isinstance(forward, hutch.Forward)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(f"http://127.0.0.1:{forward.port}/page").read() == b"served"

with hutch.connect(sys.argv[1], token="") as client:
    assert isinstance(client, hutch.Client)
    use_sessions(client.session, client.import_from, client.sessions)
    asyncio.run(use_asyncio(hutch.AsyncSession.wrap(client.session())))
    with client.session() as own:
        scoped = hutch.connect(sys.argv[1], token=client.token_for(own.id))
        assert scoped.session(own.id).run("echo hi").stdout == "hi\n"
        assert failure(PermissionError, scoped.sessions) == "permission_denied"
print("ok")
