"""mini-swe-agent's own programs, with its deterministic model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE

pytestmark = pytest.mark.root

CLASS = "hutch.integrations.mini_swe_agent.HutchEnvironment"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@pytest.fixture
def launch(debian, tmp_path):
    """Runs a program with a configuration in which the model gives `commands`."""

    def launch(program, commands, **environment):
        outputs = [
            {"role": "assistant", "content": "", "extra": {"actions": [{"command": command}]}}
            for command in commands
        ]
        model = {"model_class": "deterministic", "model_name": "scripted", "outputs": outputs}
        config = tmp_path / "config.yaml"
        config.write_text(
            json.dumps({"model": model | {"cost_per_call": 0}, "environment": environment})
        )
        own = {
            "MSWEA_CONFIGURED": "1",
            "MSWEA_GLOBAL_CONFIG_DIR": tmp_path,
            "HF_HOME": tmp_path / "hf",
        }
        return subprocess.run(
            [*program, "-c", config],
            env=os.environ
            | own
            | {"COLUMNS": "1000", "FORWARDED": "forwarded", "KEPT_OUT": "leaked"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=5 * PATIENCE,
            check=False,
        )

    return launch


@pytest.fixture
def mini(tmp_path):
    options = ["--environment-class", CLASS, "-c", "mini.yaml", "-o", tmp_path / "run.json"]
    return [
        Path(sys.executable).with_name("mini"),
        *options,
        "-y",
        "--exit-immediately",
        "-t",
        "Go.",
    ]


@pytest.fixture
def solve(launch, mini, tmp_path):
    """Gives the submission, and what the model saw of each command before it."""

    def solve(*commands, **environment):
        done = launch(mini, commands, **environment)
        assert done.returncode == 0, done.stdout + done.stderr
        run = json.loads((tmp_path / "run.json").read_text())
        assert run["info"]["exit_status"] == "Submitted"
        seen = [m for m in run["messages"] if "returncode" in m.get("extra", {})]
        return run["info"]["submission"], [json.loads(message["content"]) for message in seen]

    return solve


def test_it_mends_a_program_on_an_image(debian, solve):
    submission, seen = solve(
        "echo 'echo $(($1 - $2))' >/usr/bin/add; chmod +x /usr/bin/add",
        "echo checking; add 40 2 >&2; echo checked; test $(add 40 2) = 42",
        f"{SUBMIT}; false",
        "sed -i 's/ - / + /' /usr/bin/add",
        f"{SUBMIT}; add 40 2",
        image="debian",
    )
    assert seen[1] == {"returncode": 1, "output": "checking\n38\nchecked\n"}
    assert submission == "42\n"
    assert debian.run("--image", "debian", "test -e /usr/bin/add")["exit_code"] == 1


def test_its_settings_apply(debian, solve):
    submission, _ = solve(
        f"{SUBMIT}; echo $(whoami) $PWD $PYTHONPATH $FORWARDED $KEPT_OUT $FROM_IMAGE $FROM_POLICY",
        image="debian-app",
        user="daemon",
        cwd="/usr",
        env={"PYTHONPATH": "/lib"},
        forward_env=["FORWARDED", "NOT_SET"],
        policy=debian.policy('environment.FROM_POLICY = "policy"'),
    )
    assert submission == "daemon /usr /lib forwarded image policy\n"


def test_a_timeout_is_told_to_the_model_which_goes_on(solve):
    _, (seen,) = solve("sleep 600", SUBMIT, image="debian", timeout=5)
    assert seen["returncode"] == -1
    assert "timed out" in seen["exception_info"]


def test_with_no_image_it_has_the_hosts_programs(debian, solve):
    policy = debian.policy('profile = "default"\nlimits.timeout = "10m"')
    assert solve(f"{SUBMIT}; whoami; pwd", timeout=3600, policy=policy)[0] == "agent\n/workspace\n"


def test_a_setting_that_only_docker_has_is_refused(launch, mini):
    done = launch(mini, [SUBMIT], image="debian", run_args=["--privileged"])
    assert done.returncode != 0
    assert "run_args\n  Extra inputs are not permitted" in done.stderr


def test_the_swebench_runner_gives_each_instance_its_image(debian, launch, tmp_path):
    (tmp_path / "set").mkdir()
    with (tmp_path / "set/test.jsonl").open("w") as rows:
        for name in ("first", "second"):
            # Its configuration works in /testbed, and counts on BASH_ENV to read this file.
            prepare = f"mkdir /testbed; echo {name} >/testbed/name; echo ACTIVE=yes >/root/.bashrc"
            debian.ok("run", "-s", name, "--image", "debian", prepare)
            debian.ok("session", "commit", name, f"task-{name}")
            debian.ok("session", "delete", name)
            row = {"instance_id": name, "image_name": f"task-{name}", "problem_statement": "Go."}
            print(json.dumps(row), file=rows)
    program = [sys.executable, "-m", "hutch.integrations.mini_swe_agent", "swebench"]
    program += ["--subset", tmp_path / "set", "--split", "test", "-o", tmp_path / "out"]
    done = launch(
        [*program, "-w", "2", "-c", "swebench.yaml"], [f"{SUBMIT}; echo $(<name) $ACTIVE"]
    )
    assert done.returncode == 0, done.stdout + done.stderr
    predictions = json.loads((tmp_path / "out/preds.json").read_text())
    patches = {name: prediction["model_patch"] for name, prediction in predictions.items()}
    assert patches == {"first": "first yes\n", "second": "second yes\n"}, done.stdout
