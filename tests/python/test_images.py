"""Images, templates, users and forks, from each kind of Python client."""

import asyncio
import os

import pytest
from harness import Server
from images import busybox_root

import hutch


@pytest.fixture
def busybox(cli, tmp_path):
    return hutch.Images().import_from("busybox", busybox_root(tmp_path / "root"))


@pytest.fixture(params=["embedded", "http"])
def host(request, cli):
    """Something with `session`, `sessions`, `delete_sessions` and `images`, on the test's home."""
    if request.param == "http":
        with Server(cli.home) as server:
            yield hutch.connect(server.url, token="")
        return

    class Local:
        session, images = hutch.Session, hutch.Images()
        sessions, delete_sessions = hutch.sessions, hutch.delete_sessions

    yield Local


def test_a_template_holds_what_a_session_on_an_image_changed(host, busybox):
    with host.session(policy=hutch.Policy(image="busybox")) as box:
        described = box.describe()
        assert described["image"] == described["policy"]["filesystem"]["image"] == "busybox"
        assert box.run("echo made >/etc/mark && rm /bin/vi").exit_code == 0
        template = box.commit("team/ready:1")
        assert any(record.get("action") == "commit" for record in box.audit())
        assert "commit team/ready:1" in box.audit_report().html
    assert template.is_template and template.has_system and not busybox.is_template
    assert {layer.id for layer in busybox.layers} < {layer.id for layer in template.layers}
    assert template.bytes == sum(layer.bytes for layer in template.layers) > busybox.bytes
    assert [image.id for image in host.images.list()] == [busybox.id, template.id]

    with host.session(policy=hutch.Policy(image="team/ready:1")) as box:
        assert box.run("cat /etc/mark; ls /bin/vi").stdout == "made\n"
        with pytest.raises(hutch.HutchError) as caught:
            host.images.delete("team/ready:1", "busybox")
        assert caught.value.code == "session_busy"
        assert [image.name for image in host.images.list()] == ["team/ready:1"]


@pytest.mark.root
def test_a_command_and_a_job_run_as_the_chosen_user(host, busybox):
    async def in_a_loop():
        wrapped = hutch.AsyncSession.wrap(box)
        job = await wrapped.start("id -u", user="app")
        return (await wrapped.run("id -u", user="app")).stdout, (await job.wait()).stdout

    with host.session(policy=hutch.Policy(image="busybox")) as box:
        assert box.run("id -u").stdout == box.run("id -u", user="root").stdout == "0\n"
        assert box.run(["id", "-g"], user="app:staff").stdout == "50\n"
        assert box.start("id -u", user="app").wait().stdout == "1234\n"
        assert asyncio.run(in_a_loop()) == ("1234\n", "1234\n")
        assert "as the user app:staff" in box.audit_report().html


def test_a_fork_with_no_id_is_a_throwaway_and_can_come_from_a_snapshot(host):
    with host.session() as box:
        box.files.write("state", "early")
        box.snapshot("saved")
        box.files.write("state", "late")
        before = host.sessions()
        with box.fork() as now, box.fork(snapshot="saved") as then:
            assert (now.files.read("state"), then.files.read("state")) == (b"late", b"early")
        assert host.sessions() == before
        for bad in {"id": ""}, {"snapshot": ""}:
            with pytest.raises(ValueError, match="not a valid"):
                box.fork(**bad)
        with pytest.raises(FileNotFoundError, match="absent"):
            box.fork(snapshot="absent")


def test_deleting_several_sessions_goes_on_past_a_failure(host):
    for id in "abc":
        host.session(id).close()
    with pytest.raises(LookupError, match="absent"):
        host.delete_sessions("a", "absent", "c")
    assert host.sessions() == ["b"]


def test_an_import_reports_its_steps_and_an_exception_ends_it(cli, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    images, root, steps = hutch.Images(), busybox_root(tmp_path / "root"), []
    with pytest.raises(KeyboardInterrupt):
        images.import_from("first", root, on_step=interrupt)
    assert images.list() == []
    made = asyncio.run(hutch.AsyncImages().import_from("first", root, on_step=steps.append))
    assert steps and made == images.show("first") and made.source == str(root)
    images.delete("first")
    assert os.listdir(cli.home / "images/layers") == []


def test_a_bad_source_or_name_is_named(cli, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        hutch.Images().import_from("name", tmp_path / "absent")
    with pytest.raises(ValueError, match="not a valid image name"):
        hutch.Images().import_from("bad name", busybox_root(tmp_path / "root"))
    with pytest.raises(FileNotFoundError, match="no image 'absent'"):
        hutch.Session(policy=hutch.Policy(image="absent"))
