"""Replacing a kept session's policy, wider or narrower."""

import json
import os
import shutil

import pytest
from harness import asleep, blocked, eventually, running, unique_sleep


def replace(cli, toml):
    cli.ok("session", "set-policy", "s", "-p", cli.policy(toml))


def refusal(cli, toml):
    return cli.error("session", "set-policy", "s", "-p", cli.policy(toml))


def shown(cli):
    return cli.json("session", "show", "s")


def policy_records(cli):
    lines = (cli.home / "sessions/s/audit.jsonl").read_text().splitlines()
    return [record for record in map(json.loads, lines) if record["event"] == "policy"]


def start_sleeper(cli):
    sleep = unique_sleep()
    cli.ok("session", "start", "s")
    cli.ok("run", "-s", "s", "--background", sleep)
    eventually(lambda: asleep(sleep))
    return sleep


@pytest.mark.everywhere
def test_a_running_sandbox_takes_wider_and_narrower_limits(cli):
    cli.ok("session", "create", "s", "--memory", "64M", "--pids", "50", "--cpus", "1")
    sleep = start_sleeper(cli)
    take = ["-s", "s", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1"]
    assert cli.run(*take)["outcome"] == "out_of_memory"
    cli.ok("session", "set-policy", "s", "--memory", "512M", "--cpus", "4")
    assert cli.run(*take)["exit_code"] == 0
    cli.ok("session", "set-policy", "s", "--memory", "64M")
    assert cli.run(*take)["outcome"] == "out_of_memory"
    assert asleep(sleep) and shown(cli)["policy"]["limits"]["pids"] == 50


def test_a_new_variable_keeps_jobs_and_a_removed_one_leaves_no_process_with_it(cli):
    cli.ok("session", "create", "s")
    sleep = start_sleeper(cli)
    cli.ok("python", "-s", "s", "x = 1")
    replace(cli, "limits.pids = 600")
    assert cli.json("python", "-s", "s", "x")["value"] == "1"
    replace(cli, 'environment.ADDED = "yes"')
    assert asleep(sleep) and cli.ok("run", "-s", "s", "echo $ADDED") == "yes\n"
    cell = cli.json("python", "-s", "s", "import os; os.environ['ADDED']")
    assert (cell["value"], cell["state_lost"]) == ("'yes'", True)
    replace(cli, "")
    assert not running(sleep) and cli.ok("run", "-s", "s", "echo $ADDED") == "\n"


def test_the_audit_log_says_what_changed_and_has_no_value_of_a_variable(cli, workspace):
    cli.ok("session", "create", "s", "-p", cli.policy('environment = {A = "1", B = "2", C = "3"}'))
    new = f"""limits.memory = "8G"
        environment = {{A = "1", B = "the-new-value", D = "4"}}
        filesystem.mounts = [{{source = "{workspace}", target = "/data"}}]"""
    replace(cli, new)
    replace(cli, new)
    _, record = policy_records(cli)
    assert record["reason"] == "replaced" and "the-new-value" not in json.dumps(record)
    assert record["differences"] == [
        'limits.memory: "4GiB" -> "8GiB"',
        "filesystem.mounts: added /data",
        "environment: changed B, removed C, added D",
    ]
    assert "policy replaced" in cli.ok("audit", "s")
    cli.ok("audit", "s", "--check")


def test_the_hint_of_a_conflict_leads_to_a_command_that_works(cli):
    cli.ok("session", "create", "s", "--profile", "strict")
    wider = cli.policy('profile = "coding"\nlimits.memory = "8G"')
    hint = cli.error("run", "-s", "s", "-p", wider, "true")["hint"]
    cli.ok(*hint.split("`")[1].replace("FILE", wider).split()[1:])
    assert cli.run("-s", "s", "-p", wider, "cp /bin/true /tmp && /tmp/true")["exit_code"] == 0


def test_a_refused_policy_changes_nothing(cli):
    cli.ok("run", "-s", "s", "head -c 5M /dev/zero >kept")
    sleep, before = start_sleeper(cli), shown(cli)["policy"]
    for toml, code in {
        'filesystem.mounts = [{source = "/absent"}]': "invalid_policy",
        'tools = ["absent"]': "invalid_policy",
        'filesystem.image = "other"': "policy_conflict",
        'limits.disk = "2M"\nlimits.disk_enforcement = "watchdog"': "no_space",
        'limits.disk = "2M"': "no_space",
    }.items():
        assert refusal(cli, f"limits.pids = 77\n{toml}")["code"] == code
    if os.geteuid() != 0:
        assert refusal(cli, 'limits.disk = "16M"')["code"] == "host_not_ready"
    assert cli.error("session", "set-policy", "s")["code"] == "invalid_argument"
    assert asleep(sleep) and shown(cli)["policy"] == before and len(policy_records(cli)) == 1


@pytest.mark.parametrize("enforcement", [pytest.param("hard", marks=pytest.mark.root), "watchdog"])
def test_a_disk_cap_is_added_raised_lowered_and_removed(cli, enforcement):
    def cap(size):
        return f'limits.disk = "{size}"\nlimits.disk_enforcement = "{enforcement}"'

    cli.ok("run", "-s", "s", "head -c 5M /dev/zero >kept; echo home >~/kept")
    cli.ok("session", "snapshot", "s", "early")
    for toml, limit in (cap("16M"), "16MiB"), (cap("64M"), None), (cap("12M"), "12MiB"), ("", None):
        replace(cli, toml)
        result = cli.run("-s", "s", "head -c 20M /dev/zero >filler")
        assert blocked(result) == ([("limit", "disk", limit)] if limit else [])
        cli.ok("files", "rm", "s", "filler")
        assert refusal(cli, cap("2M"))["code"] == "no_space"
        cli.ok("session", "restore", "s", "early")
        assert cli.ok("run", "-s", "s", "wc -c <kept; cat ~/kept").split() == ["5242880", "home"]
    assert shown(cli)["disk"]["enforcement"] == "none"


def test_a_directory_of_your_own_can_get_only_the_watchdog(cli, workspace):
    cli.ok("session", "create", "s", "-w", workspace)
    assert "watchdog" in refusal(cli, 'limits.disk = "16M"')["hint"]
    replace(cli, 'limits.disk = "16M"\nlimits.disk_enforcement = "watchdog"')
    assert blocked(cli.run("-s", "s", "head -c 20M /dev/zero >a")) == [("limit", "disk", "16MiB")]


@pytest.mark.parametrize("gone", ["mount", "tool", "credential"])
def test_a_policy_that_no_longer_works_can_be_exported_from_and_replaced(cli, tmp_path, gone):
    (folder := cli.home / "tools" if gone == "tool" else tmp_path / "folder").mkdir()
    (folder / "own.toml").write_text('description = "a tool"')
    toml = {
        "mount": f'filesystem.mounts = [{{source = "{folder}", target = "/data"}}]',
        "tool": 'tools = ["own"]',
        "credential": '[[network.allow]]\nhost = "api.test"\n'
        f'credential = {{header = "X-Key", from_file = "{folder}/own.toml"}}',
    }[gone]
    cli.ok("run", "-s", "s", "-p", cli.policy(toml), "echo kept >file")
    shutil.rmtree(folder)
    assert cli.error("run", "-s", "s", "true")
    cli.ok("session", "show", "s")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    replace(cli, "")
    assert cli.ok("run", "-s", "s", "cat file") == "kept\n"


def test_a_session_keeps_its_image(cli):
    cli.ok("run", "-s", "first", "echo prepared >file")
    cli.ok("session", "commit", "first", "one")
    cli.ok("session", "commit", "first", "two")
    cli.ok("session", "create", "s", "--image", "one")
    assert "never changes" in refusal(cli, 'filesystem.image = "two"')["message"]
    replace(cli, "limits.pids = 77")
    assert shown(cli)["policy"]["filesystem"]["image"] == "one"
    assert cli.ok("run", "-s", "s", "cat file") == "prepared\n"
