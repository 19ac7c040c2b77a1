"""`hutch image pull`, with skopeo and a real registry on loopback."""

import asyncio
import base64
import contextlib
import http.server
import json
import os
import shutil
import signal
import socket
import subprocess
import threading

import oci
import pytest
from harness import PATIENCE, running
from oci import SURVEY, SURVEYED

import hutch


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """skopeo finds none of this machine's credentials or proxies."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    (tmp_path / "auth.json").write_text("{}")
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="module")
def public(directory):
    """A registry with one image in three forms."""
    layout = oci.umoci_image(directory)
    forms = {
        "task:latest": [],
        "docker/task:v1": ["--format=v2s2"],
        "zstd/task:v1": ["--dest-compress", "--dest-compress-format=zstd"],
    }
    with oci.registry(directory) as address:
        for name, options in forms.items():
            form = f"dir:{directory}/form"
            oci.skopeo_copy(f"oci:{layout}", form, *options)
            plain = ["--dest-tls-verify=false", "--dest-no-creds", "--preserve-digests"]
            oci.skopeo_copy(form, f"docker://{address}/{name}", *plain)
        yield address


def test_a_pulled_image_runs_and_shares_its_layers(cli, public):
    done = cli("image", "pull", f"{public}/task")
    assert (done.returncode, done.stdout.decode()) == (0, f"{public}/task\n"), done
    assert b"hutch: downloading" in done.stderr and b"unpacking layer 3 of 3" in done.stderr
    assert cli.ok("run", "--image", f"{public}/task", SURVEY) == SURVEYED
    first = cli.json("image", "show", f"{public}/task")
    assert first["source"] == f"docker://{public}/task"

    raw = ["skopeo", "inspect", "--raw", "--tls-verify=false"]
    manifest = oci.run(*raw, f"docker://{public}/zstd/task:v1")
    assert b"tar+zstd" in manifest
    for path in "docker/task:v1", f"zstd/task@sha256:{oci.sha256(manifest)}":
        done = cli("image", "pull", "--json", f"docker://{public}/{path}", "other")
        assert json.loads(done.stdout)["id"] == first["id"]
        assert b"reusing layer 3 of 3" in done.stderr and b"unpacking" not in done.stderr
    assert list(cli.home.glob("images/drafts/*")) == []


def test_python_pulls_and_reports_its_steps(cli, public):
    steps = []
    first = hutch.Images().pull(f"{public}/task", on_step=steps.append)
    assert first.name == f"{public}/task" and any("layer 3 of 3" in step for step in steps)
    again = asyncio.run(hutch.AsyncImages().pull(f"{public}/task", "other"))
    assert (again.name, again.id, again.user) == ("other", first.id, "app")


async def test_cancelling_a_task_ends_its_pull(cli):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        reference = f"127.0.0.1:{silent.getsockname()[1]}/task"
        pull = asyncio.create_task(hutch.AsyncImages().pull(reference))
        with (await asyncio.to_thread(silent.accept))[0]:
            pull.cancel()
            with pytest.raises(asyncio.CancelledError):
                await pull
            assert not running(reference)
    oci.assert_nothing_kept(cli.home)


def test_the_callers_credentials_are_used(cli, public, directory, tmp_path):
    with oci.registry(directory, with_password=True) as private:

        def pull_with(password):
            token = base64.b64encode(f"agent:{password}".encode()).decode()
            (tmp_path / "auth.json").write_text(json.dumps({"auths": {private: {"auth": token}}}))
            return cli.json("image", "pull", f"{private}/task", "task")

        for error in cli.error("image", "pull", f"{private}/task"), pull_with("wrong")["error"]:
            assert error["code"] == "permission_denied" and "skopeo login" in error["hint"], error
        oci.assert_nothing_kept(cli.home)
        assert pull_with("open-sesame")["user"] == "app"


def test_the_callers_registry_settings_are_used(cli, public, tmp_path):
    # Nothing listens on this port, so the image can only come from the other location.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        prefix = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "connection refused" in cli.error("image", "pull", f"{prefix}/task")["message"]
        settings = tmp_path / "registries.conf"
        settings.write_text(f'[[registry]]\nprefix = "{prefix}"\nlocation = "{public}"\n')
        cli.ok("image", "pull", f"{prefix}/task", env={"CONTAINERS_REGISTRIES_CONF": str(settings)})


def test_an_image_comes_from_dockers_daemon(cli, public, directory, tmp_path):
    oci.skopeo_copy(f"oci:{directory}/layout", f"docker-archive:{tmp_path}/saved:task:latest")

    class Daemon(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            if self.path.endswith("/images/get?names=task%3Alatest"):
                self.wfile.write((tmp_path / "saved").read_bytes())

    with http.server.HTTPServer(("127.0.0.1", 0), Daemon) as daemon:
        threading.Thread(target=daemon.serve_forever, args=[0.02], daemon=True).start()
        env = {"DOCKER_HOST": f"http://127.0.0.1:{daemon.server_port}"}
        assert cli.ok("image", "pull", "docker-daemon:task:latest", env=env) == "task:latest\n"
        daemon.shutdown()
    assert cli.ok("run", "--image", "task:latest", SURVEY) == SURVEYED


@pytest.mark.root
def test_an_image_comes_from_podmans_store(cli, tmp_path):
    layout = oci.layout_of(tmp_path / "layout", tar := oci.tar_of(oci.entry("file")))
    reference = f"containers-storage:[vfs@{tmp_path}/store+{tmp_path}/run]localhost/task"
    oci.skopeo_copy(f"oci:{layout}", reference)
    assert "Give a name" in cli.error("image", "pull", reference)["hint"]
    assert cli.json("image", "pull", reference, "task")["layers"][1]["id"] == oci.sha256(tar)


def test_a_missing_or_damaged_image_is_named(cli, public, directory, tmp_path):
    error = cli.error("image", "pull", f"{public}/task:nope")
    assert error["code"] == "not_found" and "manifest unknown" in error["message"]
    assert cli.error("image", "pull", f"{public}/Task")["code"] == "invalid_argument"

    shutil.copytree(directory / "data", tmp_path / "data")
    for blob in (tmp_path / "data").glob("**/blobs/**/data"):
        if (size := blob.stat().st_size) > 100_000:
            blob.write_bytes(bytes(size))
    with oci.registry(tmp_path) as damaged:
        error = cli.error("image", "pull", f"{damaged}/task")
    assert error["code"] == "invalid_archive" and "did not match" in error["message"], error
    oci.assert_nothing_kept(cli.home)


@pytest.mark.parametrize("reference", ["--debug", "-v", "", "docker://", "ftp://127.0.0.1/task"])
def test_a_reference_cannot_become_an_option(cli, reference):
    done = cli("image", "pull", "--", reference, "task")
    assert done.returncode == 125 and b"downloading" not in done.stderr, done
    error = cli.error("image", "pull", f"docker://{reference}", "task")
    assert "not a reference to an image" in error["message"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_pull_leaves_nothing(cli, number):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        reference = f"127.0.0.1:{silent.getsockname()[1]}/task"
        pulling = cli.spawn("image", "pull", reference, stderr=subprocess.PIPE)
        with pulling, contextlib.closing(silent.accept()[0]):
            assert running(f"docker://{reference}")
            pulling.send_signal(number)
            pulling.send_signal(number)
            assert pulling.wait(PATIENCE) == 128 + number
            assert not running(reference)
    oci.assert_nothing_kept(cli.home)


@pytest.mark.root
def test_a_missing_skopeo_is_explained(cli, public):
    hide = f'mount --bind /dev/null {shutil.which("skopeo")}; exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-ec", hide, "sh"]
    error = cli.error("image", "pull", f"{public}/task", wrapper=wrapper)
    assert error["code"] == "host_not_ready" and "apt install skopeo" in error["hint"]
    oci.assert_nothing_kept(cli.home)
