"""The threat table, and the ways out that it does not list."""

import json
import os
import shutil
import stat
import subprocess

import pytest
from harness import BIN, python

pytestmark = pytest.mark.everywhere

ROWS = [
    *("other-session", "host-files", "uploads", "environment", "network", "setuid", "tmp-exec"),
    *("syscalls", "exhaustion", "linger", "destroy", "host-view", "terminal"),
]


@pytest.mark.parametrize("profile", ["default", "strict"])
def test_every_row_holds(cli, profile):
    report = cli.json("verify", "--profile", profile)
    assert [(check["name"], check["ok"]) for check in report["checks"]] == [(r, True) for r in ROWS]
    assert report["ok"]


def test_doctor_passes(cli):
    report = cli.json("doctor")
    assert report["ok"], report


def test_a_directory_on_standard_input_is_no_way_out(cli, workspace):
    (workspace / "canary").write_text("secret")
    line = "cat /proc/self/fd/0/canary"
    directory = os.open(workspace, os.O_RDONLY)
    assert subprocess.check_output(line, shell=True, stdin=directory) == b"secret"
    result = cli.run(line, input=None, stdin=directory)
    assert result["stdout"] == "" and "Not a directory" in result["stderr"]
    os.close(directory)


def test_inits_descriptors_are_no_starting_directory(cli):
    for number in range(3, 24):
        assert "directory" in cli.error("run", "--cwd", f"/proc/self/fd/{number}", "ls")["message"]


def test_a_script_cannot_become_the_hosts_init(cli):
    cli.ok("run", "-s", "s", r"printf '#!/proc/self/exe\necho shell' >script; chmod +x script")
    assert cli.run("-s", "s", "--", "./script")["stdout"] == "shell\n"


def test_init_survives_and_shows_nothing(cli):
    line = "kill -KILL 1; kill -STOP 1; cat /proc/1/environ /proc/1/maps; ls /proc/1/fd; echo alive"
    result = cli.run(line)
    assert result["stdout"] == "alive\n" and result["stderr"].count("Permission denied") == 3
    cli.ok("run", "prlimit --pid $$ --nofile=64")
    result = cli.run("prlimit --pid 1 --nofile=1")
    assert result["exit_code"] == 1 and "Operation not permitted" in result["stderr"], result


def test_the_core_limit_cannot_be_changed(cli):
    assert cli.ok("run", "ulimit -c 0; grep core /proc/self/limits").split()[4:6] == ["1", "1"]


def test_no_file_is_set_id_on_the_host(cli, workspace):
    script = (
        "touch a; chmod 6755 a; mkdir d; chmod g+s d; install -m 4755 a b; cd d; chmod u+s ../b"
    )
    cli.ok("run", "-w", workspace, script)
    result = cli.run("-w", workspace, *python("import os; os.open('c', os.O_CREAT, 0o4755)"))
    assert "PermissionError" in result["stderr"], result
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in workspace.iterdir()}
    assert modes == {"a": 0o755, "b": 0o755, "d": 0o2755}


def test_a_workspace_keeps_its_owner_and_gets_nothing_of_hutchs(cli, workspace, tmp_path):
    (tmp_path / "given").write_text("upload")
    cli.ok("run", "-w", workspace, "-u", tmp_path / "given", "cp uploads/given made")
    assert [path.name for path in workspace.iterdir()] == ["made"]
    assert (workspace / "made").stat().st_uid == workspace.stat().st_uid


def test_a_workspaces_uploads_are_read_only(cli, workspace, tmp_path):
    (workspace / "uploads").mkdir()
    (workspace / "uploads/own").write_text("kept")
    (tmp_path / "given").write_text("too")
    line = "echo x >uploads/own; rm -rf uploads; mv uploads moved; cat uploads/*"
    assert cli.run("-w", workspace, line)["stdout"] == "kept"
    assert cli.run("-w", workspace, "-u", tmp_path / "given", line)["stdout"] == "tookept"
    shutil.rmtree(workspace / "uploads")
    (workspace / "uploads").symlink_to(tmp_path)
    assert "symlink" in cli.error("run", "-w", workspace, "true")["message"]


@pytest.mark.root
def test_a_sandbox_is_never_root_on_the_host(cli, workspace):
    os.chown(workspace, 4321, 4321)
    line = "touch made; cat /proc/self/uid_map; id -G"
    inside, outside, _, groups = cli.ok("run", "-w", workspace, line, extra_groups=[6]).split()
    assert (inside, groups) == ("1000", "1000") and int(outside) > 0
    assert (workspace / "made").stat().st_uid == 4321


@pytest.mark.root
def test_a_workspace_on_a_mount_with_other_flags(cli, workspace):
    script = f"""mount --bind {workspace} {workspace}; mount -o remount,bind,nodev,noatime {workspace}
        mkdir {workspace}/uploads; exec "$@" """
    wrapper = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    result = cli.run("-w", workspace, "touch a && ! touch uploads/b", wrapper=wrapper)
    assert result["exit_code"] == 0


def test_with_no_cgroup_nothing_runs(cli, workspace):
    missing = {"HUTCH_CGROUP": "/no-such-cgroup"}
    error = cli.error("run", "-w", workspace, "touch ran", env=missing)
    assert error["code"] == "host_not_ready" and "HUTCH_CGROUP" in error["hint"]
    assert not list(workspace.iterdir())
    done = cli("doctor", "--json", env=missing)
    failed = {c["name"] for c in json.loads(done.stdout)["checks"] if not c["ok"] and c["fix"]}
    assert (done.returncode, failed) == (1, {"cgroups", "tree-kill", "workspace", "run"})


@pytest.mark.root
@pytest.mark.parametrize(
    ("damage", "fix"),
    [
        ("mount --bind /dev/null /proc/meminfo", "systempaths=unconfined"),
        ("for m in $(findmnt -nRlo TARGET /sys/fs/cgroup); do mount -o remount,bind,ro $m; done",
         "writable-cgroups"),
    ],
)  # fmt: skip
def test_dockers_restrictions_get_their_fix(cli, damage, fix):
    wrapper = ["unshare", "--mount", "sh", "-ec", f'{damage}; exec "$@"', "sh"]
    assert fix in cli.error("run", "true", wrapper=wrapper)["hint"]


def test_the_helpers_refuse_to_run_by_hand():
    for name in "hutch-init", "hutch-keeper":
        assert subprocess.run([BIN / name], capture_output=True, check=False).returncode == 125
