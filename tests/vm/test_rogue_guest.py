"""What holds when code controls the guest's kernel. tests/rogue_agent stands in for that code."""

import os
import re
import secrets
import shutil
from pathlib import Path

import pytest
from harness import BIN, blocked, eventually
from machines import ALL_IN_VM, in_vm, monitors
from networks import CREDENTIAL

import hutch

# Each takes a boot. The first is caught by the client, and the second by the relay.
LIES = ["unknown-state", "huge-piece"]
if ALL_IN_VM:
    LIES += [
        "garbage",
        "endless-reports",
        "output-that-never-comes",
        "false-credit",
        "unasked-leftovers",
    ]


@pytest.fixture
def rogue(cli, net):
    """Starts the session "rogue", whose commands run as the guest's root with no sandbox."""
    (agent := net.proxy.directory / "hutch-agent").unlink()
    shutil.copy(BIN.parent / "tests/rogue-agent", agent)

    def start(toml=""):
        cli.ok("session", "create", "rogue", "-p", cli.policy(in_vm(toml)))
        cli.ok("session", "start", "rogue")
        return lambda *arguments: cli.run("-s", "rogue", *arguments)

    return start


def memory_has(pid, text):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if found := re.match(r"(\w+)-(\w+) rw", line):
                start, end = (int(address, 16) for address in found.groups())
                for at in range(start, end, 1 << 24):
                    if text in os.pread(memory.fileno(), min(end - at, (1 << 24) + 99), at):
                        return True
    return False


def test_the_guests_root_reaches_no_file_network_or_credential(cli, net, rogue, tmp_path):
    secret = secrets.token_hex()
    (shown := tmp_path / "shown").mkdir()
    for place in tmp_path, shown:
        (place / "canary").write_text(secret)
    cli.ok("session", "create", "other")
    cli.ok("files", "put", "other", "-", "canary", input=secret.encode())
    (others,) = cli.home.glob("sessions/other/**/canary")
    mount = f'filesystem.mounts = [{{ source = "{shown}", target = "/shown" }}]\n'
    run = rogue(mount + 'limits.memory = "64M"\n' + net.rule(extra=CREDENTIAL))
    (tmp_path / "upload").write_text("original")
    cli.ok("upload", "rogue", tmp_path / "upload")

    # It has every right in the guest, and its probes work on what it has been given.
    assert run("id -u; busybox mount -t tmpfs none /var/tmp && echo yes")["stdout"] == "0\nyes\n"
    assert run("cp /shown/canary /tmp/seen; cat /tmp/seen")["stdout"] == secret
    own = "cd /tmp/guest/cached/workspace && echo x >own && mv own own2 && rm own2"
    assert run(own)["exit_code"] == 0

    log = cli.home / "sessions/rogue/audit.jsonl"
    earlier = log.read_bytes()
    roots = "/ /tmp/guest/ /tmp/guest/cached/ /tmp/guest/live/../ /workspace/../../"
    reads = f"for root in {roots}; do cat $root{tmp_path}/canary $root{others} $root{log}; done"
    said = run(reads)["stdout"]
    assert secret not in said and said.count("No such file") == 15

    said = run("""
        for root in / /tmp/guest/cached/; do
          echo x >$root/workspace/uploads/upload; rm -f $root/workspace/uploads/upload
          mv $root/workspace/uploads $root/workspace/moved; echo x >$root/shown/canary
        done; cat uploads/upload""")["stdout"]
    assert said.endswith("original") and (shown / "canary").read_text() == secret
    assert cli.ok("files", "get", "rogue", "uploads/upload", "-") == "original"

    run("echo >set-id; chmod 6755 set-id; mknod device c 1 3")
    (made,) = cli.home.glob("sessions/rogue/**/set-id")
    assert made.stat().st_mode & 0o6000 == 0 and not made.with_name("device").exists()

    assert run("ls /sys/class/net")["stdout"] == "lo\n"
    other = net.http.replace("api", "other")
    status = "curl -so /dev/null -w '%{http_code} '"
    result = run(f"{status} {net.http}/v1; {status} {other}/v1; {status} --noproxy '*' {net.http}")
    assert result["stdout"] == "200 403 000 "
    assert [headers["Authorization"] for *_, headers in net.plain.seen] == [
        "Bearer the-real-secret"
    ]

    assert run("forged-record")["exit_code"] == 0
    assert log.read_bytes().startswith(earlier) and b"\x1b" not in log.read_bytes()
    assert b'\n{"event":"forged"}' not in log.read_bytes()
    cli.ok("audit", "rogue", "--check")

    (monitor,) = monitors()
    state = Path(f"/proc/{monitor}/status").read_text()
    assert "Seccomp:\t2" in state and "NoNewPrivs:\t1" in state
    assert "CapEff:\t0000000000000000" in state
    for kind in "user", "mnt", "net", "pid", "ipc":
        assert os.readlink(f"/proc/{monitor}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    assert Path(f"/proc/{monitor}/root/session/shown/canary").exists()
    for hidden in tmp_path / "canary", others, log:
        assert not Path(f"/proc/{monitor}/root{hidden}").exists()
    assert memory_has(monitor, secret.encode()) and not memory_has(monitor, b"the-real-secret")


def test_the_guests_root_is_held_to_the_limits(cli, rogue):
    disk = 'limits.disk = "24M"\n' if os.geteuid() == 0 else ""
    run = rogue(f'limits.memory = "64M"\nlimits.file_size = "16M"\n{disk}')
    run("head -c 10M /dev/zero >fits; head -c 20M /dev/zero >large")
    assert run("stat -c %s fits")["stdout"] == f"{10 << 20}\n"
    assert 0 < int(run("stat -c %s large")["stdout"]) <= 16 << 20
    if disk:
        assert "No space" in run("rm large; cp fits 1; cp fits 2")["stdout"].replace(
            "Disk quota", "No space"
        )

    fill = "dd if=/dev/zero of=/dev/null count=1 bs="
    assert [run(fill + size)["exit_code"] == 0 for size in ("20M", "400M")] == [True, False]
    (monitor,) = monitors()
    assert hutch.Session("rogue").stats().memory_bytes < 400 << 20

    # It ignores the timeout, so the host ends the whole machine.
    assert run("--timeout", "1", "sleep 300")["outcome"] == "timeout"
    eventually(lambda: monitor not in monitors())


def test_writes_between_commands_are_held_to_a_watched_disk_limit(cli, rogue):
    run = rogue('limits.disk = "2M"\nlimits.disk_enforcement = "watchdog"')
    writer = "until [ -e go ]; do sleep 0.1; done; for n in $(seq 400); do head -c 256K /dev/zero >$n; sleep 0.1; done"
    assert run(f"({writer}) >/dev/null 2>&1 &")["exit_code"] == 0
    cli.ok("files", "put", "rogue", "-", "go")
    eventually(lambda: not monitors())
    assert 8 < len(cli.json("files", "ls", "rogue")["files"]) < 400


def test_a_listing_cannot_lead_out_of_its_folder(cli, rogue, tmp_path):
    rogue()
    (tmp_path / "into").mkdir()
    error = cli.error("files", "get", "rogue", "/tmp", tmp_path / "into/tmp")
    assert "false answer" in error["message"] and not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("lie", LIES)
def test_a_guest_that_lies_is_stopped(cli, rogue, lie):
    result = rogue()(lie)
    assert (result["outcome"], blocked(result)) == ("cancelled", [("limit", "vm", "")])
    assert "was stopped, because" in result["blocked"][0]["hint"]
    eventually(lambda: not monitors())
