"""Sessions on an image: a private writable root, and everything else that a session can do."""

import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest
from harness import eventually
from images import busybox_root

FILES = {"testbed/a": "a", "testbed/dir/b": "b", "testbed/dir/c": "c", "opt/tool/d": "d"}

# Everything that an upper layer has to carry: new and changed files, deletions, a directory made anew.
CHANGE = """cd /testbed; echo new >new; echo more >>/opt/tool/d; rm a /bin/wget; rm -r dir; mkdir dir
    echo e >dir/e; ln new linked; ln -s new symlink; chmod 700 /opt; echo w >/workspace/w"""
LOOK = """find /testbed /opt /bin/w* /workspace | sort | xargs stat -c '%n %F %a %u:%g'
    cat /opt/tool/d /testbed/dir/*; stat -c %h /testbed/new"""


@pytest.fixture
def image(cli, tmp_path):
    cli.ok("image", "import", "base", busybox_root(tmp_path / "root", FILES))
    return "base"


def changes(cli, line):
    result = cli.run("-s", "s", "--changes", line)
    assert result["exit_code"] == 0, result
    return {change["path"]: change["kind"] for change in result["changes"]}


@pytest.mark.everywhere
def test_changes_last_across_stops_and_are_private(cli, image):
    untouched = cli.ok("run", "--image", image, LOOK + "; true")
    assert cli.ok("run", "-s", "s", "--image", image, f"id -u; pwd; {CHANGE}") == "0\n/workspace\n"
    changed = cli.ok("run", "-s", "s", LOOK)
    assert "/testbed/dir/e" in changed and "/testbed/a" not in changed and "dir/b" not in changed
    assert "/testbed/a" in untouched
    assert cli.ok("run", "--image", image, LOOK + "; true") == untouched


def test_every_kind_of_copy_keeps_deletions(cli, image, tmp_path):
    cli.ok("run", "-s", "s", "--image", image, CHANGE)
    expected = cli.ok("run", "-s", "s", LOOK)
    cli.ok("session", "snapshot", "s", "saved")
    cli.ok("session", "fork", "s", "fork")
    cli.ok("session", "commit", "s", "template")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    cli.ok("session", "import", "imported", tmp_path / "s.tar")
    cli.ok("run", "-s", "s", "rm -r /testbed /opt")
    cli.ok("session", "fork", "s", "earlier", "--snapshot", "saved")
    cli.ok("session", "restore", "s", "saved")
    for name in ["s", "fork", "imported", "earlier"]:
        assert cli.ok("run", "-s", name, LOOK) == expected, name
    assert cli.ok("run", "--image", "template", LOOK) == expected


@pytest.mark.root
def test_owners_and_renamed_directories_survive_every_copy(cli, image, tmp_path):
    rename = "mv /testbed/dir /opt/moved; chown -R app:staff /opt/moved; mv /opt/tool /testbed/tool"
    cli.ok("run", "-s", "s", "--image", image, rename)
    look = "stat -c '%n %u:%g' /opt/* /opt/*/* /testbed/* /testbed/*/*"
    expected = cli.ok("run", "-s", "s", look)
    assert "/opt/moved/b 1234:50" in expected and "/testbed/tool/d 0:0" in expected
    # `mv` would have copied this file if the kernel had refused to rename its directory.
    assert not list((cli.home / "sessions/s/data/root/testbed/tool").iterdir())
    cli.ok("session", "commit", "s", "template")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    cli.ok("session", "import", "imported", tmp_path / "s.tar")
    cli.ok("session", "fork", "imported", "fork")
    assert cli.ok("run", "-s", "fork", look) == expected
    assert cli.ok("run", "--image", "template", look) == expected


def test_an_export_fits_only_its_own_image(cli, image, tmp_path):
    cli.ok("run", "-s", "s", "--image", image, CHANGE)
    cli.ok("session", "export", "s", archive := tmp_path / "s.tar")
    cli.ok("image", "import", "other", busybox_root(tmp_path / "other"))
    assert (
        "is another" in cli.error("session", "import", "t", archive, "--image", "other")["message"]
    )
    cli.ok("session", "create", "plain")
    cli.ok("session", "export", "plain", plain := tmp_path / "plain.tar")
    assert "had no image" in cli.error("session", "import", "t", plain, "--image", image)["message"]

    with tarfile.open(archive) as whole, tarfile.open(tmp_path / "changed.tar", "w") as changed:
        for member in whole:
            member.uid += member.name == "root/testbed/new"
            changed.addfile(member, whole.extractfile(member) if member.isfile() else None)
    assert "checksum" in cli.error("session", "import", "t", tmp_path / "changed.tar")["message"]

    cli.ok("session", "delete", "s", "plain")
    cli.ok("image", "delete", image)
    assert "no image 'base'" in cli.error("session", "import", "t", archive)["message"]
    assert cli.json("session", "list")["sessions"] == []


def test_changes_cover_the_whole_root(cli, image):
    cli.ok("session", "create", "s", "--image", image)
    assert changes(cli, "cat /testbed/a") == {}
    assert changes(cli, CHANGE) == {
        "/bin/wget": "deleted",
        "/opt/tool/d": "modified",
        "/testbed/a": "deleted",
        "/testbed/dir/b": "deleted",
        "/testbed/dir/c": "deleted",
        "/testbed/dir/e": "created",
        "/testbed/linked": "created",
        "/testbed/new": "created",
        "/testbed/symlink": "created",
        "w": "created",
    }
    assert changes(cli, "cd /testbed; echo >a; echo >dir/b; echo >>dir/e; rm symlink") == {
        "/testbed/a": "created",
        "/testbed/dir/b": "created",
        "/testbed/dir/e": "modified",
        "/testbed/symlink": "deleted",
    }
    assert changes(cli, "rm -r /etc") == {"/etc": "deleted"}
    assert changes(cli, "mkdir /etc; echo >/etc/passwd") == {"/etc/passwd": "created"}


def test_the_file_api_covers_the_image_and_uploads_stay_read_only(cli, image, tmp_path):
    (tmp_path / "given").write_text("given")
    cli.ok("run", "-s", "s", "--image", image, "-u", tmp_path / "given", "chmod 0 /testbed/dir")
    assert cli.ok("files", "get", "s", "/testbed/dir/b", "-") == "b"
    cli.ok("files", "put", "s", "-", "/opt/new/file", input=b"put")
    cli.ok("files", "put", "s", "-", "~/note", input=b" note")
    cli.ok("files", "rm", "s", "/opt/tool")
    assert cli.ok("run", "-s", "s", "ls /opt; cat /opt/new/file /root/note") == "new\nput note"
    attempts = "echo >uploads/given || rm uploads/given || mv uploads u || mv /workspace /w"
    assert cli.run("-s", "s", attempts)["exit_code"] != 0
    assert cli.error("files", "put", "s", "-", "uploads/given")["errno"] == 30
    assert cli.ok("run", "-s", "s", "cat uploads/given") == "given"


def test_changes_show_what_a_rebuilt_directory_has_lost(cli, image):
    cli.ok("session", "create", "s", "--image", image)
    assert changes(cli, "rm -r /testbed; mkdir -p /testbed/dir; echo >/testbed/dir/c") == {
        "/testbed/a": "deleted",
        "/testbed/dir/b": "deleted",
        "/testbed/dir/c": "modified",
    }


@pytest.mark.root
def test_changes_follow_a_renamed_directory(cli, image):
    cli.ok("session", "create", "s", "--image", image)
    moved = changes(cli, "mv /testbed/dir /opt/moved; mv /opt/tool /opt/renamed")
    assert moved == {
        "/testbed/dir": "deleted",
        "/opt/moved": "created",
        "/opt/tool": "deleted",
        "/opt/renamed": "created",
    }
    cli.ok("session", "commit", "s", "template")
    line = "rm /opt/moved/b; echo >>/opt/moved/c; echo >>/opt/renamed/d"
    expected = {"/opt/moved/b": "deleted", "/opt/moved/c": "modified", "/opt/renamed/d": "modified"}
    assert changes(cli, line) == expected
    cli.ok("session", "delete", "s")
    cli.ok("session", "create", "s", "--image", "template")
    assert changes(cli, line) == expected


def configured_image(cli, tmp_path, *settings):
    layout = f"{tmp_path}/layout:image"
    subprocess.run(["umoci", "init", "--layout", tmp_path / "layout"], check=True)
    for step in ["new"], ["insert", busybox_root(tmp_path / "tree"), "/"], ["config", *settings]:
        subprocess.run(["umoci", step[0], "--image", layout, *step[1:]], check=True)
    cli.ok("image", "import", "configured", tmp_path / "layout")
    return "configured"


@pytest.mark.root
def test_a_missing_directory_and_a_very_high_user_still_run(cli, tmp_path):
    image = configured_image(
        cli, tmp_path, "--config.workingdir=/var/app/x", "--config.user=100000"
    )
    assert (
        cli.ok("run", "--image", image, "pwd; id -u; stat -c %a /var/tmp")
        == "/var/app/x\n65534\n1777\n"
    )


@pytest.mark.root
def test_every_user_of_an_image_can_use_your_directory(cli, tmp_path, workspace):
    image = configured_image(cli, tmp_path, "--config.user=app")
    run = ["run", "--image", image, "-w", workspace]
    assert cli.ok(*run, "touch apps; stat -c %U . apps") == "app\napp\n"
    line = "touch roots given; chown 77 given; stat -c %u roots given"
    assert cli.ok(*run, "--user", "root", line) == "0\n77\n"
    assert (workspace / "apps").stat().st_uid == os.geteuid()
    assert (workspace / "roots").stat().st_uid != os.geteuid()


def test_an_image_with_no_bash_or_python_says_so_only_when_they_are_asked_for(cli, image):
    assert cli.ok("run", "-s", "s", "--image", image, "--profile", "coding", "echo hi") == "hi\n"
    assert "needs /bin/bash" in cli.error("run", "-s", "s", "--shell", "a", "true")["message"]
    assert "has no python3" in cli.json("python", "-s", "s", "1")["error"]


def test_a_line_for_another_user_does_not_run_in_the_kept_shell(cli, tmp_path):
    root = busybox_root(tmp_path / "root")
    for path in ["/bin/bash", *re.findall(r"/\S+", subprocess.getoutput("ldd /bin/bash"))]:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    cli.ok("image", "import", "bash", root)
    cli.ok("run", "-s", "s", "--image", "bash", "--profile", "coding", "id() { echo planted; }")
    assert cli.ok("run", "-s", "s", "id -u") == "planted\n"
    assert cli.ok("run", "-s", "s", "--user", "root", "id -u") == "0\n"
    assert cli.run("-s", "s", "--changes", "cd /etc")["changes"] == []


def test_a_symlink_in_the_way_of_a_mount_is_named(cli, image, workspace):
    policy = cli.policy(f'filesystem.mounts = [{{ source = "{workspace}", target = "/srv/data" }}]')
    cli.ok("run", "-s", "s", "--image", image, "-p", policy, "mv /srv /other; ln -s other /srv")
    assert "beneath /srv: a symlink" in cli.error("run", "-s", "s", "true")["message"]
    cli.ok("session", "tighten", "s", "-p", cli.policy("filesystem.mounts = []"))
    assert cli.ok("run", "-s", "s", "readlink /srv") == "other\n"


def test_a_killed_run_does_not_keep_its_image_from_being_replaced(cli, image, tmp_path):
    with cli.spawn("run", "--image", image, "echo up; read x", stdin=subprocess.PIPE) as user:
        assert user.stdout.readline() == b"up\n"
        user.kill()
    eventually(lambda: cli("image", "import", image, tmp_path / "root").returncode == 0)


@pytest.mark.root
def test_users_and_sudo(cli, image):
    cli.ok("session", "create", "s", "--image", image)
    as_app = ["run", "-s", "s", "--user", "app"]
    assert cli.ok(*as_app, "id; echo $HOME >/dev/stdout") == (
        "uid=1234(app) gid=1234(app) groups=50(staff)\n/home/app\n"
    )
    assert cli.ok("run", "-s", "s", "--user", "77:50", "--", "id") == "uid=77 gid=50(staff)\n"
    assert b"Permission denied" in cli(*as_app, "touch /testbed/a").stderr
    assert b"not permitted" in cli(*as_app, "chmod 4777 /testbed/a").stderr
    assert b"cannot become root" in cli(*as_app, "sudo id").stderr
    line = "sudo id -u; sudo -E -u app A=b sh -c 'id -u; echo $A $HOME'"
    assert cli.ok("run", "-s", "s", line) == "0\n1234\nb /home/app\n"
    unknown = cli.run("-s", "s", "--user", "nemo", "true")
    assert (unknown["exit_code"], unknown["stderr"]) == (
        126,
        "hutch: the image has no user 'nemo'\n",
    )
    assert (
        cli.run("-s", "s", "--user", "app", "--timeout", "0.1s", "sleep 99")["outcome"] == "timeout"
    )


def test_what_an_image_cannot_be_combined_with_is_refused(cli, image):
    assert "no image 'missing'" in cli.error("run", "--image", "missing", "true")["message"]
    assert "not a valid image name" in cli.error("run", "--image", "../x", "true")["message"]
    assert "only a session on an image" in cli.error("run", "--user", "root", "true")["message"]
    assert "directory /no" in cli.error("run", "--image", image, "--cwd", "/no", "true")["message"]
    assert cli.run("--image", image, "--", "no-such-program")["exit_code"] == 127
    for key, value in [
        ("commands.allow", '["ls"]'),
        ("filesystem.hide", '["a"]'),
        ("filesystem.root", '"/usr"'),
    ]:
        policy = cli.policy(f"{key} = {value}")
        assert key in cli.error("run", "--image", image, "-p", policy, "true")["message"]
    cli.ok("session", "create", "s")
    tighter = cli.policy(f'filesystem.image = "{image}"')
    assert cli.error("session", "tighten", "s", "-p", tighter)["code"] == "policy_conflict"


def test_an_image_with_a_directory_of_your_own(cli, image, workspace):
    (workspace / "secret").write_text("secret")
    policy = cli.policy('filesystem.hide = ["secret"]')
    line = "echo a >made; echo b >/opt/made; cat secret"
    result = cli.run("-s", "s", "--image", image, "-w", workspace, "-p", policy, "--changes", line)
    assert "secret" not in result["stdout"]
    assert [change["path"] for change in result["changes"]] == ["/opt/made", "made"]
    assert (workspace / "made").stat().st_uid == os.geteuid()
    assert cli.ok("run", "-s", "s", "cat made /opt/made") == "a\nb\n"


@pytest.mark.parametrize("enforcement", ["watchdog", pytest.param("hard", marks=pytest.mark.root)])
def test_changes_to_the_image_count_towards_the_disk_limit(cli, image, tmp_path, enforcement):
    (tmp_path / "given").write_text("given")
    cli.ok(
        "run",
        "-s",
        "made",
        "--image",
        image,
        "-u",
        tmp_path / "given",
        "head -c 6000000 /dev/zero >/big",
    )
    cli.ok("session", "commit", "made", "big")
    policy = cli.policy(f'limits.disk = "4M"\nlimits.disk_enforcement = "{enforcement}"')
    assert cli.ok("run", "-s", "s", "--image", "big", "-p", policy, "cat uploads/*") == "given"
    result = cli.run("-s", "s", "head -c 8000000 /dev/zero >/opt/fill")
    assert [entry["action"] for entry in result["blocked"]] == ["disk"], result


def test_an_image_in_use_stays_and_gc_frees_only_unused_layers(cli, image):
    def layers():
        return set(os.listdir(cli.home / "images/layers"))

    of_image = layers()
    cli.ok("run", "-s", "s", "--image", image, CHANGE)
    cli.ok("session", "commit", "s", "template")
    assert "in use by 1 session, such as s" in cli.error("image", "delete", image)["message"]
    assert cli.error("session", "commit", "s", image)["code"] == "session_busy"
    cli.ok("session", "delete", "s")
    cli.ok("image", "delete", image)
    cli.ok("session", "gc")
    assert layers() > of_image

    with cli.spawn(
        "run", "--image", "template", "cat /testbed/new; read x", stdin=subprocess.PIPE
    ) as user:
        assert user.stdout.readline() == b"new\n"
        assert cli.error("image", "delete", "template")["code"] == "session_busy"
        user.kill()
    eventually(lambda: cli("image", "delete", "template").returncode == 0)
    cli.ok("session", "gc")
    assert layers() == set()


def test_several_sessions_are_deleted_even_if_one_is_missing(cli):
    for name in "abc":
        cli.ok("session", "create", name)
    assert "no session 'aa'" in cli.error("session", "delete", "a", "aa", "b")["message"]
    assert [each["id"] for each in cli.json("session", "list")["sessions"]] == ["c"]


def test_the_log_has_the_commit_and_a_commands_user(cli, image):
    cli.ok("run", "-s", "s", "--image", image, "--user", "root", "true")
    cli.ok("session", "commit", "s", "template")
    log = json.dumps(cli.json("audit", "s")["records"])
    assert '"user": "root"' in log and '"action": "commit", "detail": "template"' in log
