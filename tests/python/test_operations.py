"""Every operation in the server's OpenAPI document can be reached from every Python client."""

import asyncio
import contextlib
import dataclasses
import http.client
import inspect
import json
import types
import typing
import urllib.request
from datetime import datetime, timezone
from urllib.parse import urlsplit

import pytest
from harness import PATIENCE, Server

import hutch
from hutch._embedded import Embedded

TOKEN = "t" * 20
NOT_FOR_A_SERVERS_CLIENT = {"openapi": "The document describes the client's own methods."}
NOT_WITHOUT_A_SERVER = {
    "openapi": "It describes the HTTP routes.",
    "health": "It is the server's own state. `doctor` and `Cluster.nodes` check a host.",
    "metrics": "They count the server's requests.",
    "issue_token": "Only a server checks tokens.",
    "revoke_token": "Only a server checks tokens.",
    "open_preview": "Only a server takes a browser's requests. A local session has `forward`.",
    "close_preview": "Only a server has previews.",
}

# The operations that have a route of their own, by the method of a backend that performs each.
BACKEND_METHODS = {
    "run": "run_command",
    "read": "download_file",
    "write": "store_file",
    "upload": "store_upload",
    "read_folder": "download_folder",
    "write_folder": "store_folder",
    "upload_folder": "store_folder_upload",
    "export": "export_session",
    "fork": "fork_session",
    "set_policy": "set_policy",
    "delete": "delete_session",
}
IMAGE_METHODS = ("list_images", "show_image", "delete_image")


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    home = tmp_path_factory.mktemp("openapi") / "home"
    with Server(home, "--listen", "127.0.0.1:0", token=TOKEN) as server:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{server.url}/openapi.json") as response:
            return json.load(response)


def operations_of(document):
    return {entry["operationId"] for path in document["paths"].values() for entry in path.values()}


class Awaited:
    """Runs each call of an asyncio object to its end, so that one script serves both interfaces."""

    def __init__(self, wrapped):
        self._wrapped = wrapped

    def __getattr__(self, name):
        member = getattr(self._wrapped, name)
        if inspect.iscoroutinefunction(member):
            return lambda *given, **options: awaited(asyncio.run(member(*given, **options)))
        assert not callable(member), f"{name} would block the event loop"
        return awaited(member)


def awaited(value):
    if isinstance(value, list):
        return list(map(awaited, value))
    kinds = hutch.AsyncSession | hutch.AsyncFiles | hutch.AsyncJob | hutch.AsyncImages
    return Awaited(value) if isinstance(value, kinds) else value


def use_everything(host, archive):
    """Calls each operation that needs no server, and checks what it did."""
    box = host.session("all", labels={"user": "é & =", "plan": "free"})
    assert "all" in host.sessions()
    assert list(host.sessions(labels={"user": "é & ="})) == ["all"]
    box.set_labels({"plan": "paid"})
    assert not host.sessions(labels={"user": "é & ="})
    with pytest.raises(ValueError, match="too long"):
        host.session("all-mislabelled", labels={"k" * 2000: ""})
    assert box.run("echo hi").stdout == "hi\n"
    assert box.python("6 * 7").value == "42"
    box.restart_python()
    assert box.python("from PIL import Image; Image.new('L', (1, 1)).save('~.png')").error is None
    assert box.call("view_image", path="~.png")["type"] == "image/png"
    box.files.remove("~.png")

    box.files.write("note", "one two")
    box.files.edit("note", "two", "three")
    assert box.files.read("note") == b"one three"
    box.call("write_file", path="text", content="abc")
    assert box.call("read_file", path="text", offset=1)["text"] == "bc"
    assert box.files.stat("text").size == 3
    box.files.make_directory("made/deep")
    box.files.rename("text", "made/deep/text")
    assert box.run("ln -s deep/text made/link && cat made/link").stdout == "abc"
    link = box.files.stat("made/link", details=True)
    assert link.details.real_path == "/workspace/made/deep/text"
    assert (link.target, link.uid) == ("deep/text", int(box.run("id -u").stdout))
    box.files.remove("made")
    assert [file.name for file in box.files.list()] == ["note", "uploads"]
    assert box.files.read(box.upload(b"x", "given")) == b"x"
    box.remove_upload("given")
    assert box.files.list("uploads") == []

    box.files.download(".", folder := archive.parent / "folder")
    box.files.put(folder, "/tmp/folder")
    assert box.files.read(box.upload(folder) + "/note") == box.files.read("/tmp/folder/note")

    job = box.start("read; stty size", terminal=True)
    job.resize(50, 132)
    job.write("\n")
    assert job.wait().stdout.split() == ["50", "132"]
    box.start("sleep 600", note="idle")
    sleeper = box.jobs()[1]
    box.files.write("/tmp/pid", str(sleeper.read().pid))
    assert box.run("test -d /proc/$(cat /tmp/pid)").exit_code == 0
    assert sleeper.read().note == "idle"
    box.pause()
    assert box.stats().state == "paused"
    box.resume()
    stats = box.stats()
    assert stats.state == "running" and stats.processes > 0 and stats.memory_bytes > 0
    sleeper.kill()
    assert sleeper.wait().exit_code == 137

    box.snapshot("saved")
    box.files.write("note", "changed")
    forked = box.fork("all-forked")
    box.restore("saved")
    assert (box.files.read("note"), forked.files.read("note")) == (b"one three", b"changed")
    assert box.describe()["snapshots"] == ["saved"]
    assert forked.describe()["labels"] == {"plan": "paid"}
    box.delete_snapshot("saved")
    assert box.describe()["snapshots"] == []
    box.export(archive)
    imported = host.import_from("all-imported", archive, hutch.Policy(pids=77))
    assert imported.files.read("note") == b"one three"
    assert imported.describe()["policy"]["limits"]["pids"] == 77
    with pytest.raises(FileExistsError):
        host.import_from("all", archive)
    archive.write_bytes(b"not an archive")
    with pytest.raises(ValueError, match="archive"):
        host.import_from("all-refused", archive)

    template = box.commit("team/all:1")
    assert host.images.show("team/all:1").id == template.id
    assert "team/all:1" in [image.name for image in host.images.list()]
    host.images.delete("team/all:1")
    with pytest.raises(FileNotFoundError):
        host.images.show("team/all:1")

    box.tighten(hutch.Policy(commands=["cat"]))
    assert box.run("ls").outcome == "refused"
    assert box.audit(blocked=True)[-1]["outcome"] == "refused"
    box.record_denial("path check", "read", "/etc")
    assert box.audit(blocked=True)[-1]["layer"] == "path check"
    box.set_policy(hutch.Policy(pids=99))
    assert box.run("ls").exit_code == 0 and box.describe()["policy"]["limits"]["pids"] == 99
    assert box.audit_report().ok
    with pytest.raises(hutch.HutchError) as caught:
        box.call("no_such_operation")
    assert caught.value.code == "not_found"
    box.stop()
    assert not box.describe()["running"]
    for session in (box, forked, imported):
        session.delete()
    assert not [id for id in host.sessions() if id.startswith("all")]


def visit(server, preview):
    address = urlsplit(server.url).netloc
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("GET", "/", headers={"Host": urlsplit(preview.url).netloc})
        return connection.getresponse().status


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_servers_client_reaches_every_operation(cli, document, tmp_path, is_async):
    def connect(token):
        if is_async:
            return Awaited(hutch.AsyncClient(server.url, token=token))
        return hutch.connect(server.url, token=token)

    with Server(cli.home, "--listen", "127.0.0.1:0", token=TOKEN) as server:
        client = connect(TOKEN)
        client.health()
        use_everything(client, tmp_path / "all.tar")
        assert "\nhutch_" in client.metrics()
        client.session("mine")
        assert connect(client.token_for("mine")).session("mine").describe()["id"] == "mine"
        token, other = client.issue_token("mine", expires_in=3600), client.issue_token("mine")
        assert token.expires > datetime.now(timezone.utc) and other.expires is None
        with pytest.raises(hutch.HutchError):
            connect(token.token).session("mine").set_policy(hutch.Policy())
        client.revoke_token("mine", token.id)
        with pytest.raises(PermissionError):
            connect(token.token).session("mine").describe()
        assert connect(other.token).session("mine").describe()["id"] == "mine"

        box = client.session("mine")
        preview = box.preview(8000, expires_in=3600)
        assert preview.port == 8000 and preview.expires > datetime.now(timezone.utc)
        assert visit(server, preview) != 404
        box.close_preview(preview.id)
        assert visit(server, preview) == 404
        client.close()
    log = list(map(json.loads, server.log.read_text().splitlines()))
    reached = {line["route"] for line in log if line.get("status") == 200}
    assert operations_of(document) - reached == NOT_FOR_A_SERVERS_CLIENT.keys()


@pytest.mark.parametrize("kind", ["embedded", "async", "ray"])
def test_a_client_with_no_server_reaches_every_operation(
    request, document, tmp_path, monkeypatch, kind
):
    request.getfixturevalue("cli")
    if kind == "ray":
        host, backend = request.getfixturevalue("nodes").cluster, hutch.ray._Placed
    else:
        host = types.SimpleNamespace(sessions=hutch.sessions, images=hutch.Images())
        backend = Embedded
        host.session, host.import_from = hutch.Session, hutch.Session.import_from
    image_backend = type(host.images._backend)
    if kind == "async":
        host.images = Awaited(hutch.AsyncImages())
        host.session = lambda id, **options: Awaited(hutch.AsyncSession(id, **options))
        host.import_from = Awaited(hutch.AsyncSession).import_from
    reached = set()

    def record(owner, method, operation):
        original = getattr(owner, method)

        def recorded(*given, **options):
            answer = original(*given, **options)
            reached.add(operation or given[1])
            return answer

        monkeypatch.setattr(owner, method, recorded)

    record(backend, "call", None)
    for method, operation in BACKEND_METHODS.items():
        record(backend, method, operation)
    for method in IMAGE_METHODS:
        record(image_backend, method, method)
    if kind == "async":
        record(backend, "run_async", "run_command")
    record(host, "session", "open_session")
    record(host, "sessions", "list_sessions")
    record(host, "import_from", "import_session")

    use_everything(host, tmp_path / "all.tar")
    assert operations_of(document) - reached == NOT_WITHOUT_A_SERVER.keys()


def test_a_local_session_has_no_operation_that_replaces_its_policy(cli):
    """A program may pass a model's choice of tool to `call`."""
    with hutch.Session(policy=hutch.Policy(pids=77)) as box:
        with pytest.raises(hutch.HutchError):
            box.call("set_policy", policy="")
        assert box.describe()["policy"]["limits"]["pids"] == 77
        box.set_policy(hutch.Policy(pids=88))
        assert box.describe()["policy"]["limits"]["pids"] == 88


def test_a_session_that_is_open_elsewhere_takes_the_new_policy(cli, tmp_path):
    with hutch.Session("s", hutch.Policy(commands=["cat"], environment={"OLD": "1"})) as box:
        assert box.run("env").outcome == "refused"
        # A backup may keep a link to the old file.
        (tmp_path / "backup").hardlink_to(cli.home / "sessions/s/policy.toml")
        cli.ok("session", "set-policy", "s", "-p", cli.policy('environment.NEW = "2"'))
        assert box.run("env | grep -E '^(OLD|NEW)='").stdout == "NEW=2\n"


def resolve(document, schema, *path):
    """Follows references, lists, and then each member that `path` names."""
    while "$ref" in schema or "items" in schema:
        name = schema.get("$ref", "").rpartition("/")[2]
        schema = document["components"]["schemas"][name] if name else schema["items"]
    return resolve(document, schema["properties"][path[0]], *path[1:]) if path else schema


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (hutch.Result, ["Result"]),
        (hutch.Blocked, ["Result", "blocked"]),
        (hutch.Usage, ["Result", "usage"]),
        (hutch.Change, ["Result", "changes"]),
        (hutch.Cell, ["Cell"]),
        (hutch.Display, ["Cell", "displays"]),
        (hutch.FileInfo, ["File"]),
        (hutch.FileDetails, ["File", "details"]),
        (hutch.ImageInfo, ["Image"]),
        (hutch.LayerInfo, ["Image", "layers"]),
        (hutch.AuditReport, ["Report"]),
        (hutch.SessionStats, ["Stats"]),
        (hutch.Token, ["Token"]),
        (hutch.Preview, ["Preview"]),
    ],
)
def test_the_result_classes_match_the_schemas(document, kind, path):
    schema = resolve(document, document["components"]["schemas"][path[0]], *path[1:])
    # Bytes that are not UTF-8 have a second form on each side.
    members = {name for name in schema["properties"] if not name.endswith("_base64")}
    fields = [f for f in dataclasses.fields(kind) if f.name not in ("stdout_bytes", "stderr_bytes")]
    assert {field.name for field in fields} == members
    for field in fields:
        member = resolve(document, schema["properties"][field.name])
        if typing.get_origin(field.type) is typing.Literal:
            assert set(typing.get_args(field.type)) == set(member["enum"])
        elif field.type in (str, int, float, bool):
            names = {str: "string", int: "integer", float: "number", bool: "boolean"}
            assert names[field.type] == member["type"], field.name
            assert field.name in schema["required"]
