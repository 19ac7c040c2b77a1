"""What hutch has put on the disk by the time that it answers."""

import os
import re
import subprocess

from harness import BIN


def test_a_new_session_is_synced_before_it_gets_its_name(cli, workspace, tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "-y", "-e", "trace=fsync,renameat2", "-o", trace]
    subprocess.run([*strace, BIN / "hutch", "session", "create", "s", "-w", workspace], check=True)
    calls = re.findall(r"^(\w+)\(\d+<(.*?)>.* = 0$", trace.read_text(), re.MULTILINE)
    *files, draft, moved, parent = [(call, os.path.basename(path)) for call, path in calls]
    assert set(files) == {("fsync", name) for name in ("policy.toml", "session", "workspace.path")}
    assert draft[0] == "fsync" and draft[1].startswith("scratch-")
    assert (moved, parent) == (("renameat2", "run"), ("fsync", "sessions"))
