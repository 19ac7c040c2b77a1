"""Programs that were written against the release still work. Add programs here; never change one.

The one in TypeScript is run by typescript/test/released.test.js.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BIN, ROOT, Server

PROGRAMS = Path(__file__).parent / "released"


@pytest.fixture
def server(cli):
    with Server(cli.home) as started:
        yield started


@pytest.fixture
def check(cli, workspace):
    def run(*command):
        env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "HUTCH_HELPERS": str(BIN)}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, cwd=workspace, env=env, **options)
        assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr

    return run


def test_cpp(check, tmp_path):
    source, library = PROGRAMS / "program.cpp", BIN.parent / "libhutch.a"
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", f"-I{ROOT / 'include'}", "-pthread"]
    subprocess.run(
        [*compiler, source, library, "-larchive", "-lmd", "-o", tmp_path / "program"], check=True
    )
    check(tmp_path / "program")


def test_python(check, server):
    check(sys.executable, PROGRAMS / "program.py", server.url)


def test_http(check, server):
    check(PROGRAMS / "http.sh", server.url)


def test_the_command_line(check):
    check(PROGRAMS / "command_line.sh")
