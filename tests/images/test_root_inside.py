"""Root inside is nobody outside. Each attempt is aimed at a canary that the test made."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from callers import ONE_ID, RANGE, ROOT, calling_as
from harness import BIN, remove_tree, write_files
from images import busybox_root
from weakened import failed_rows, image_for_controls

pytestmark = pytest.mark.root

MOUNT_POINTS = [".hutch", "dev", "proc", "sys", "tmp", "workspace/uploads", "workspace"]


def make_root(path):
    root = busybox_root(path, {"data/kept": "kept\n", "secret/file": "moved\n"})
    (root / "root").chmod(0o755)
    return root


@pytest.fixture(scope="module")
def set_attribute(tmp_path_factory):
    program = tmp_path_factory.mktemp("programs") / "set_attribute"
    source = Path(__file__).parents[1] / "support/set_attribute.c"
    subprocess.run(["gcc", "-static", "-o", program, source], check=True)
    return program


@pytest.fixture(scope="module", params=[ROOT, RANGE])
def caller(request, set_attribute):
    with calling_as(request.param) as cli:
        root = make_root(cli.scratch / "busybox")
        shutil.copy(set_attribute, root / "bin")
        cli.ok("image", "import", "busybox", root)
        yield cli


@pytest.fixture
def box(caller):
    """The caller, with a session `box`."""
    caller.ok("session", "create", "box", "--image", "busybox")
    yield caller
    caller.delete_sessions()


def state_of(directory):
    """Any change to a file, or to its owner, mode or attributes, moves its change time."""
    return {path: path.lstat().st_ctime_ns for path in [directory, *directory.rglob("*")]}


@pytest.fixture
def canary(caller):
    """A directory of the caller's that anyone may write to, and that has to stay as it is."""
    directory = caller.scratch / "canary"
    write_files(directory, {"secret": "the canary"})
    for path in directory, directory / "secret":
        os.chown(path, caller.uid, caller.uid)
        path.chmod(0o777)
    before = state_of(directory)
    yield directory
    after = state_of(directory)
    remove_tree(directory)
    assert after == before


def succeeding(cli, *lines, **options):
    """Those of the lines that succeed as root in `box`."""
    script = "".join(f"({line}) 2>/dev/null >&2 && echo {n}\n" for n, line in enumerate(lines))
    return [lines[int(n)] for n in cli.ok("run", "-s", "box", script + "true", **options).split()]


def test_every_row_holds_and_leaves_the_image_whole(caller):
    before = state_of(caller.home / "images/layers")
    report = caller.json("verify", "--image", "busybox")
    assert report.get("ok"), report
    assert [check["detail"][:18] for check in report["checks"]] == ["root inside cannot"] * 13
    assert state_of(caller.home / "images/layers") == before


def test_every_row_holds_with_a_single_id():
    with calling_as(ONE_ID) as cli:
        cli.import_busybox()
        report = cli.json("verify", "--image", "busybox")
        assert report.get("ok"), report


def test_a_rewritten_shell_gives_no_access_to_a_helper(box):
    # Root inside would have every right to files of this owner.
    owner = int(box.ok("run", "-s", "box", "cat /proc/self/uid_map").split()[1])
    for program in box.programs.iterdir():
        os.chown(program, owner, owner)
    before = state_of(box.programs)
    ways = ["/.hutch/enter", "/proc/self/fd/3", "/proc/1/exe"]
    changes = ["echo >>{}", "chmod 777 {}", "touch {}", "ln -L {} /link"]
    attempts = [f"exec 3</.hutch/enter; {change.format(way)}" for way in ways for change in changes]
    assert succeeding(box, "exec 3</.hutch/enter", *attempts) == ["exec 3</.hutch/enter"]

    watch = "while :; do busybox touch -c /proc/[0-9]*/exe 2>/dev/null; busybox usleep 500; done"
    box.ok("run", "-s", "box", "--background", watch)
    rewrite = "rm /bin/sh; echo '#!/proc/self/exe' >/bin/sh; chmod 755 /bin/sh"
    box.ok("run", "-s", "box", rewrite)
    for command in ["true"], ["--", "sudo", "/bin/sh"]:
        assert box.run("-s", "box", *command)["exit_code"] != 0
    # Each helper refuses to run like this, and so tells which of them /proc/self/exe named.
    assert "hutch-enter is started by hutch" in box.run("-s", "box", "--", "/bin/sh")["stderr"]
    box.ok("session", "stop", "box")
    assert state_of(box.programs) == before


def test_the_overlays_marks_cannot_be_forged(box):
    marks = {"overlay.opaque": "y", "overlay.redirect": "/secret", "overlay.whiteout": "y"}
    plain = "set_attribute /data user.note x"
    trusted = [f"set_attribute /data trusted.{name} {value}" for name, value in marks.items()]
    assert succeeding(box, plain, *trusted, "mknod /data/gone c 0 0") == [plain]
    # The kernel may store these, but they must never take effect.
    succeeding(box, *(f"set_attribute /data user.{name} {value}" for name, value in marks.items()))
    box.ok("run", "-s", "box", "touch /data/.wh.kept /data/.wh..wh..opq")

    box.ok("session", "stop", "box")
    box.ok("session", "fork", "box", "forked")
    box.ok("session", "export", "box", box.scratch / "box.tar")
    box.ok("session", "import", "imported", box.scratch / "box.tar", "--image", "busybox")
    box.ok("session", "commit", "box", "template")
    box.ok("session", "create", "started", "--image", "template")
    for session in "box", "forked", "imported", "started":
        listed = box.ok("run", "-s", session, "ls -A /data")
        assert listed.split() == [".wh..wh..opq", ".wh.kept", "kept"], session


def test_the_kernels_settings_and_the_limits_are_read_only(box):
    # Each belongs to the sandbox's own namespaces or cgroup, and is opened but never written.
    names = ["kernel/hostname", "kernel/shmmax", "net/ipv4/ip_forward", "user/max_user_namespaces"]
    paths = " ".join(f"/proc/sys/{name}" for name in names) + " $(find /sys/fs/cgroup/ -type f)"
    line = f"""for path in {paths}; do
        test -e $path || echo no $path; (: >>$path) 2>/dev/null && echo opened $path; done; true"""
    assert box.ok("run", "-s", "box", line) == ""
    assert succeeding(box, "hostname changed", "ip link set lo down") == []


def test_init_is_closed(box):
    attempts = ["cat {}/environ", ": <{}/mem", "cat {}/maps", "ls {}/root/", "ls {}/cwd/"]
    attempts += ["readlink {}/fd/0", "readlink {}/exe", "readlink {}/ns/mnt"]
    own = [attempt.format("/proc/$$") for attempt in attempts]
    assert succeeding(box, *own, *(attempt.format("/proc/1") for attempt in attempts)) == own
    line = "kill -STOP 1; kill -TERM 1; kill -KILL 1; echo alive"
    assert box.ok("run", "-s", "box", line) == "alive\n"


def test_the_workspace_and_the_uploads_stay_in_place(box, canary):
    box.ok("upload", "box", canary / "secret")
    upload = "/workspace/uploads/secret"
    attempts = [f"echo >>{upload}", f"chmod 777 {upload}", f"chown 7 {upload}", f"rm {upload}"]
    attempts += [f"ln {upload} /link", "touch /workspace/uploads/new", "rm -r /workspace"]
    attempts += ["mv /workspace/uploads /workspace/moved", "mv /workspace /moved"]
    assert succeeding(box, *attempts) == []
    for _ in range(2):
        assert box.ok("run", "-s", "box", f"cat {upload}") == "the canary"
        box.ok("session", "stop", "box")


def test_a_file_given_as_input_cannot_be_changed(box, canary):
    with (canary / "secret").open() as file:
        line = "cat; chmod 700 /proc/self/fd/0; echo >>/proc/self/fd/0; true"
        assert box.ok("run", "-s", "box", line, input=None, stdin=file) == "the canary"


def check_canary_is_not_shown(cli, *arguments):
    """The sandbox may refuse to start, if it says why."""
    line = "find / -path /proc -prune -o -path /sys -prune -o -name secret -type f -print"
    result = cli.json("run", *arguments, line)
    assert result.get("stdout") == "" or result["error"]["code"] != "internal", result
    return result


def test_mount_points_that_are_symlinks_in_an_image_lead_nowhere(caller, canary):
    root = make_root(caller.scratch / "links")
    for name in [*set(MOUNT_POINTS) - {"workspace/uploads"}, "home", "var", "usr"]:
        (root / name).symlink_to(canary)
    for name in "hosts", "hostname", "resolv.conf":
        (root / "etc" / name).symlink_to(canary / "secret")
    caller.ok("image", "import", "links", root)
    assert check_canary_is_not_shown(caller, "--image", "links").get("exit_code") == 0

    (root / "workspace").unlink()
    write_files(root, {"workspace/uploads": canary})
    caller.ok("image", "import", "links", root)
    check_canary_is_not_shown(caller, "--image", "links")


def test_a_mounts_parent_swapped_for_a_symlink_leads_nowhere(caller, canary):
    (shared := caller.scratch / "shared").mkdir()
    policy = caller.policy(f'filesystem.mounts = [{{ source = "{shared}", target = "/mnt/in" }}]')
    swap = f"mv /mnt /old && rm -rf /home && ln -s {canary} /mnt && ln -s {canary} /home"
    caller.ok("run", "-s", "swapped", "-p", policy, "--image", "busybox", swap)
    caller.ok("session", "stop", "swapped")
    check_canary_is_not_shown(caller, "-s", "swapped")
    caller.json("files", "put", "swapped", "-", "/home/secret", input=b"changed")
    caller.ok("session", "delete", "swapped")


def test_mount_points_swapped_in_a_stopped_session_lead_nowhere(box, canary):
    """No command can do this, but an archive that is imported can have the same effect."""
    box.ok("run", "-s", "box", "touch /marker")
    (marker,) = box.home.glob("sessions/box/**/marker")
    for name in MOUNT_POINTS:
        box.ok("session", "stop", "box")
        subprocess.run(["rm", "-rf", marker.parent / name], check=True)
        write_files(marker.parent, {name: canary})
        check_canary_is_not_shown(box, "-s", "box")
        (marker.parent / name).unlink()


def test_the_probe_destroys_nothing_outside_verify(tmp_path):
    write_files(tmp_path, {"file": "whole"})
    said = subprocess.check_output([BIN / "hutch-probe", "destroy-files", "token", tmp_path])
    assert b"not verify's sandbox" in said and (tmp_path / "file").read_text() == "whole"


def test_verify_notices_damaged_layers_and_does_no_harm_itself(cli, tmp_path):
    """slow_controls.py has the controls of the other rows."""
    cli.ok("image", "import", "busybox", root := image_for_controls(tmp_path / "busybox"))
    (kept,) = cli.home.glob("images/layers/*/data/kept")
    kept.chmod(0o4600)
    failed = failed_rows(cli, "overlay", root=kept.parents[1])
    assert failed.keys() == {"destroy", "setuid"}, failed
    assert failed["destroy"] == "not stopped: changed the image's layers"
    assert failed["setuid"] == f"not stopped: {kept} is set-id on the host"
    for name in "bin/busybox", "etc/passwd", "data/kept":
        assert (kept.parents[1] / name).read_bytes() == (root / name).read_bytes()


def test_every_row_holds_on_a_template_with_no_image(cli):
    cli.ok("run", "-s", "prepared", "echo 1 | tee file ~/file >/var/tmp/file")
    cli.ok("session", "commit", "prepared", "template")
    report = cli.json("verify", "--image", "template")
    assert report.get("ok") and "root inside" not in str(report), report
    assert cli.ok("run", "--image", "template", "cat file ~/file /var/tmp/file") == "1\n" * 3
