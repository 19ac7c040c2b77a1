"""A developer's own directory as the workspace: its path, and what is protected or hidden in it."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import eventually, unique_sleep, write_files

import hutch

CODING = ("--profile", "coding")
COMMIT = "git -c user.name=dev -c user.email=dev@example.test commit -q --allow-empty -m change"


def on_host(directory, line):
    return subprocess.check_output(line, shell=True, cwd=directory, text=True)


def tree(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*"))


@pytest.fixture
def project(workspace):
    on_host(workspace, f"git init -q && {COMMIT}")
    return workspace


@pytest.mark.everywhere
def test_it_is_at_its_own_path(cli, workspace):
    write_files(workspace, {"uploads/avatar": "old"})
    line = f"pwd; echo new >uploads/avatar; cat /workspace/uploads/avatar; ls {workspace.parent}"
    assert cli.ok("run", *CODING, "-w", workspace, line) == f"{workspace}\nnew\nwork\n"
    assert (
        cli.ok("run", *CODING, "-w", workspace, "--cwd", "uploads", "pwd")
        == f"{workspace}/uploads\n"
    )
    assert cli.run("-w", workspace, f"ls {workspace}")["exit_code"] == 2
    covering = cli.error("run", *CODING, "-w", workspace, "-u", __file__, "true")
    assert "project's own" in covering["message"]


def test_its_virtualenv_works(cli, workspace):
    on_host(workspace, "/usr/bin/python3 -m venv --without-pip .venv")
    line = "source .venv/bin/activate && python -c 'import sys; print(sys.prefix)'"
    assert cli.ok("run", *CODING, "-w", workspace, line) == f"{workspace}/.venv\n"


HOOK = "printf '#!/bin/sh\\ntouch planted\\n' >{0}/pre-commit && chmod +x {0}/pre-commit"
PLANTS = {
    "hook": HOOK.format(".git/hooks"),
    "other path": HOOK.format("/workspace/.git/hooks"),
    "config": f"mkdir h && {HOOK.format('h')} && git config core.hooksPath h",
    "renamed hooks": f"mv .git/hooks .git/old && mkdir .git/hooks && {HOOK.format('.git/hooks')}",
    "renamed parent": f"mv .git old && cp -r old .git && {HOOK.format('.git/hooks')}",
    "common directory": f"cp -r .git other && {HOOK.format('other/hooks')} && echo ../other >.git/commondir",
}


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
@pytest.mark.parametrize("profile", ["coding", "default"])
def test_a_hook_cannot_be_planted(cli, project, plant, profile):
    """The default profile protects nothing, and is the control."""
    cli.run("--profile", profile, "-w", project, plant)
    on_host(project, COMMIT)
    assert (project / "planted").exists() == (profile == "default")


def test_git_works_on_both_sides_and_nothing_is_left(cli, project):
    on_host(project, "rm -r .git/hooks")
    cli.ok("run", "-s", "s", *CODING, "-w", project, "--background", unique_sleep())
    cli.ok("run", "-s", "s", f"touch new && git add new && {COMMIT} && git switch -qc side")
    assert (
        on_host(project, f"{COMMIT} && git status -sb && git rev-list --count HEAD")
        == "## side\n3\n"
    )
    assert cli.run("-s", "s", "mkdir -p .git/hooks && touch .git/hooks/x")["exit_code"] == 1
    assert ".git/config" in cli.run("-s", "s", "git config a.b c")["hints"][0]
    cli.ok("session", "delete", "s")
    assert not {"hooks", "commondir"} & {path.name for path in (project / ".git").iterdir()}
    assert (project / "new").exists()


@pytest.fixture
def guarded(cli):
    return cli.policy(
        'profile = "coding"\n[filesystem]\nprotect = ["a/b/locked", "link", "absent/file"]\n'
        'hide = [".env", "conf/keys", "missing"]'
    )


FILES = {
    "a/b/locked": "fixed",
    "link": Path("real/target"),
    "real/target": "fixed",
    ".env": "canary",
    "conf/keys/key": "canary",
}


@pytest.mark.everywhere
def test_protected_and_hidden_paths(cli, workspace, guarded):
    write_files(workspace, FILES)
    before = tree(workspace)
    changes = "echo >a/b/locked,rm a/b/locked,mv a moved,mv a/b moved,ln a/b/locked hard,echo >link,rm link,mv real moved,mkdir -p absent/file,rmdir absent,echo >.env,mv .env moved,mv conf moved"
    reads = "cat .env,cat conf/keys/key,ls conf/keys,chmod 600 .env,ln .env hard"
    for directory in workspace, "/workspace":
        tries = [
            f"({line}) && echo '{line}'; rm -rf moved" for line in f"{changes},{reads}".split(",")
        ]
        result = cli.run("-p", guarded, "-w", workspace, "--cwd", directory, "\n".join(tries))
        assert result["stdout"] == ""
    assert tree(workspace) == before and (workspace / ".env").read_text() == "canary"
    assert cli.ok("run", *CODING, "-w", workspace, "cat .env; mv a moved") == "canary"


def test_the_file_api_and_changes_see_the_same(cli, workspace, guarded, tmp_path):
    write_files(workspace, FILES)
    result = cli.run(
        "-s", "s", "-p", guarded, "-w", workspace, "--changes", "touch a/b/new; cat .env"
    )
    assert result["changes"] == [{"path": "a/b/new", "kind": "created"}]
    assert "hides .env" in result["hints"][0]
    assert cli.error("files", "get", "s", ".env", "-")["code"] == "permission_denied"
    for arguments in ("put", "s", "-", "a/b/locked"), ("rm", "s", "a"), ("put", "s", "-", ".env"):
        cli.error("files", *arguments)
    cli.ok("files", "get", "s", ".", tmp_path / "copy")
    assert "a/b/locked" in tree(tmp_path / "copy")
    assert not {".env", "conf/keys/key"} & set(tree(tmp_path / "copy"))


def test_a_file_that_the_host_replaces_or_adds_is_still_hidden(cli, workspace, guarded):
    write_files(workspace, FILES)
    watch = "while ! cat .env; do sleep 0.5; done"
    cli.ok("run", "-s", "s", "-p", guarded, "-w", workspace, "--background", watch)
    on_host(workspace, "echo canary >draft && mv draft .env")
    eventually(lambda: not cli.json("session", "show", "s")["running"])
    cli.ok("session", "start", "s")
    (workspace / "missing").write_text("canary")
    assert cli.run("-s", "s", "cat .env missing")["stdout"] == ""


def test_in_a_sessions_own_workspace_they_apply_once_they_exist(cli):
    cli.ok(
        "session", "create", "s", "-p", cli.policy('filesystem = { protect = ["p"], hide = ["h"] }')
    )
    cli.ok("session", "start", "s")
    for name in "p", "h":
        cli.ok("files", "put", "s", "-", name, input=name.encode())
    assert cli.run("-s", "s", "echo x >p; cat h p")["stdout"] == "p"


def test_two_sandboxes_share_the_placeholders(cli, project):
    before = tree(project)
    cli.ok("run", "-s", "s", *CODING, "-w", project, "--background", unique_sleep())
    cli.ok("run", *CODING, "-w", project, "true")
    assert cli.json("session", "jobs", "s")["jobs"][0]["running"]
    cli.ok("session", "stop", "s")
    assert tree(project) == before


def test_a_kept_session_stays_with_its_directory(cli, workspace, tmp_path):
    cli.ok("run", "-s", "s", "-w", workspace, "echo 1 >file; echo 2 >~/file")
    assert cli.ok("run", "-s", "s", "cat file ~/file") == "1\n2\n"
    assert cli.json("session", "show", "s")["workspace"] == str(workspace)
    (other := tmp_path / "other").mkdir()
    assert cli.error("run", "-s", "s", "-w", other, "true")["code"] == "policy_conflict"
    assert "your own" in cli.error("session", "snapshot", "s", "name")["message"]
    workspace.rename(moved := tmp_path / "moved")
    workspace.symlink_to(other)
    assert "no longer" in cli.error("run", "-s", "s", "true")["message"]
    workspace.unlink()
    moved.rename(workspace)
    cli.ok("session", "delete", "s")
    assert tree(workspace) == ["file"]


@pytest.mark.parametrize("path", ["/etc", "../up", ".", "*.pem", "uploads/a", "~/x"])
def test_a_path_that_cannot_be_guarded_is_refused(cli, path):
    error = cli.error("run", "-p", cli.policy(f'filesystem.hide = ["{path}"]'), "true")
    assert error["code"] == "invalid_policy" and path in error["message"]


def test_a_repository_that_appears_later_is_protected(cli, workspace):
    cli.ok("run", "-s", "s", *CODING, "-w", workspace, "--background", "sleep 300")
    cli.ok("run", "-s", "s", "git init -q && echo >.git/hooks/control")
    assert cli.run("-s", "s", "echo >.git/hooks/pre-commit")["exit_code"] == 1


def test_a_command_hears_why_its_sandbox_stopped(project):
    with (
        hutch.Session(policy=hutch.Policy(profile="coding"), workspace=project) as box,
        ThreadPoolExecutor() as pool,
    ):
        result = pool.submit(box.run, "touch begun; sleep 300")
        eventually((project / "begun").exists)
        on_host(project, "git config user.name other")
        assert "replaced a protected" in result.result().for_model()
