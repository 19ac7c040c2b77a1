"""Who may use which image on a server, and what a model is told of a session on one."""

import subprocess

import oci
import pytest
from images import busybox_root
from mcp_lines import Tools
from serving import ask, serve

import hutch


@pytest.fixture
def images(cli, tmp_path):
    root = busybox_root(tmp_path / "root")
    for name in "one", "two":
        hutch.Images().import_from(name, root)


def on(image):
    return f'filesystem.image = "{image}"'


def create(server, id, policy):
    return ask(server, "POST", "/v1/sessions", {"id": id, "policy": policy})


def run(server, id, token=None, **arguments):
    body = {"command": "id -u", **arguments}
    return ask(server, "POST", f"/v1/sessions/{id}/run_command", body, token or server.token)


def test_a_ceiling_with_no_image_allows_any_and_still_bounds_the_rest(cli, images, tmp_path):
    with serve(cli, "--pids", "100") as server:
        assert create(server, "s", on("one"))[0] == 200
        assert create(server, "wide", on("one") + "\nlimits.pids = 101")[0] == 409
        assert create(server, "none", on("absent"))[0] == 404
        assert create(server, "s", on("two"))[0] == 409
        for other in "two", "":
            assert ask(server, "POST", "/v1/sessions/s/tighten", {"policy": on(other)})[0] == 409
        assert (
            ask(server, "POST", "/v1/sessions/s/tighten", {"policy": "limits.pids = 50"})[0] == 200
        )
        run(server, "s", command="echo kept >/etc/mark")
    with serve(cli, "--pids", "100") as server:
        client = hutch.connect(server.url, token=server.token)
        client.session("s").export(tmp_path / "s.tar")
        imported = client.import_from("t", tmp_path / "s.tar", hutch.Policy(image="one"))
        assert imported.files.read("/etc/mark") == b"kept\n"


def test_a_ceiling_with_an_image_gives_it_to_new_sessions_only(cli, images):
    cli.ok("session", "create", "other", "--image", "two")
    cli.ok("session", "create", "plain")
    with serve(cli, "--image", "one") as server:
        assert ask(server, "DELETE", "/v1/image?name=one")[1]["error"]["code"] == "policy_conflict"
        assert create(server, "s", "")[0] == 200
        assert ask(server, "POST", "/v1/sessions/s/describe")[1]["image"] == "one"
        assert create(server, "t", on("two"))[0] == create(server, "t", on(""))[0] == 409
        assert run(server, "other")[0] == run(server, "plain")[0] == 200
        assert ask(server, "POST", "/v1/sessions/other/describe")[1]["image"] == "two"


def test_only_the_operator_chooses_a_user_and_nobody_sees_a_source(cli, images):
    with serve(cli) as server:
        create(server, "s", on("one"))
        token = ask(server, "POST", "/v1/sessions/s/token")[1]["token"]
        assert run(server, "s", token)[1]["stdout"] == "0\n"
        assert run(server, "s", user="root")[1]["stdout"] == "0\n"
        assert run(server, "s", token, user="root")[0] == 403
        job = {"command": "true", "user": "root"}
        assert ask(server, "POST", "/v1/sessions/s/start_job", job, token)[0] == 403
        listed = ask(server, "GET", "/v1/images")[1]["images"]
        assert listed[0] == ask(server, "GET", "/v1/image?name=one")[1]
        assert "source" not in listed[0] and hutch.Images().show("one").source


def image_with_settings(tmp_path, name, files, **config):
    root = busybox_root(tmp_path / name, files)
    options = ["--owner=0", "--group=0", "--mode=a+rx"]
    layer = subprocess.check_output(["tar", "-c", *options, "-C", root, "."])
    hutch.Images().import_from(name, oci.layout_of(tmp_path / "layout", layer, config=config))


def test_a_model_is_told_the_truth_about_an_image(cli, tmp_path):
    # This Python only says which file it was asked to scale.
    files = {
        "testbed/a.bmp": "BM",
        "root/b.bmp": "BM",
        "bin/python3": '#!/bin/sh\necho "got $3" >&2',
    }
    image_with_settings(tmp_path, "task", files, WorkingDir="/testbed")
    with Tools(cli, "--image", "task") as tools:
        described = tools.listed()["run_command"]["description"]
        assert "The workspace is /testbed, and" in described and "/testbed" in tools.instructions
        assert "run as root." in described and "no root" not in described
        assert (
            tools.text("run_command", command="touch /etc/new && id -u && pwd") == "0\n/testbed\n"
        )
        assert "got /testbed/a.bmp" in tools.text("view_image", path="a.bmp", fails=True)
        assert "got /root/b.bmp" in tools.text("view_image", path="~/b.bmp", fails=True)


def test_a_model_is_told_who_runs_its_commands(cli, tmp_path):
    image_with_settings(tmp_path, "task", {}, User="app")
    with Tools(cli, "--image", "task") as tools:
        # A home that has only one user ID runs everything as root.
        user = tools.text("run_command", command="id -un").strip()
        described = tools.listed()["run_command"]["description"]
        assert f"Commands run as {user}" in described
        has_root = tools.text("run_command", command="sudo id -u") == "0\n"
        assert has_root == (user == "root") == ("cannot become root" not in described)
    with hutch.Session() as box:
        box.commit("plain")
    with Tools(cli, "--image", "plain") as tools:
        assert "There is no root" in tools.listed()["run_command"]["description"]
