"""The same behaviour with namespaces and in a virtual machine. The tests share one session."""

import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from harness import PATIENCE, eventually
from machines import in_vm

import hutch

pytestmark = pytest.mark.xdist_group("one guest")

LIMITS = """
[limits]
memory = "256M"
pids = 40
cpus = 2
file_size = "20M"
tmp = "16M"
"""


@pytest.fixture(scope="module", params=["namespaces", "vm"])
def box(request, tmp_path_factory):
    place = tmp_path_factory.mktemp("shared")
    (place / "policy.toml").write_text(in_vm(LIMITS) if request.param == "vm" else LIMITS)
    with mock.patch.dict(os.environ, HUTCH_HOME=str(place / "home")):
        session = hutch.Session("shared", place / "policy.toml")
        yield session
        session.delete()


def blocked(result):
    return [(entry.layer, entry.action, entry.target) for entry in result.blocked]


def output_until(job, text):
    seen = ""
    while text not in seen:
        piece = job.read(wait=PATIENCE).stdout
        assert piece, seen
        seen += piece
    return seen


def test_only_a_virtual_machine_has_another_kernel(box):
    with open("/proc/sys/kernel/random/boot_id") as own:
        is_shared = box.run("cat /proc/sys/kernel/random/boot_id").stdout == own.read()
    assert is_shared == (box.describe()["policy"].get("isolation") != "vm")


def test_commands(box):
    result = box.run("cat; pwd; echo $A >&2; exit 3", stdin=b"\xff\n", env={"A": "b"}, cwd="/tmp")
    assert (result.outcome, result.exit_code) == ("exited", 3)
    assert (result.stdout_bytes, result.stderr) == (b"\xff\n/tmp\n", "b\n")
    assert box.run("id -un; echo ~").stdout == "agent\n/home/agent\n"
    assert box.run("touch new", changes=True).changes == [hutch.Change("new", "created")]
    assert box.run(["absent"]).exit_code == 127
    assert box.run("kill -TERM $$").signal == 15
    assert box.run(f"wc -c <<'END'\n{'x' * 300_000}\nEND").stdout == "300001\n"
    with pytest.raises(ValueError, match="directory"):
        box.run("true", cwd="absent")


def test_large_input_and_output_arrive_whole(box):
    content = random.Random(1).randbytes(3_000_000)
    pieces = []
    box.run("cat", stdin=content, on_output=lambda _, piece: pieces.append(piece))
    assert b"".join(pieces) == content
    assert box.run("yes | head -1").stdout == "y\n"


def test_output_streams_and_the_command_sees_what_the_host_writes(box):
    seen = []

    def on_output(stream, piece):
        seen.append((stream, piece))
        box.files.write("seen", "b")

    box.run("echo a; until [ -s seen ]; do sleep 0.05; done; cat seen >&2", on_output=on_output)
    assert seen == [("stdout", b"a\n"), ("stderr", b"b")]
    box.files.write("seen", "longer")
    assert box.run("cat seen").stdout == "longer"


def test_commands_run_side_by_side(box):
    with ThreadPoolExecutor(4) as pool:
        said = pool.map(lambda number: int(box.run(f"echo {number}").stdout), range(12))
        assert list(said) == list(range(12))


@pytest.mark.parametrize("place", ["/workspace/dir", "/tmp/dir"])
def test_files(box, place):
    content = random.Random(2).randbytes(300_000)
    box.files.write(f"{place}/a", content)
    box.run(f"cd {place}; cp a b; ln -s b link")
    assert box.files.read(f"{place}/link") == content
    box.files.rename(f"{place}/a", f"{place}/c")
    assert [file.name for file in box.files.list(place)] == ["b", "c", "link"]
    assert box.files.stat(f"{place}/c").size == len(content)
    box.files.remove(place)
    with pytest.raises(FileNotFoundError):
        box.files.read(f"{place}/b")


def test_uploads_and_the_system_are_read_only(box):
    box.upload(b"original", "data")
    result = box.run("cat uploads/data; echo x >uploads/data; rm uploads/data; touch /usr/x")
    assert result.stdout == "original" and box.files.read("uploads/data") == b"original"
    assert {target for _, _, target in blocked(result)} == {"/workspace/uploads/data", "/usr/x"}


def test_a_job_takes_input_and_signals(box):
    job = box.start("echo ready; cat")
    output_until(job, "ready")
    job.write(b"\xff", close=True)
    assert job.wait(PATIENCE).stdout_bytes == b"ready\n\xff"
    other = box.start("sleep 300")
    other.kill()
    assert other.wait(PATIENCE).exit_code == 137


def test_a_terminal(box):
    job = box.start("tty; read line; echo $(stty size); exec sleep 300", terminal=True)
    output_until(job, "/dev/pts/")
    job.resize(31, 97)
    # A resize and input travel apart, and a command is asked for only after the first.
    box.run("true")
    job.write("\n")
    output_until(job, "31 97")
    job.write("\x03")
    assert job.wait(PATIENCE).exit_code == 130


def test_a_named_shell_remembers(box):
    box.run("cd /tmp; export A=1; f() { echo $A; }", shell="main")
    assert box.run("pwd; f", shell="main").stdout == "/tmp\n1\n"


def test_the_interpreter_keeps_state(box):
    assert box.python("x = 20\nprint('a')\nx + 1").text == "a\n21"
    slow = box.python("while True: pass", timeout=1)
    assert (slow.timed_out, slow.state_lost, box.python("x").value) == (True, False, "20")


def test_ordinary_work_on_the_workspace(box):
    cell = box.python("""
import fcntl, mmap, os, socket, sqlite3, tempfile
with sqlite3.connect("db") as db:
    db.executescript("pragma journal_mode=wal; create table t(a); insert into t values (7)")
    assert db.execute("select a from t").fetchall() == [(7,)]
with open("mapped", "w+b") as file:
    file.truncate(4)
    fcntl.flock(file, fcntl.LOCK_EX)
    with mmap.mmap(file.fileno(), 4) as view:
        view[:] = b"data"
with tempfile.TemporaryFile() as file:
    file.truncate(3)
    assert mmap.mmap(file.fileno(), 0)[:] == bytes(3)
with tempfile.TemporaryDirectory() as place, socket.socket(socket.AF_UNIX) as listener:
    listener.bind(f"{place}/socket")
    os.mkfifo(f"{place}/fifo")
""")
    assert not cell.error
    assert box.files.read("mapped") == b"data"
    script = "printf '#!/bin/sh\\necho ran' >s; chmod +x s; ./s; ln s hard; stat -c %h s"
    for place in "/workspace", "$TMPDIR":
        assert box.run(f"cd {place}; {script}").stdout == "ran\n2\n"


def test_a_write_reaches_the_host_and_a_mapping_while_its_file_is_open(box):
    cell = box.python("""
import mmap, os
file = open("open", "w+b", buffering=0)
file.write(b"old")
view = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
before = view[:]
os.pwrite(file.fileno(), b"new", 0)
before, view[:]
""")
    assert cell.value == "(b'old', b'new')" and box.files.read("open") == b"new"


def test_a_port_can_be_forwarded(box):
    job = box.start("exec busybox nc -ll -p 8123 -e busybox echo hello")

    def answer():
        with socket.create_connection(("127.0.0.1", forward.port), PATIENCE) as connection:
            return connection.recv(10)

    with box.forward(8123) as forward:
        assert eventually(answer) == b"hello\n"
    job.kill()


def test_limits(box):
    assert box.run("sleep 60", timeout=1).outcome == "timeout"
    assert box.run("dd if=/dev/zero of=/dev/null bs=400M count=1").outcome == "out_of_memory"
    for line, limit in [
        ("exec sh -c 'for n in $(seq 60); do sleep 60 & done'", "pids"),
        ("dd if=/dev/zero of=big bs=1M seek=19 count=2", "file_size"),
        ("head -c 17M /dev/zero >/tmp/big", "tmp"),
    ]:
        assert ("limit", limit) in [entry[:2] for entry in blocked(box.run(line))]
    assert box.run("rm big /tmp/big; nproc").stdout == f"{min(2, len(os.sched_getaffinity(0)))}\n"


def test_what_is_blocked_is_reported_and_logged(box):
    assert blocked(box.run("getent ahosts files.invalid")) == [
        ("network", "resolve", "files.invalid")
    ]
    assert box.run("unshare -U true").outcome == "syscall_denied"
    assert [record["outcome"] for record in box.audit(blocked=True)][-1] == "syscall_denied"
    assert box.audit_report().ok


def test_pausing_and_usage(box):
    job = box.start("echo ready; while :; do echo >>pulse; sleep 0.05; done")
    output_until(job, "ready")
    stats = box.stats()
    assert stats.processes >= 1 and stats.memory_bytes > 0
    box.pause()
    assert box.stats().state == "paused"
    before = int(box.run("wc -c <pulse").stdout)
    assert box.stats().state == "running"
    eventually(lambda: box.files.stat("pulse").size > before)
    job.kill()


def test_a_snapshot_is_restored(box):
    box.run("echo 1 >file")
    box.snapshot("one")
    box.run("echo 2 >file")
    box.restore("one")
    assert box.run("cat file").stdout == "1\n"
