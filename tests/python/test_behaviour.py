"""One suite, for sessions that are embedded, on a server, and on a Ray cluster."""

import asyncio
import io
import random
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import asleep, eventually, running, unique_sleep

import hutch


def test_commands(box):
    result = box.run("cat; pwd; echo $A >&2; exit 3", stdin=b"\xff\n", env={"A": "b"}, cwd="/tmp")
    assert (result.outcome, result.exit_code, result.stderr) == ("exited", 3, "b\n")
    assert (result.stdout, result.stdout_bytes) == ("\ufffd\n/tmp\n", b"\xff\n/tmp\n")
    assert box.run(["echo", "$HOME; a"]).stdout == "$HOME; a\n"
    assert box.run("touch new", changes=True).changes == [hutch.Change("new", "created")]

    heredoc = f"wc -c <<'END'\n{'é' * (1 << 19)}\nEND"
    assert box.run(heredoc).stdout == f"{(1 << 20) + 1}\n"
    with pytest.raises(ValueError, match="directory"):
        box.run("true", cwd="absent")


def test_outcomes_and_hints(box):
    assert box.run("echo first; sleep 60", timeout=3).stdout == "first\n"
    assert box.run("true", env={"LD_PRELOAD": "x"}).outcome == "refused"
    result = box.run("seq 9999; getent ahosts files.invalid")
    assert [(b.layer, b.target) for b in result.blocked] == [("network", "files.invalid")]
    text = result.for_model(500)
    assert len(text.encode()) <= 500 and text.startswith("1\n") and "9999" in text
    assert "exit status 2" in text and "no network" in text


def test_output_streams_while_the_command_runs(box):
    seen = []

    def on_output(stream, piece):
        seen.append((stream, piece))
        box.files.write("seen", "")

    box.run(
        "echo a; until [ -e seen ]; do sleep 0.02; done; echo b >&2",
        on_output=on_output,
        timeout=20,
    )
    assert seen == [("stdout", b"a\n"), ("stderr", b"b\n")]


def test_files(box, tmp_path):
    content = random.Random(1).randbytes(3_000_000)
    (tmp_path / "data.bin").write_bytes(content)
    assert box.upload(tmp_path / "data.bin") == "/workspace/uploads/data.bin"
    odd = "dir/a b?&%+\udcff"
    box.files.write(odd, io.BytesIO(content))
    box.files.download(odd, tmp_path / "copy")
    assert box.files.read("uploads/data.bin") == (tmp_path / "copy").read_bytes() == content
    assert [(f.name, f.size) for f in box.files.list("dir")] == [(odd[4:], len(content))]
    assert box.files.stat("dir").type == "directory"
    for error, attempt in [
        (FileNotFoundError, lambda: box.files.read("absent")),
        (IsADirectoryError, lambda: box.files.read("dir")),
        (PermissionError, lambda: box.files.write("uploads/data.bin", content)),
    ]:
        with pytest.raises(error) as caught:
            attempt()
        assert isinstance(caught.value, hutch.HutchError)
    box.files.remove("dir")
    assert [file.name for file in box.files.list()] == ["uploads"]


def test_the_interpreter_keeps_state(box):
    assert (
        box.python("import os\nx = 20\nprint('a')\nos.system('echo b')\nx + 1").text == "a\nb\n21"
    )
    failed = box.python("def f(): 1 / 0\nf()")
    assert "ZeroDivisionError" in failed.error and "<string>" not in failed.error
    slow = box.python("while True: pass", timeout=0.3)
    assert (slow.timed_out, slow.state_lost, box.python("x").value) == (True, False, "20")
    assert box.python("os.abort()").state_lost
    assert "NameError" in box.python("x").error


def test_jobs(box):
    job = box.start("echo ready; cat")
    assert job.read(wait=20).stdout == "ready\n"
    with pytest.raises(TimeoutError):
        job.wait(0.05)
    job.write(b"\xff", close=True)
    assert job.wait().stdout_bytes == b"ready\n\xff"
    assert job.read().stdout_bytes == b"\xff"
    other = box.start("sleep 60")
    other.kill()
    assert other.wait().exit_code == 137
    assert [each.id for each in box.jobs()] == [job.id, other.id]


def test_a_kept_session_and_its_history(open_session, tmp_path):
    box = open_session("kept", hutch.Policy(memory="1G"))
    box.run("echo 1 >file; touch /tmp/shared")
    assert open_session("kept").run("ls /tmp").stdout == "shared\n"
    with pytest.raises(hutch.HutchError, match="policy") as caught:
        open_session("kept", hutch.Policy(memory="2G"))
    assert caught.value.code == "policy_conflict"

    box.snapshot("one")
    box.run("echo 2 >file")
    box.fork("forked").close()
    box.restore("one")
    assert (box.files.read("file"), open_session("forked").files.read("file")) == (b"1\n", b"2\n")
    box.export(tmp_path / "box.tar")
    with tarfile.open(tmp_path / "box.tar") as archive:
        assert archive.extractfile("workspace/file").read() == b"1\n"

    box.tighten(hutch.Policy(commands=["cat"]))
    assert box.run("ls").outcome == "refused"
    assert box.describe()["policy"]["commands"] == {"allow": ["cat"]}
    assert [record["outcome"] for record in box.audit(blocked=True)] == ["refused"]
    report = box.audit_report()
    assert report.ok and "not allowed" in report.headlines[0]


def test_threads_share_a_session(box):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: int(box.run(f"echo {n}").stdout), range(64))) == list(
            range(64)
        )


@pytest.mark.namespaces
@pytest.mark.parametrize("kind", ["run", "python"])
def test_cancelling_a_task_kills_its_command(box, kind):
    sleep = unique_sleep()

    async def main():
        session = hutch.AsyncSession.wrap(box)
        work = (
            session.run(sleep)
            if kind == "run"
            else session.python(f"import os; os.system('{sleep}')")
        )
        task = asyncio.create_task(work)
        await asyncio.to_thread(eventually, lambda: asleep(sleep))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        eventually(lambda: not running(sleep))
        await session.files.write("a", "still works")
        return (await session.run("cat a")).stdout

    assert asyncio.run(main()) == "still works"


def test_a_jobs_terminal_can_be_resized(box):
    job = box.start("read; stty size", terminal=True)
    job.resize(50, 132)
    job.write("\n")
    assert job.wait().stdout.split() == ["50", "132"]
    with pytest.raises(ValueError, match="no terminal"):
        box.start("sleep 60").resize(1, 1)


def test_the_end_of_input_reaches_a_terminal_after_part_of_a_line(box):
    job = box.start("wc -c", terminal=True)
    job.write("abc", close=True)
    assert job.wait(20).stdout == "abc3\r\n"


def test_an_upload_can_be_removed(box):
    box.upload(b"x", "given")
    box.remove_upload("given")
    assert box.files.list("uploads") == []
