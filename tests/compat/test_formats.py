"""What a release has stored, every later one opens. Add fixtures here; never change one."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LOOK = "cat uploads/given.txt link ~/note /var/tmp/scratch; stat -c '%a %h' made; echo $GREETING"


@pytest.mark.root
def test_a_session_of_format_1(cli):
    (cli.home / "sessions").mkdir(parents=True, mode=0o700)
    subprocess.run(
        ["tar", "-xpf", HERE / "session-1.tar.gz", "--numeric-owner", "-C", cli.home / "sessions"],
        check=True,
    )
    assert cli.json("audit", "stored", "--check")["records"] == 8
    assert "to reach the network (files.invalid)" in cli.ok("audit", "stored")
    assert cli.ok("run", "-s", "stored", LOOK).split() == [
        "given",
        "second",
        "home",
        "tmp",
        "640",
        "2",
        "hello",
    ]
    assert cli.json("session", "show", "stored")["policy"]["limits"]["memory"] == "512MiB"
    cli.ok("session", "restore", "stored", "first")
    assert cli.ok("files", "get", "stored", "made", "-") == "first\n"
    assert cli.json("audit", "stored", "--check")["ok"]


def test_an_export_of_format_1(cli):
    cli.ok("session", "import", "copy", os.fspath(HERE / "export-1.tar"))
    assert cli.ok("run", "-s", "copy", LOOK).split() == [
        "given",
        "second",
        "home",
        "tmp",
        "640",
        "2",
    ]
