"""Policy files, bundles, learning, and toolchains beyond the host's."""

import shutil
import socket
import subprocess

import pytest
import tomllib
from harness import ROOT, python


def test_an_unknown_key_gives_its_line_and_the_nearest(cli):
    error = cli.error("policy", "check", cli.policy('[limits]\npids = 9\nmemroy = "1G"'))
    assert "line 3" in error["message"] and "limits.memory" in error["hint"]


@pytest.mark.parametrize(
    ("toml", "row"),
    [
        ('filesystem.mounts = [{{ source = "/", target = "/host" }}]', "host-files"),
        ('filesystem.mounts = [{{ source = "{home}", target = "/h" }}]', "other-session"),
        ('filesystem.mounts = [{{ source = "{scratch}/alias", target = "/h" }}]', "other-session"),
        ('filesystem.mounts = [{{ source = "{scratch}/work", target = "/s" }}]', "network"),
        ('filesystem.mounts = [{{ source = "/run", target = "/r" }}]', "network"),
        ('filesystem.mounts = [{{ source = "/usr", target = "/u", writable = true }}]', "destroy"),
        ('syscalls.allow = ["mount"]', "syscalls"),
    ],
)
def test_a_policy_that_breaks_a_row_is_refused_by_name(cli, workspace, toml, row):
    cli.ok("run", "true")
    (cli.scratch / "alias").symlink_to(cli.home)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(workspace / "s"))
    policy = cli.policy(toml.format(home=cli.home, scratch=cli.scratch))
    for arguments in ["policy", "check", policy], ["run", "-p", policy, "true"]:
        assert f"'{row}'" in cli.error(*arguments)["message"]


@pytest.mark.everywhere
@pytest.mark.parametrize("writable", ["true", "false"])
def test_a_mount(cli, workspace, writable):
    (workspace / "given").write_text("seen")
    workspace.chmod(0o700)
    mount = f'{{ source = "{workspace}", target = "/opt/data", writable = {writable} }}'
    line = "cd /opt/data; cat given; touch made"
    assert cli.run("-p", cli.policy(f"filesystem.mounts = [{mount}]"), line)["stdout"] == "seen"
    assert (workspace / "made").exists() == (writable == "true")


def test_a_bundle_of_the_users_own(cli, workspace):
    (cli.home / "tools").mkdir(parents=True)
    (cli.home / "tools/models.toml").write_text(
        f'commands = ["ls"]\nmounts = [{{ source = "{workspace}", target = "/models" }}]\n'
        '[environment]\nMODELS = "/models"'
    )
    policy = cli.policy('tools = ["models"]\ncommands.allow = []')
    assert cli.ok("run", "-p", policy, "ls -d $MODELS") == "/models\n"
    assert cli.ok("policy", "show", policy).count("(from the tool models)") == 3
    assert "python" in cli.error("policy", "check", cli.policy('tools = ["pyhton"]'))["hint"]


def test_a_learnt_policy_lets_the_job_pass_and_grants_nothing_denied(cli):
    job = (ROOT / "tests/workloads/calc-recalc.sh").read_text()
    job += "\ngetent ahosts api.invalid || true"
    text = cli.ok("learn", job)
    learnt = tomllib.loads(text)
    assert set(learnt) == {"limits", "commands"}
    assert set(learnt["commands"]["allow"]) <= {"python3", "/usr/bin/python3", "soffice", "getent"}
    assert '# host = "api.invalid"' in text
    assert cli.run("-p", cli.policy(text), job)["exit_code"] == 0
    assert cli.run("-p", cli.policy(text), "whoami")["outcome"] == "refused"


def check_prefix(cli, prefix, job):
    policy = cli.policy(
        f'filesystem.mounts = [{{ source = "{prefix}" }}]\nenvironment.PATH = "{prefix}/bin:/usr/bin"'
    )
    assert cli.ok("run", "-p", policy, *job) == f"{prefix}\n"
    assert cli.run("-p", policy, f"touch {prefix}/new")["exit_code"] == 1


@pytest.fixture
def prefix():
    path = subprocess.check_output(["mktemp", "-d", "-p", "/opt"], text=True).strip()
    yield f"{path}/env"
    subprocess.run(["rm", "-rf", path], check=True)


@pytest.mark.root
def test_a_virtualenv(cli, prefix):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", prefix], check=True)
    check_prefix(cli, prefix, python("import sys; print(sys.prefix)"))


@pytest.mark.root
@pytest.mark.downloads
@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not on PATH")
def test_a_conda_prefix(cli, prefix):
    subprocess.run(
        ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix, "python=3.12"],
        check=True,
    )
    check_prefix(cli, prefix, python("import sqlite3, ssl, sys; print(sys.prefix)"))


@pytest.mark.root
@pytest.mark.downloads
def test_another_root(cli):
    root = subprocess.check_output([ROOT / "scripts/bare-tree"], text=True).strip()
    policy = cli.policy(f'filesystem.root = "{root}"')
    line = "dpkg --version >/dev/null && awk 'BEGIN { print 1 }' && ! command -v soffice"
    assert cli.run(line)["exit_code"] == 1
    assert cli.ok("run", "-p", policy, line) == "1\n"
    assert cli.json("verify", "-p", policy)["ok"]
