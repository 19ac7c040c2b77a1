"""hutch in real Docker and rootless Podman, started by the command lines in docs/containers.md.

It needs the engines that scripts/start-engines installs, so scripts/test-hosts runs it in a guest.
"""

import json
import re
import shlex
import subprocess

import pytest
from harness import ROOT, SLOWDOWN, blocked

PAGE = (ROOT / "docs/containers.md").read_text().replace("\\\n", "")
HEADINGS = {"docker": "Docker before 28", "podman": "Rootless Podman"}
WITHOUT_SYS_ADMIN = re.search(r"`(setpriv\s[^`]*)`", PAGE)[1].split()

# These make a mount namespace of their own, which the root of a Podman container may not.
NEED_SYS_ADMIN = ["on_a_mount_with_other_flags", "dockers_restrictions"]


def documented(heading, start):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return shlex.split(re.search(f"^{start} .*", section, re.M)[0].replace("$PWD", str(ROOT)))


class Engine:
    def __init__(self, name):
        self.name = name

    def call(self, command, cwd=ROOT):
        if self.name == "podman":
            line = f"cd {cwd} && {shlex.join(map(str, command))}"
            command = ["runuser", "--login", "tester", "--command", line]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(command, cwd=cwd, check=False, **options)

    def ok(self, command, **options):
        done = self.call(command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def build(self):
        (deb,) = (context := ROOT / "context").glob("build/packages/*.deb")
        arguments = ["BASE=localhost/base", f"DEB={deb.relative_to(context)}"]
        command = documented("The image", f"{self.name} build")
        command.append("--network=none")
        self.ok(command + [f"--build-arg={argument}" for argument in arguments], cwd=context)

    def command_line(self, *command, without=None):
        """The documented line, with `command` in place of `hutch verify`."""
        words = documented(HEADINGS[self.name], f"{self.name} run")
        assert words[-2:] == ["hutch", "verify"]
        if without:
            del words[words.index(without) - 1 : words.index(without) + 1]
        return [*words[:-2], *command]

    def pytest(self, *arguments):
        variables = [
            "HUTCH_TEST_BIN=/usr/libexec/hutch",
            f"HUTCH_TEST_SLOWDOWN={SLOWDOWN}",
            "CI=1",
            "TMPDIR=/var/lib/hutch",
        ]
        if self.name == "podman":
            arguments += ("-k", " and ".join(f"not {name}" for name in NEED_SYS_ADMIN))
        # The tests' directories are on a volume, where Docker can map IDs.
        pytest = ["python3", "-m", "pytest", "-q", "--basetemp=/var/lib/hutch/tests", *arguments]
        print(self.ok(self.command_line("env", "-C", "/work", *variables, *pytest)))


def built(name):
    engine = Engine(name)
    engine.build()
    return engine


@pytest.fixture(scope="module")
def docker():
    return built("docker")


@pytest.fixture(scope="module")
def podman():
    return built("podman")


@pytest.fixture(params=HEADINGS)
def engine(request):
    return request.getfixturevalue(request.param)


def test_containment(engine):
    engine.pytest("tests/cli/test_containment.py")


def test_docker_with_its_default_capabilities(docker):
    """This is also the state that Docker 28's flags are meant to give."""
    script = r"""mkdir /mine
        hutch run --json -w /mine true >refusal || cat refusal
        eval "$(grep -o 'chown[^`]*' refusal)"
        echo given >upload
        hutch run -w /mine -u upload 'cp uploads/upload made'
        stat -c %u /mine/made
        hutch verify >&2"""
    output = docker.ok(docker.command_line(*WITHOUT_SYS_ADMIN, "sh", "-ec", script))
    refusal, owner = output.strip().rsplit("\n", 1)
    assert "CAP_SYS_ADMIN" in json.loads(refusal)["error"]["message"]
    assert owner == "1000"


def test_thorough_each_flag_is_needed_and_is_named_when_missing(engine):
    line = engine.command_line()
    flags = [line[i + 1] for i, word in enumerate(line) if word in ("--security-opt", "--cap-add")]
    assert flags
    for flag in flags:
        done = engine.call(engine.command_line("hutch", "run", "--json", "true", without=flag))
        assert done.returncode == 125, (flag, done)
        assert flag in json.loads(done.stdout)["error"]["hint"], done.stdout


def test_thorough_a_disk_limit_is_refused_with_a_fix_that_works(engine):
    script = """hutch run --json --disk 8M true >refusal || grep -o 'limits.disk_enforcement = [^.]*' refusal |
            tr -d '\\\\' >policy.toml
        hutch run --json -p policy.toml --disk 8M 'head -c 20M /dev/zero >large; sleep 60' || true"""
    # With that capability, Docker's root can use the project quotas of the guest's disk.
    prefix = WITHOUT_SYS_ADMIN if engine.name == "docker" else []
    result = json.loads(engine.ok(engine.command_line(*prefix, "sh", "-ec", script)))
    assert blocked(result) == [("limit", "disk", "8MiB")]


def test_thorough_what_runs_everywhere(engine):
    engine.pytest(
        *(f"tests/cli/test_{name}.py" for name in ("run", "files", "sessions", "blocked")),
        # A container has no loop devices, which the tests that need root use.
        *("-m", "everywhere and not root"),
    )
