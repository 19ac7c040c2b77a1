import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BIN


@pytest.fixture
def call(cli, workspace):
    def run(*command, input="", **variables):
        # So `python3` is one that can import hutch.
        path = f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = {**os.environ, "PATH": path, **variables}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=workspace, env=env, input=input, check=False, **options)

    return run
