"""Files, snapshots and archives, against whatever a command has left behind."""

import io
import os
import random
import subprocess
import tarfile
import time

import pytest
from harness import SLOWDOWN, eventually, python

everywhere = pytest.mark.everywhere

FINGERPRINT = r"find . ~ /var/tmp -mindepth 1 -printf '%p %y %m %l\n' -type f -readable -exec cksum {} \; | sort"

HOSTILE = """
ln -s {canary} link; ln -s {outside} linked-dir; mkfifo fifo; truncate -s 900M sparse
mkdir -p locked/inner; echo secret >locked/inner/file; chmod 000 locked/inner/file locked/inner locked
echo twin >one; ln one two; echo odd >$'new\\nline \\xff'; touch ~/home-file /var/tmp/tmp-file
"""


@pytest.fixture
def outside(workspace):
    (workspace / "canary").write_text("untouched")
    workspace.chmod(0o777)
    yield workspace
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"canary": "untouched"}


@pytest.mark.parametrize(
    "name", [b"plain", b"with space", b"-dash", b"new\nline", b"\xff\xfe", b"x" * 255]
)
def test_any_legal_name_round_trips(cli, name):
    cli.ok("session", "create", "s")
    content = random.Random(1).randbytes(600_000)
    cli.ok("files", "put", "s", "-", b"made/" + name, input=content)
    assert cli("files", "get", "s", b"/workspace/made/" + name, "-").stdout == content
    assert [file["size"] for file in cli.json("files", "ls", "s", "made")["files"]] == [
        len(content)
    ]
    cli.ok("files", "rm", "s", "made")
    assert cli.error("files", "ls", "s", "made")["code"] == "not_found"


@everywhere
def test_files_have_the_sandboxs_view_and_permissions(cli, tmp_path):
    cli.ok("run", "-s", "s", "--background", "sleep 60")
    cli.ok("run", "-s", "s", "echo t >/tmp/t; echo x >closed; chmod 000 closed")
    (tmp_path / "late.txt").write_text("at once")
    cli.ok("upload", "s", tmp_path / "late.txt")
    assert cli.ok("run", "-s", "s", "cat uploads/late.txt") == "at once"
    assert cli.ok("files", "get", "s", "/tmp/t", "-") == "t\n"
    for arguments in (
        *(["put", "s", "-", path] for path in ("uploads/late.txt", "/usr/bin/new", "closed")),
        *(["get", "s", path, "-"] for path in ("closed", "/proc/1/environ")),
        ["rm", "s", "uploads/late.txt"],
    ):
        assert cli.error("files", *arguments)["code"] == "permission_denied", arguments


def test_a_failed_write_loses_nothing(cli, tmp_path):
    cli.ok("run", "-s", "s", "-p", cli.policy('limits.file_size = "1k"'), "echo old >file")
    assert cli.error("files", "put", "s", "-", "file", input=b"x" * 2000)["code"] == "too_large"
    assert cli.ok("run", "-s", "s", "ls -A; cat file") == "file\nuploads\nold\n"
    (tmp_path / "mine").write_text("mine")
    cli.error("files", "get", "s", "absent", tmp_path / "mine")
    assert (tmp_path / "mine").read_text() == "mine"


@everywhere
def test_a_hostile_tree_is_copied_exactly_and_leads_nowhere(cli, outside, tmp_path):
    cli.ok("run", "-s", "s", HOSTILE.format(canary=outside / "canary", outside=outside))
    assert cli.error("files", "get", "s", "link", "-")["code"] == "not_found"
    assert "regular" in cli.error("files", "get", "s", "fifo", "-")["message"]
    cli("files", "put", "s", "-", "linked-dir/canary", input=b"changed")
    cli.ok("session", "snapshot", "s", "before")
    cli.ok("session", "fork", "s", "forked")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    cli.ok("session", "import", "imported", tmp_path / "s.tar")
    assert (tmp_path / "s.tar").stat().st_size < 1 << 20

    look = (
        "stat -c '%a %h %s %b' locked one sparse; rm sparse; chmod -R u+rX locked; " + FINGERPRINT
    )
    expected = cli.ok("run", "-s", "s", look)
    cli.ok("run", "-s", "s", "chmod 000 locked/inner")
    cli.ok("files", "rm", "s", "locked")
    cli.ok("session", "restore", "s", "before")
    for name in "s", "forked", "imported":
        assert cli.ok("run", "-s", name, look) == expected


def test_a_tree_10000_deep(cli, tmp_path):
    dig = "import os\nfor _ in range(10000): os.mkdir('d'); os.chdir('d')\nopen('end', 'w')"
    cli.ok("run", "-s", "s", "--changes", *python(dig))
    few_files = {"wrapper": ["prlimit", "--nofile=128"]}
    cli.ok("session", "snapshot", "s", "deep", **few_files)
    cli.ok("session", "export", "s", tmp_path / "s.tar", **few_files)
    cli.ok("session", "import", "copy", tmp_path / "s.tar", **few_files)
    cli.ok("files", "rm", "s", "d", **few_files)
    cli.ok("session", "restore", "s", "deep", **few_files)
    for name in "s", "copy":
        assert cli.ok("run", "-s", name, "find -name end -printf %d") == "10001"


def test_no_race_leads_outside(cli, outside, tmp_path):
    swap = f"""import ctypes, os
os.mkdir('a'); open('a/canary', 'w').write('inside'); os.symlink('{outside}', 'b')
while True: ctypes.CDLL(None).renameat2(-100, b'a', -100, b'b', 2)"""
    cli.ok("run", "-s", "s", "--background", *python(swap))
    eventually(lambda: cli("files", "ls", "s").stdout.count(b"\n") == 3)
    seen = set()
    for number in range(150):
        seen.add(cli("files", "get", "s", "a/canary", "-").stdout)
        cli("files", "put", "s", "-", "a/written", input=b"x")
        seen.add(b"untouched" in cli("session", "export", "s", "-").stdout)
        if number % 30 == 0:
            cli.ok("session", "snapshot", "s", "racing")
    assert seen == {b"", b"inside", False}
    cli("files", "rm", "s", "a/canary")


def member(name, kind=tarfile.REGTYPE, link=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, link
    return info


def test_a_damaged_or_hostile_archive_changes_nothing(cli, outside):
    cli.ok("run", "-s", "s", "seq 20000 >numbers")
    whole = cli("session", "export", "s", "-").stdout
    archives = [
        b"",
        b"not a tar" * 200,
        whole[:1024],
        whole[:40000],
        whole.replace(b"19999", b"19998"),
    ]
    folder = member("workspace", tarfile.DIRTYPE)
    for members in (
        [member(f"{outside}/new")],
        [folder, member("workspace/../../../new")],
        [folder, member("workspace/l", tarfile.SYMTYPE, str(outside)), member("workspace/l/new")],
        [folder, member("workspace/h", tarfile.LNKTYPE, f"{outside}/canary")],
        [folder, member("workspace/device", tarfile.CHRTYPE)],
        [member("workspace", tarfile.SYMTYPE, str(outside))],
        [member("policy.toml")],
    ):
        made = io.BytesIO()
        with tarfile.open(fileobj=made, mode="w") as archive:
            for info in members:
                archive.addfile(info)
        archives.append(whole[:2048] + made.getvalue())
    for archive in archives:
        assert (
            cli.error("session", "import", "new", "-", input=archive)["code"] == "invalid_archive"
        )
    assert len(cli.json("session", "list")["sessions"]) == 1


def test_restore_leaves_the_policy_and_the_log_and_import_takes_no_policy(cli, tmp_path):
    cli.ok("run", "-s", "s", "--memory", "1G", "true")
    cli.ok("session", "snapshot", "s", "early")
    cli.ok("session", "tighten", "s", "-p", cli.policy('limits.memory = "512M"'))
    cli.ok("session", "restore", "s", "early")
    assert cli.error("session", "restore", "s", "absent")["code"] == "not_found"
    cli.ok("session", "fork", "s", "forked")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    cli.ok("session", "import", "imported", tmp_path / "s.tar")
    memory = [
        cli.json("session", "show", n)["policy"]["limits"]["memory"]
        for n in ("s", "forked", "imported")
    ]
    assert memory == ["512MiB", "512MiB", "4GiB"]
    assert "policy tightened" in cli.ok("audit", "s")


@everywhere
@pytest.mark.parametrize("options", [[], pytest.param(["--disk", "64M"], marks=pytest.mark.root)])
def test_a_session_opens_whole_after_kill_9_at_any_point(cli, tmp_path, options):
    fill = "for i in $(seq 60); do echo {0} >file$i; done"
    cli.ok("run", "-s", "s", *options, fill.format("old"))
    cli.ok("session", "snapshot", "s", "old")
    cli.ok("run", "-s", "s", fill.format("new"))
    cli.ok("session", "snapshot", "s", "new")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    operations = [
        ["session", "restore", "s", "old"], ["session", "restore", "s", "new"],
        ["session", "snapshot", "s", "extra"], ["session", "fork", "s", "copy"],
        ["session", "import", "copy", tmp_path / "s.tar", *options], ["session", "delete", "copy"],
        ["run", "-s", "s", "cat file*"], ["upload", "s", tmp_path / "s.tar"],
    ]  # fmt: skip
    chance = random.Random(3)
    for _ in range(48 // SLOWDOWN**2):
        with cli.spawn(*chance.choice(operations), stderr=subprocess.DEVNULL) as process:
            time.sleep(chance.expovariate(40) * SLOWDOWN**2)
            process.kill()
        for session in cli.json("session", "list")["sessions"]:
            words = cli.ok("run", "-s", session["id"], "cat file*").split()
            assert words in (["old"] * 60, ["new"] * 60)
    assert cli.json("audit", "s", "--check")["ok"]
    assert os.fspath(cli.home) not in subprocess.check_output(["findmnt", "-rn"], text=True)


@everywhere
def test_the_file_api_cannot_take_a_mount_away(cli, workspace):
    (workspace / "given").write_text("real")
    cli.ok("session", "create", "s")
    cli.ok("upload", "s", workspace / "given")
    cli.ok("session", "start", "s")
    cli.ok("run", "-s", "s", "ln -s . here; mkdir plain")
    cli.ok("files", "rm", "s", "here/plain")
    for path in "uploads", "here/uploads", "/workspace":
        assert "mount point" in cli.error("files", "rm", "s", path)["message"]
    forge = "mkdir -p uploads; echo forged >uploads/given; cat uploads/given"
    assert cli.run("-s", "s", forge)["stdout"] == "real"


def test_only_the_host_can_remove_an_upload(cli, workspace):
    (workspace / "given").write_text("real")
    cli.ok("run", "-s", "s", "-u", workspace / "given", "! rm uploads/given")
    assert "Read-only" in cli.error("files", "rm", "s", "uploads/given")["message"]
    cli.ok("upload", "s", "--remove", "given")
    assert cli.ok("run", "-s", "s", "ls uploads") == ""
    assert cli.error("upload", "s", "--remove", "given")["code"] == "not_found"
    assert cli.error("upload", "s", "--remove", "../home")["code"] == "invalid_argument"


def test_a_file_is_not_put_where_it_would_be_lost(cli):
    cli.ok("session", "create", "s")
    assert "session start" in cli.error("files", "put", "s", "-", "/tmp/f")["hint"]
    cli.ok("session", "start", "s")
    cli.ok("files", "put", "s", "-", "/tmp/f", input=b"kept")
    assert cli.ok("files", "get", "s", "/tmp/f", "-") == "kept"


def test_a_large_file_is_copied_exactly_and_within_the_limit(cli, workspace):
    (workspace / "in").write_bytes(content := random.Random(1).randbytes(9_000_001))
    cli.ok("session", "create", "s")
    cli.ok("files", "put", "s", workspace / "in", "f")
    cli.ok("files", "get", "s", "f", workspace / "out")
    assert (workspace / "out").read_bytes() == content == cli("files", "get", "s", "f", "-").stdout
    cli.ok("session", "tighten", "s", "-p", cli.policy('limits.file_size = "8M"'))
    assert "file_size" in cli.error("files", "put", "s", workspace / "in", "g")["message"]
