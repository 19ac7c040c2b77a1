"""What a session makes the host's own processes hold and compute is capped."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import eventually, running

import hutch


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("kept", [False, True], ids=["throwaway", "kept"])
def test_an_idle_session_holds_few_descriptors(cli, kept):
    hutch.Session().close()
    before = len(os.listdir("/proc/self/fd"))
    with hutch.Session("s" if kept else None) as box:
        assert len(os.listdir("/proc/self/fd")) - before <= 8
        box.upload(b"text", "file")
        assert box.run("cat uploads/file", changes=True).stdout == "text"
        assert len(os.listdir("/proc/self/fd")) - before <= 8


def test_jobs_share_one_budget_for_input(cli):
    with hutch.Session("s", hutch.Policy(memory="64M")) as box:
        first, second = box.start("sleep 100"), box.start("sleep 100")
        first.write("x" * (10 << 20))
        with pytest.raises(hutch.HutchError, match="16MiB of input"):
            second.write("x" * (10 << 20))
        first.kill()
        first.wait()
        second.write("x" * (10 << 20))


def test_jobs_share_one_budget_for_output(cli):
    policy = cli.policy('limits = { memory = "64M", output = "4M" }')
    cli.ok("session", "create", "s", "-p", policy)
    jobs = [cli.ok("run", "-s", "s", "--background", "seq 500000").strip() for _ in range(10)]
    kept = [cli.ok("session", "logs", "s", job, "--follow") for job in jobs]
    assert all(text.endswith("\n500000\n") for text in kept)
    assert 4 << 20 < sum(len(cli.ok("session", "logs", "s", job)) for job in jobs) <= 16 << 20


FLOOD = """import socket, time
end = time.monotonic() + 4
while time.monotonic() < end:
    sockets = [socket.create_connection(("127.0.0.1", 3128)) for _ in range(40)]
    for s in sockets: s.sendall(b"GET http://refused.test/ HTTP/1.1\\r\\nHost: refused.test\\r\\n\\r\\n")
    for s in sockets: s.recv(99); s.close()"""


def test_init_and_the_proxy_keep_to_their_share_of_the_cpu_limit(cli):
    rules = "".join(f'[[network.allow]]\nhost = "h{n}.test"\n' for n in range(300))
    cli.ok("session", "create", "s", "--cpus", "0.1", "-p", cli.policy(rules))
    cli.ok("session", "start", "s")
    (keeper,) = running(f"hutch-keeper {cli.home} ")
    helpers = Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split()
    before = [cpu_seconds(pid) for pid in helpers]
    result = cli.run("-s", "s", "--", "python3", "-c", FLOOD)
    # Each may use half of the limit, and may have saved up a second of that.
    allowed = 0.05 * (result["duration_ms"] / 1000 + 1) + 0.15
    used = [cpu_seconds(pid) - start for pid, start in zip(helpers, before, strict=True)]
    assert result["blocked"] and len(used) == 2 and max(used) <= allowed


POOLS = """import subprocess, sys
open("/proc/sys/user/max_inotify_instances", "w").write("20")
take = "import ctypes, sys; print(sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range(30)), flush=True); sys.stdin.read()"
for prefix in [sys.argv[1], "run", "--"], [sys.argv[1], "run", "--"], [], []:
    holder = subprocess.Popen([*prefix, "/usr/bin/python3", "-c", take], stdin=-1, stdout=-1)
    print(int(holder.stdout.readline()))
    globals().setdefault("holders", []).append(holder)
for holder in holders: holder.communicate()"""


@pytest.mark.root
def test_under_root_each_sandbox_has_its_own_inotify_instances(cli):
    """It runs in a user namespace with a small limit of its own. The last taker is the control."""
    script = 'echo; read -r _; exec unshare --mount "$@"'
    command = [
        "unshare",
        "--user",
        "sh",
        "-c",
        script,
        "sh",
        sys.executable,
        "-c",
        POOLS,
        cli.program,
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        child.stdout.readline()
        for name in "uid_map", "gid_map":
            Path(f"/proc/{child.pid}/{name}").write_text("0 0 4294967295")
        assert child.communicate("\n")[0].split() == ["20", "20", "20", "0"]
    eventually(lambda: cli.ok("session", "gc") == "")


def test_a_listing_of_too_many_names_is_refused(cli):
    fill = "for n in range(66_000): open(f'/tmp/{n:0255}', 'w')"
    with hutch.Session(policy=hutch.Policy(tmp="1G")) as box:
        assert box.run(["python3", "-c", fill]).exit_code == 0
        with pytest.raises(hutch.HutchError, match="16MiB of names"):
            box.files.list("/tmp")


def test_input_that_a_job_has_read_is_freed(cli):
    with hutch.Session("s", hutch.Policy(memory="64M")) as box:
        for _ in range(8):
            job = box.start(f"head -c {(15 << 20) - 200_000} >/dev/null; echo; sleep 100")
            job.write(bytes(15 << 20))
            assert job.read(wait=60).stdout == "\n"
        (keeper,) = running(f"hutch-keeper {cli.home} ")
        resident = int(Path(f"/proc/{keeper}/statm").read_text().split()[1]) * 4096
        assert resident < 80 << 20


def test_too_many_changes_give_no_list(cli):
    deep = "import os\nfor _ in range(100): os.mkdir('d' * 250); os.chdir('d' * 250)\n"
    with hutch.Session() as box:
        result = box.run(
            ["python3", "-c", deep + "for n in range(800): open(str(n), 'w')"], changes=True
        )
        assert (result.exit_code, result.changes) == (0, None)


def test_the_audit_report_has_a_bounded_size(cli):
    with hutch.Session("s") as box:
        for _ in range(400):
            box.run(["true", "'" * 16_000])
        assert len(box.audit_report().html) < 12 << 20
