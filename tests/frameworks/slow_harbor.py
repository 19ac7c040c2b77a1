"""Harbor's own runner on small tasks, and the parts of its interface that those do not reach."""

import json
import os
import subprocess
import sys
from pathlib import Path

import oci
import pytest
import pytest_asyncio
import tomllib
from harbor.models.task.config import EnvironmentConfig
from harbor.models.trial.paths import TrialPaths
from harness import PATIENCE, ROOT, write_files
from manual import code_blocks
from upstreams import upstream

from hutch.integrations.harbor import HutchEnvironment

pytestmark = pytest.mark.root

PAGE = ROOT / "docs/harnesses.md"
OFFLINE_TASK = '[environment]\nnetwork_mode = "no-network"\ndocker_image = "debian"\n'


class Trial:
    def __init__(self, directory):
        self.directory = directory
        result = json.loads((directory / "result.json").read_text())
        self.reward = ((result["verifier_result"] or {}).get("rewards") or {}).get("reward")
        self.exception = result["exception_info"]

    def log(self, name="agent/oracle.txt"):
        return (self.directory / name).read_text()


@pytest.fixture(autouse=True)
def no_outer_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def harbor(debian, tmp_path):
    """Runs a task whose reward is 1 if `check` succeeds. Gives what was printed, and the trials."""

    def harbor(toml, *options, solution="true", check="true", agent="oracle", files=None):
        verdict = f"if {check}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt"
        task = {
            "task.toml": toml,
            "instruction.md": "Do it.\n",
            "solution/solve.sh": f"#!/bin/bash\n{solution}\n",
            "tests/test.sh": f"#!/bin/bash\n{verdict}\n",
        }
        write_files(tmp_path / "task", task | (files or {}))
        (tmp_path / "task/environment").mkdir(exist_ok=True)
        program = [Path(sys.executable).with_name("harbor"), "run", "-p", tmp_path / "task"]
        program += ["-e", "hutch.integrations.harbor:HutchEnvironment", "-a", agent]
        done = subprocess.run(
            [*program, "-o", tmp_path / "jobs", *options],
            env=os.environ | {"HOME": str(tmp_path), "COLUMNS": "1000"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=5 * PATIENCE,
            check=False,
        )
        return done.stdout, [Trial(path.parent) for path in tmp_path.glob("jobs/*/*/result.json")]

    return harbor


@pytest.fixture
def trial(harbor):
    def trial(*arguments, **options):
        printed, trials = harbor(*arguments, **options)
        assert len(trials) == 1, printed
        return trials[0]

    return trial


@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_the_oracle_passes_and_doing_nothing_fails(debian, harbor, agent, reward):
    printed, trials = harbor(
        OFFLINE_TASK + 'workdir = "/project"',
        *("-k", "3"),
        agent=agent,
        files={"environment/add.sh": "#!/bin/sh\necho $(($1 - $2))\n"},
        # Each attempt fails if it sees another's work.
        solution="mkdir /once && sed 's/ - / + /' add.sh >/usr/bin/add && chmod +x /usr/bin/add",
        check="test -e add.sh && test $(add 40 2) = 42",
    )
    assert [(trial.reward, trial.exception) for trial in trials] == [(reward, None)] * 3, printed
    assert debian.json("session", "list")["sessions"] == []


def test_users_variables_and_the_directory_are_the_tasks(trial):
    toml = """
        agent.user = "daemon"
        verifier = { user = 2, env = { PYTHONPATH = "/checks" } }
        [environment]
        network_mode = "no-network"
        docker_image = "debian-app"
        env = { FROM_TASK = "a b" }
    """
    report = 'echo "$(whoami) $PWD $FROM_IMAGE $FROM_TASK $PYTHONPATH"'
    done = trial(toml, solution=report, check=f"{report} >&2 && ! touch /tests/forged 2>&-")
    assert done.reward == 1, done.exception
    assert done.log() == "daemon /app image a b \n"
    assert done.log("verifier/test-stdout.txt") == "bin /app image a b /checks\n"


def test_limits_are_the_tasks_and_outrank_the_policy_file(debian, trial):
    policy = debian.policy('limits = { memory = "2G", pids = 300 }')
    done = trial(
        OFFLINE_TASK + "cpus = 0.5\nmemory_mb = 128\nstorage_mb = 64",
        *("--no-delete", "--ek", f"policy={policy}"),
        solution="echo kept >/note; head -c 300M /dev/zero | tail -c 300M >/dev/null; echo ended $?",
    )
    assert done.log().endswith("ended 137\n")
    (kept,) = [session["id"] for session in debian.json("session", "list")["sessions"]]
    assert debian.ok("run", "-s", kept, "cat /note") == "kept\n"
    limits = debian.json("session", "show", kept)["policy"]["limits"]
    debian.ok("session", "delete", kept)
    assert limits.items() >= {"cpus": 0.5, "memory": "128MiB", "disk": "64MiB", "pids": 300}.items()


def test_an_agent_that_runs_out_of_time_is_killed_and_still_graded(trial):
    done = trial(
        "agent.timeout_sec = 3.9\n" + OFFLINE_TASK, solution="sleep 600", check="! pgrep -x sleep"
    )
    assert "timed out" in done.exception["exception_message"]
    assert done.reward == 1


def test_a_server_that_the_agent_leaves_running_is_there_for_the_verifier(trial):
    done = trial(OFFLINE_TASK, solution="nohup sleep 600 &", check="pgrep -x sleep >&2")
    assert done.reward == 1


@pytest.mark.parametrize(
    ("setting", "options", "reached"),
    [
        ('network_mode = "no-network"', [], []),
        ('network_mode = "allowlist"\nallowed_hosts = ["localhost"]', [], ["localhost"]),
        ('network_mode = "public"', ["--ek", 'public_hosts=["127.0.0.1"]'], ["127.0.0.1"]),
        ('network_mode = "public"', ["--ek", "public_hosts=[]"], []),
    ],
    ids=["none", "allowlist", "public", "public-with-no-hosts"],
)
def test_the_network_is_the_tasks(debian, trial, tmp_path, setting, options, reached):
    """The server has two names, and the policy file has a rule for each."""
    with upstream(tmp_path) as server:
        rule = f"[[network.allow]]\nports = [{server.port}]\nprivate = true\nhost = "
        policy = debian.policy(f'{rule}"localhost"\n{rule}"127.0.0.1"')
        fetch = f"curl --noproxy '' $host:{server.port}/v1/$host"
        done = trial(
            f'[environment]\ndocker_image = "debian"\n{setting}',
            *("--ek", f"policy={policy}", *options),
            solution=f"for host in localhost 127.0.0.1; do {fetch}; done",
        )
    assert done.reward == 1, done.exception
    assert [path.removeprefix("/v1/") for _, path, _ in server.seen] == reached, done.log()


def test_the_image_option_stands_in_for_a_dockerfile(trial):
    done = trial(
        'environment.network_mode = "no-network"',
        *("--ek", "image=debian-app"),
        files={"environment/Dockerfile": "FROM scratch\n"},
        solution="whoami",
    )
    assert (done.reward, done.log()) == (1, "app\n")


def test_an_image_that_the_home_lacks_is_pulled_and_kept(debian, harbor, tmp_path, monkeypatch):
    (tmp_path / "auth.json").write_text("{}")
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    layout = oci.umoci_image(tmp_path)
    with oci.registry(tmp_path) as address:
        reference = f"{address}/task:v1"
        plain = ["--dest-tls-verify=false", "--dest-no-creds"]
        oci.skopeo_copy(f"oci:{layout}", f"docker://{reference}", *plain)
        toml = OFFLINE_TASK.replace("debian", reference)
        # This image has only busybox, and so no bash.
        script = '#!/bin/sh\ntest "$GREETING" && echo 1 >/logs/verifier/reward.txt\n'
        task = {"agent": "nop", "files": {"tests/test.sh": script}}
        printed, trials = harbor(toml, "-k", "3", **task)
        assert [trial.reward for trial in trials] == [1] * 3, printed
    printed, trials = harbor(toml, "--job-name", "with-no-registry", **task)
    assert [trial.reward for trial in trials] == [1] * 4, printed
    debian.ok("image", "delete", reference)


DOCKERFILE = {"environment/Dockerfile": "FROM scratch\n"}
MOUNTS = '[{"type": "bind", "source": "/usr/share/doc", "target": "/doc"}]'
NARROWED = 'agent.network_mode = "allowlist"\nagent.allowed_hosts = ["localhost"]\n'


@pytest.mark.parametrize(
    ("toml", "options", "files", "message"),
    [
        ('environment.network_mode = "no-network"', [], DOCKERFILE, "cannot build a Dockerfile"),
        (OFFLINE_TASK, ["--force-build"], DOCKERFILE, "leave out --force-build"),
        (OFFLINE_TASK, [], {"environment/docker-compose.yaml": ""}, "has a docker-compose.yaml"),
        ('environment.docker_image = "debian"', [], {}, "asks for the whole internet"),
        (NARROWED + 'environment.docker_image = "debian"', [], {}, "cannot change network policy"),
        (OFFLINE_TASK + "gpus = 1", [], {}, "does not support GPU"),
        (OFFLINE_TASK, ["--mounts", MOUNTS], {}, "does not take Harbor's mounts"),
        (OFFLINE_TASK, ["--ek", "policy=/missing.toml"], {}, "/missing.toml: No such file"),
        (OFFLINE_TASK, ["--ek", "imag=debian"], {}, "Unknown option 'imag'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "=" not in value else "",
)
def test_what_cannot_be_honoured_is_refused(harbor, toml, options, files, message):
    printed, trials = harbor(toml, *options, files=files)
    assert [trial.reward for trial in trials] in ([], [None])
    assert message in (trials[0].exception["exception_message"] if trials else printed)


@pytest_asyncio.fixture
async def environment(debian, tmp_path):
    environment = HutchEnvironment(
        environment_dir=tmp_path / "none",
        environment_name="task",
        session_id="trial",
        trial_paths=TrialPaths(trial_dir=tmp_path / "trial"),
        task_env_config=EnvironmentConfig(docker_image="debian-app"),
        public_hosts=[],
        policy=debian.policy('limits.output = "64K"'),
    )
    await environment.start(force_build=False)
    yield environment
    await environment.stop(delete=True)


async def test_files_travel_with_roots_rights_and_keep_their_modes(environment, tmp_path):
    content = "long\n" * 100_000
    write_files(tmp_path / "in", {"a b/data": content, "link": Path("a b/data"), "tool": ""})
    (tmp_path / "in/tool").chmod(0o700)
    await environment.upload_dir(tmp_path / "in", "/root/new/in")
    await environment.upload_file(tmp_path / "in/tool", "/root/new")
    await environment.upload_file(tmp_path / "in/tool", "/root/other/renamed")
    listed = await environment.exec(
        "stat -c '%U %a' in/tool tool ../other/renamed", cwd="/root/new", user="root"
    )
    assert listed.stdout == "root 700\n" * 3

    await environment.exec("ln -s /etc/passwd /root/new/in/out; mkfifo /root/new/in/pipe", user=0)
    await environment.download_dir("/root/new/in", tmp_path / "back")
    await environment.download_file("/root/new/in/link", tmp_path / "made/data")
    assert sorted(os.listdir(tmp_path / "back")) == ["a b", "link", "tool"]
    assert (tmp_path / "back/link").read_text() == (tmp_path / "made/data").read_text() == content
    copies = await environment.exec("grep -rlx long /root /app /var/tmp /tmp /workspace", user=0)
    assert copies.stdout == "/root/new/in/a b/data\n"


async def test_the_policy_is_the_documented_one(environment):
    policy = (await environment.session.describe())["policy"]
    (block,) = [text for kind, text in code_blocks(PAGE.read_text()) if kind == "toml"]
    documented = tomllib.loads(block)
    # The fixture's policy file sets the output, and hutch writes 24h as a day.
    limits = documented.pop("limits") | {"output": "64KiB", "timeout": "1d"}
    assert policy.items() >= documented.items()
    assert policy["limits"].items() >= limits.items()


async def test_a_failed_download_says_why_and_leaves_no_file(environment, tmp_path):
    with pytest.raises(FileNotFoundError, match="/absent"):
        await environment.download_file("/absent", tmp_path / "out/file")
    with pytest.raises(FileNotFoundError, match="/absent"):
        await environment.download_dir("/absent", tmp_path / "out/folder")
    assert os.listdir(tmp_path / "out") == []


async def test_a_commands_timeout_and_output_callback(environment):
    with pytest.raises(RuntimeError, match="Command timed out after"):
        await environment.exec("sleep 600", timeout_sec=1)
    seen = []

    async def note(text, stream):
        seen.append((stream, text))

    with environment.scoped_output_callback(note):
        assert (await environment.exec("echo out; echo err >&2; exit 3")).return_code == 3
    assert seen == [("stdout", "out\n"), ("stderr", "err\n")]
