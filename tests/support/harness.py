"""Drives the built programs as a user would."""

import contextlib
import itertools
import json
import os
import random
import re
import subprocess
import time
from pathlib import Path

import own_cgroup

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("HUTCH_TEST_BIN", ROOT / "build/release/bin"))

# An emulated guest is this many times slower.
SLOWDOWN = int(os.environ.get("HUTCH_TEST_SLOWDOWN", "1"))
# How many seconds a test waits for something that has to happen. Only a failing test waits so long.
PATIENCE = 60 * SLOWDOWN

# What Bash and Dash say of a program that is not installed.
MISSING_TOOL = re.compile(rb"line \d+: \S+: command not found|sh: \d+: \S+: not found")


class Hutch:
    program = str(BIN / "hutch")
    wrapper = ()
    # A test that expects a command to be stopped would also pass if its program were missing.
    needs_every_tool = True

    def __init__(self, home, scratch):
        self.home = home
        self.scratch = scratch
        self.numbers = itertools.count()

    def __call__(self, *arguments, input=b"", env=None, wrapper=(), **options):
        options.setdefault("timeout", 2 * PATIENCE)
        done = subprocess.run(
            [*wrapper, *self.wrapper, self.program, *map(os.fspath, arguments)],
            input=input,
            capture_output=True,
            env={**os.environ, **(env or {})},
            check=False,
            **options,
        )
        if self.needs_every_tool and arguments[:1] == ("run",):
            assert not MISSING_TOOL.search(done.stdout + done.stderr), done
        return done

    def spawn(self, *arguments, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        return subprocess.Popen(
            [*self.wrapper, self.program, *map(os.fspath, arguments)], **options
        )

    def ok(self, *arguments, **options):
        done = self(*arguments, **options)
        assert done.returncode == 0, done
        return done.stdout.decode(errors="surrogateescape")

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        done = self(*arguments, "--json", **options)
        assert done.returncode == 125, done
        return json.loads(done.stdout)["error"]

    def run(self, *arguments, **options):
        done = self("run", "--json", *arguments, **options)
        result = json.loads(done.stdout)
        assert done.returncode == result.get("exit_code"), result
        return result

    def policy(self, toml):
        path = self.scratch / f"policy-{next(self.numbers)}.toml"
        path.write_text(toml)
        return str(path)


def blocked(result):
    return [(entry["layer"], entry["action"], entry["target"]) for entry in result["blocked"]]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds * SLOWDOWN
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def cgroups():
    found = set()
    for top in own_cgroup.tops:
        for parent, names, _ in os.walk(top):
            found.update(f"{parent}/{n}" for n in names if re.match(r"hutch(-\d|\.)", n))
    return found


def unique_sleep():
    """A command that `running` can tell from any other, and that ends by itself."""
    return f"sleep 300.{random.SystemRandom().randrange(10**9)}"


def running(text):
    """The processes on the host that have `text` in their command line, less other workers'."""
    pids = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if text.encode() in path.read_bytes().replace(
                b"\0", b" "
            ) and not own_cgroup.is_another_workers(path.parent):
                pids.append(int(path.parent.name))
    return pids


def asleep(sleep):
    """The processes that have become `sleep`. Unlike `running`, it leaves out their shells."""
    pids = []
    for pid in running(sleep):
        with contextlib.suppress(OSError):
            if (
                Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")[:-1]
                == sleep.split()
            ):
                pids.append(pid)
    return pids


def remove_tree(path):
    subprocess.run(["chmod", "-R", "u+rwX", path], check=False)
    subprocess.run(["rm", "-rf", path], check=True)


def python(code):
    """Arguments that run `code` with the system's Python."""
    return ["--", "python3", "-c", code]


class Server:
    """A `hutch serve`, which is ready once this has been made."""

    def __init__(self, home, *arguments, token=None):
        self.log = Path(f"{home}.log")
        self.token = token
        env = {**os.environ, "HUTCH_HOME": str(home), "HUTCH_TOKEN": token or ""}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [Hutch.program, "serve", *map(str, arguments)], env=env, stderr=log
            )
        eventually(lambda: "\n" in self.log.read_text())
        self.url = json.loads(self.log.read_text().splitlines()[0])["address"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(PATIENCE) in (0, -9), self.log.read_text()[-3000:]


def write_files(root, files):
    """Makes each file beneath `root`. Content that is a Path makes a symlink."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content)
