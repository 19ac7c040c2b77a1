"""E2B's JavaScript SDKs. `./dev test` installs them, from package.json."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("script", sorted(HERE.glob("*.test.js")), ids=lambda path: path.name)
def test_script(server, script):
    done = subprocess.run(["node", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "pass 0" not in done.stdout, done.stdout + done.stderr
