"""Folders go in and out whole through each client, and a hostile one harms neither side."""

import io
import os
import tarfile
from pathlib import Path

import pytest
from harness import write_files

import hutch


class CommandLine:
    """The command line, with the Python client's names."""

    def __init__(self, cli, session):
        self.cli = cli
        self.run, self.files = session.run, self

    def upload(self, source):
        self.cli.ok("upload", "s", source)

    def put(self, source, path):
        self.cli.ok("files", "put", "s", f"{source}/" if source.is_dir() else source, path)

    def download(self, path, destination):
        answer = self.cli.json("files", "get", "s", f"{path}/", destination)
        if "error" in answer:
            raise hutch.errors.make(answer["error"]["code"], answer["error"]["message"])
        return answer["skipped"]


@pytest.fixture
def any_box(open_session, request):
    box = open_session("s", hutch.Policy(file_size="16M"))
    is_command_line = request.node.callspec.params["open_session"] == "command line"
    return CommandLine(request.getfixturevalue("cli"), box) if is_command_line else box


every_client = pytest.mark.parametrize(
    "open_session", ["embedded", "http", "ray", "command line"], indirect=True
)


def contents(root):
    found = {}
    for path in root.rglob("*"):
        if path.is_symlink():
            found[path.relative_to(root)] = path.readlink()
        elif path.is_file():
            status = path.stat()
            found[path.relative_to(root)] = (
                path.read_bytes(),
                status.st_mode & 0o100,
                int(status.st_mtime),
            )
        else:
            found[path.relative_to(root)] = None
    return found


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "reports"
    long = "/".join(["a long name " * 10] * 4)
    names = {
        "q1/sales.csv": "a,b\n",
        "é 漢\n.txt": "x",
        os.fsdecode(b"\xff"): "",
        f"{long}/deep": "deep",
    }
    write_files(root, names | {"run.sh": "echo ran", "q1/latest": Path("../q1/sales.csv")})
    (root / "empty").mkdir()
    (root / "large").write_bytes(bytes(range(256)) * 9000)
    (root / "again").hardlink_to(root / "large")
    (root / "run.sh").chmod(0o755)
    os.utime(root / "run.sh", (1e9, 1e9))
    return root


@every_client
def test_a_folder_goes_in_and_comes_out_the_same(any_box, folder, tmp_path):
    any_box.upload(folder)
    any_box.files.put(folder, "~/project")
    assert any_box.run("~/project/run.sh; uploads/reports/run.sh").stdout == "ran\nran\n"
    assert any_box.run("touch uploads/reports/q1/new").exit_code == 1
    assert any_box.run("echo >>~/project/large && mkdir ~/project/q1/new").exit_code == 0
    assert any_box.files.download("uploads/reports", tmp_path / "copy") == []
    assert contents(tmp_path / "copy") == contents(folder)


@every_client
def test_an_upload_is_replaced_and_the_others_are_added_to(any_box, tmp_path):
    write_files(source := tmp_path / "data", {"old": "1", "both": "1", "link": Path("old")})
    for _ in range(2):
        any_box.upload(source)
        any_box.files.put(source, "data")
        any_box.files.download("data", tmp_path / "copy")
        (source / "old").unlink(missing_ok=True)
        (source / "both").write_text("2")
    assert any_box.run("ls uploads/data; cat data/old data/both").stdout == "both\nlink\n12"
    assert [(tmp_path / "copy" / name).read_text() for name in ("old", "both")] == ["1", "2"]


@every_client
def test_a_symlink_of_the_hosts_is_not_followed_on_the_way_in(any_box, tmp_path):
    write_files(tmp_path, {"secret/key": "canary", "data/link": tmp_path / "secret"})
    os.mkfifo(tmp_path / "data/fifo")
    any_box.upload(tmp_path / "data")
    any_box.files.put(tmp_path / "data", "data")
    result = any_box.run("ls data uploads/data; cat data/link/key uploads/data/link/key")
    assert result.stdout.split() == ["data:", "link", "uploads/data:", "link"]


@every_client
def test_a_hostile_tree_stays_in_its_destination(any_box, tmp_path):
    write_files(tmp_path, {"outside/canary": "whole"})
    made = any_box.run(
        f"mkdir -p out/d && cd out && ln -s {tmp_path}/outside absolute && ln -s ../outside up && "
        "ln -s .. d/top && ln -s top/../outside d/chain && mkfifo fifo && echo >open && chmod 777 open"
    )
    assert made.exit_code == 0
    assert sorted(any_box.files.download("out", tmp_path / "copy")) == ["absolute", "d/chain", "up"]
    assert sorted(map(str, contents(tmp_path / "copy"))) == ["d", "d/top", "open"]
    assert (tmp_path / "copy/open").stat().st_mode & 0o7777 == 0o755

    (tmp_path / "copy/planted").symlink_to(tmp_path / "outside")
    any_box.run("mkdir out/planted && echo changed >out/planted/canary")
    with pytest.raises((OSError, hutch.HutchError)):
        any_box.files.download("out", tmp_path / "copy")
    assert (tmp_path / "outside/canary").read_text() == "whole"


@pytest.mark.parametrize(
    "line",
    [
        "for n in 1 2 3; do truncate -s 15M $n; done",
        "head -c 9M /dev/zero >1; for n in 2 3 4; do ln 1 $n; done",
        "for n in $(seq 20); do mkdir $(printf %0200d $n); cd 0*; done",
        "echo >closed; chmod 0 closed",
    ],
    ids=["holes", "hard links", "long paths", "unreadable"],
)
@every_client
def test_a_folder_that_cannot_be_copied_leaves_nothing(any_box, tmp_path, line):
    assert any_box.run(f"mkdir out && cd out && {line}").exit_code == 0
    (parent := tmp_path / "parent").mkdir()
    with pytest.raises(hutch.HutchError) as caught:
        any_box.files.download("out", parent / "copy")
    assert caught.value.code in ("too_large", "permission_denied") and not list(parent.iterdir())


def test_single_files_and_listings(box, folder, tmp_path):
    box.files.put(folder / "run.sh", "bin/")
    box.files.write("~/note", "home")
    assert box.run("bin/run.sh; cat ~/note; ls", cwd=".").stdout == "ran\nhomebin\nuploads\n"
    box.files.download("bin/run.sh", f"{tmp_path}/new/")
    assert (tmp_path / "new/run.sh").read_text() == "echo ran"
    box.run("ln -s /usr bin/link")
    names = [file.name for file in box.files.list(recursive=True)]
    assert names == ["bin", "bin/link", "bin/run.sh", "uploads"]
    with pytest.raises(PermissionError):
        box.files.download("/proc", tmp_path / "proc")


def tar_of(*members):
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w") as tar:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, link
            tar.addfile(member)
    return output.getvalue()


FILE = ("file", tarfile.REGTYPE, "")


@pytest.mark.parametrize(
    "tar",
    [
        tar_of(("../escaped", tarfile.REGTYPE, "")),
        tar_of(("/escaped", tarfile.REGTYPE, "")),
        tar_of(("up", tarfile.SYMTYPE, "../.."), ("up/escaped", tarfile.REGTYPE, "")),
        tar_of(("escaped", tarfile.LNKTYPE, "../../policy.toml")),
        tar_of(FILE)[:512],
        tar_of(FILE)[:300],
        b"not a tar" * 100,
    ],
    ids=["dots", "absolute", "through a link", "hard link", "no end", "cut", "junk"],
)
def test_a_bad_tar_leaves_the_old_upload(cli, tar):
    with hutch.Session("s") as box:
        box._backend.upload_folder(
            b"data", io.BytesIO(tar_of(FILE, ("copy", tarfile.LNKTYPE, "file"))).read
        )
        with pytest.raises(hutch.HutchError):
            box._backend.upload_folder(b"data", io.BytesIO(tar).read)
        assert [file.name for file in box.files.list("uploads/data")] == ["copy", "file"]
        assert not list(cli.scratch.rglob("escaped")) and not list(cli.home.rglob("upload-*"))


@pytest.mark.parametrize("enforcement", [pytest.param("hard", marks=pytest.mark.root), "watchdog"])
def test_a_folder_counts_towards_the_disk_limit(cli, tmp_path, enforcement):
    write_files(tmp_path / "data", {str(n): "x" * 200_000 for n in range(200)})
    with hutch.Session("s", hutch.Policy(disk="16M", disk_enforcement=enforcement)) as box:
        for send in box.upload, lambda source: box.files.put(source, "data"):
            with pytest.raises(hutch.HutchError) as caught:
                send(tmp_path / "data")
            assert caught.value.code == "no_space"
        assert box.describe()["disk"]["used_bytes"] < 17 << 20


@every_client
def test_copying_again_keeps_private_files_private(any_box, tmp_path):
    write_files(tmp_path, {"in/key": "new", "out/key": "old", "out/link": "a file"})
    (tmp_path / "out/key").chmod(0o600)
    (tmp_path / "in/key").chmod(0o755)
    any_box.run("mkdir p && echo old >p/key && chmod 600 p/key && ln -s key p/link && echo >p/new")
    any_box.files.put(tmp_path / "in", "p")
    assert any_box.run("stat -c %a p/key").stdout == "700\n"
    before = os.umask(0o027)
    try:
        any_box.files.download("p", tmp_path / "out")
    finally:
        os.umask(before)
    modes = [(tmp_path / "out" / name).stat().st_mode & 0o777 for name in ("key", "new")]
    assert modes == [0o700, 0o640] and (tmp_path / "out/link").readlink() == Path("key")
    any_box.run("rm p/key && mkdir p/key")
    with pytest.raises(hutch.HutchError, match="key is in the way of a directory"):
        any_box.files.download("p", tmp_path / "out")
    assert (tmp_path / "out/key").read_text() == "new"
