"""Files, as E2B's Python SDK reads, writes and watches them."""

import asyncio
import gzip
import io
import os
import urllib.error
import urllib.request

import pytest
from e2b import FileNotFoundException, FileType, InvalidArgumentException, SandboxException
from harness import PATIENCE, eventually, running

FORM = "multipart/form-data; boundary=B"


def fetch(url, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def changes(watcher):
    return [(event.type.value, event.name) for event in watcher.get_new_events()]


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_bytes_are_written_and_read_exactly(sandbox, how):
    for content in (b"", b"\r\n--", os.urandom(300_000) + b"\r\n--\r\n" * 50_000):
        written = sandbox.files.write("new/a b+é", content, **how)
        assert (written.name, written.path) == ("a b+é", "/home/user/new/a b+é")
        assert sandbox.files.read("~/new/a b+é", format="bytes", gzip="gzip" in how) == content


def test_several_files_and_streams(sandbox):
    names = ["one", 'a "quoted"; back\\slash', "/tmp/deep/three"]
    written = sandbox.files.write_files([{"path": name, "data": name} for name in names])
    assert [sandbox.files.read(each.path) for each in written] == names
    assert [each.name for each in written] == [*names[:2], "three"]
    sandbox.files.write("pieces", (b"x" * 1000 for _ in range(100)))
    sandbox.files.write("open", io.BytesIO(b"from a file"))
    assert b"".join(sandbox.files.read("pieces", format="stream")) == b"x" * 100_000
    assert sandbox.commands.run("cat open").stdout == "from a file"


def test_failures_name_their_cause(sandbox):
    files = sandbox.files
    files.write("file", "x")
    for call in (files.read, files.get_info, files.list, files.watch_dir):
        with pytest.raises(FileNotFoundException, match="absent"):
            call("absent")
    with pytest.raises(FileNotFoundException):
        files.rename("absent", "made/other")
    assert not any(files.exists(path) for path in ("absent", "made", "file/below"))
    for call in (files.list, files.make_dir, files.watch_dir):
        with pytest.raises(InvalidArgumentException, match="ot a directory"):
            call("file")
    with pytest.raises(InvalidArgumentException, match="Is a directory"):
        files.read("/tmp")
    with pytest.raises(SandboxException, match="Read-only"):
        files.write("/usr/mine", b"x" * 3_000_000, user="root")


def test_entries_are_described_and_listed_by_depth(sandbox):
    files = sandbox.files
    assert files.make_dir("top/b/c") and not files.make_dir("top/b/c")
    files.write("top/a", "four")
    sandbox.commands.run("ln -s b top/link; ln -s nowhere top/loose")
    assert [entry.name for entry in files.list("top")] == ["a", "b", "link", "loose"]
    a, b, c, link, loose = files.list("top/", depth=5)
    assert a == files.get_info("top/../top/a")
    assert (a.path, a.type, a.size, a.mode) == ("/home/user/top/a", FileType.FILE, 4, 0o644)
    assert (a.owner, a.group, a.permissions) == ("user", "user", "-rw-r--r--")
    assert (b.type, b.permissions, c.path) == (FileType.DIR, "drwxr-xr-x", "/home/user/top/b/c")
    assert (link.symlink_target, link.symlink_target_type) == (b.path, FileType.DIR)
    assert (loose.type, loose.symlink_target) == (FileType.SYMLINK, "nowhere")
    assert {"/home/user", "/proc"} <= {entry.path for entry in files.list("/", depth=2)}


def test_files_are_moved_and_removed(sandbox):
    files = sandbox.files
    files.write("old/file", "kept")
    assert files.rename("old", "made/new").path == "/home/user/made/new"
    assert files.rename("made/new", "/tmp/elsewhere").type == FileType.DIR
    assert (files.read("/tmp/elsewhere/file"), files.list("made")) == ("kept", [])
    files.remove("/tmp/elsewhere")
    files.remove("/tmp/elsewhere")
    assert not files.exists("/tmp/elsewhere")
    with pytest.raises(InvalidArgumentException):
        files.remove("~")
    assert files.exists("made")


def test_metadata_is_kept_in_extended_attributes(sandbox):
    files = sandbox.files
    assert files.write("a", "x", metadata={"By": "me"}).metadata == {"by": "me"}
    assert files.rename("a", "d/b").metadata == files.list("d")[0].metadata == {"by": "me"}
    assert files.write("d/b", "y").metadata is None
    code = "import os; os.setxattr('d/b', 'user.e2b.k', b'v'); os.setxattr('d/b', 'user.o', b'')"
    sandbox.commands.run(f'python3 -c "{code}"')
    assert files.get_info("d/b").metadata == {"k": "v"}


def test_signed_urls_need_no_token(sandbox):
    form = b'--B\r\nContent-Disposition: form-data; name="file"\r\n\r\n<b>hi\r\n--B--\r\n'
    assert fetch(sandbox.upload_url("page.html"), form, Content_Type=FORM)[0] == 200
    with urllib.request.urlopen(sandbox.download_url("page.html")) as response:
        assert response.read() == b"<b>hi"
        assert response.headers["Content-Type"] == "application/octet-stream"
    assert fetch(sandbox.download_url("page.html"), form, Content_Type=FORM)[0] == 401


def test_a_damaged_upload_leaves_the_file_as_it_was(sandbox):
    sandbox.files.write("file", "before")
    url, packed = sandbox.upload_url("file"), gzip.compress(os.urandom(1000))
    for body, headers, words in [
        (packed[:-4], {"Content_Encoding": "gzip"}, b"gzip"),
        (b"plain", {"Content_Encoding": "gzip"}, b"gzip"),
        (packed, {"Content_Encoding": "br"}, b"does not support"),
        (b"--B\r\nContent-Disposition: x; name=file\r\n\r\ncut", {"Content_Type": FORM}, b"ends"),
    ]:
        status, answer = fetch(url, body, **headers)
        assert status in (400, 501) and words in answer, answer
    assert sandbox.files.read("file") == "before"


def test_a_polled_watcher_has_every_change_so_far(sandbox):
    files = sandbox.files
    files.make_dir("top/below")
    flat, deep = files.watch_dir("top"), files.watch_dir("top", recursive=True)
    files.write("top/a", "1")
    assert changes(flat) == [("create", "a"), ("chmod", "a"), ("write", "a")]
    files.write("top/a", "2")
    files.write("top/below/unseen", "")
    sandbox.commands.run("cd top; chmod 600 a; mv a b; rm b")
    assert changes(flat) == [
        *[(kind, "a") for kind in ("write", "chmod", "rename")],
        *[(kind, "b") for kind in ("create", "remove")],
    ]
    assert changes(flat) == []
    assert ("write", "below/unseen") in changes(deep)
    sandbox.commands.run("cd top; mkdir -p x/y; echo >x/y/z")
    assert {("create", "x/y"), ("write", "x/y/z")} <= set(changes(deep))
    files.rename("top/x", "top/moved")
    changes(deep)
    files.remove("top/moved/y/z")
    assert changes(deep) == [("remove", "moved/y/z")]
    assert sandbox.commands.list() == []


def test_a_watcher_goes_when_it_is_stopped(sandbox):
    sandbox.files.make_dir(sandbox.sandbox_id)
    watcher = sandbox.files.watch_dir(sandbox.sandbox_id)
    assert running(f"--watch /home/user/{sandbox.sandbox_id}")
    watcher.stop()
    eventually(lambda: not running(f"--watch /home/user/{sandbox.sandbox_id}"))


def test_a_tree_that_is_too_large_to_watch_is_refused(sandbox):
    sandbox.commands.run("mkdir /tmp/many; cd /tmp/many; mkdir {1..8200}", timeout=0)
    with pytest.raises(InvalidArgumentException, match=r"8,192 directories|max_user_watches"):
        sandbox.files.watch_dir("/tmp/many", recursive=True)


async def test_async_files_and_a_streamed_watch(async_sandbox):
    files, top, events = async_sandbox.files, async_sandbox.sandbox_id, asyncio.Queue()
    await files.make_dir(top)
    watcher = await files.watch_dir(top, events.put_nowait, include_entry=True, timeout=0)
    await files.write(f"{top}/a", "async")
    event = await asyncio.wait_for(events.get(), PATIENCE)
    assert (event.type.value, event.name, event.entry.size) == ("create", "a", 5)
    assert await files.read(f"{top}/a") == "async"
    assert running(f"--watch /home/user/{top}")
    await watcher.stop()
    await asyncio.to_thread(eventually, lambda: not running(f"--watch /home/user/{top}"))
