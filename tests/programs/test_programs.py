"""An installed program gives the same output inside a sandbox as it does on the host.

Each file in jobs/ is a Bash script that prints what it made. Its first comment lines may say:

    # needs: PACKAGE...    the Debian packages that scripts/program-packages prints
    # flags: FLAG...       options for `hutch run`
    # tolerates: LAYER...  layers that may appear in `blocked`
    # quick                it runs by default; HUTCH_ALL_PROGRAMS=1 adds the other jobs
"""

import itertools
import os
import pwd
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import SLOWDOWN, blocked


def header(job):
    comments = itertools.takewhile(lambda line: line.startswith("#"), job.read_text().splitlines())
    fields = (line.removeprefix("# ").partition(":") for line in comments)
    return {key: value.split() for key, _, value in fields}


JOBS = [
    job
    for job in sorted((Path(__file__).parent / "jobs").glob("*.sh"))
    if "quick" in header(job) or os.environ.get("HUTCH_ALL_PROGRAMS") == "1"
]


def run_on_host(script):
    """Runs `script` as an ordinary user with an empty home directory and no network but loopback."""
    # Only its owner can enter pytest's own temporary directory.
    with tempfile.TemporaryDirectory(prefix="job-", dir="/var/tmp") as top:
        work, home, tmp = (Path(top, name) for name in ("work", "home", "tmp"))
        for directory in work, home, tmp:
            directory.mkdir()

        # The PID namespace ends any server that a failed job leaves running.
        unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        setpriv = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            setpriv += [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
            for directory in top, work, home, tmp:
                os.chown(directory, user.pw_uid, user.pw_gid)
        else:
            unshare += ["--map-current-user", "--keep-caps"]

        with_loopback = ["sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]
        return subprocess.run(
            [*unshare, *with_loopback, *setpriv, "bash", "-c", script],
            cwd=work,
            env={
                "PATH": f"/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:{home}/.local/bin",
                "LANG": "C.UTF-8",
                "HOME": str(home),
                "TMPDIR": str(tmp),
                # An ordinary user needs this for `npm install -g`. A sandbox has to provide its own.
                "NPM_CONFIG_PREFIX": f"{home}/.local",
            },
            umask=0o022,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=120 * SLOWDOWN,
            check=False,
        )


@pytest.mark.parametrize("job", JOBS, ids=lambda path: path.stem)
def test_output_is_the_same_as_on_the_host(cli, job):
    script, fields = job.read_text(), header(job)
    outside = run_on_host(script)
    assert outside.returncode == 0, f"The job fails on the host:\n{outside.stderr}"
    assert outside.stdout.strip()

    # A program may look for an optional helper. The comparison with the host shows a missing one.
    cli.needs_every_tool = False
    inside = cli.run(*fields.get("flags", []), script)
    assert inside["exit_code"] == 0, f"{inside['stderr']}\n{blocked(inside)}"
    assert inside["stdout"] == outside.stdout, inside["stderr"]
    tolerated = fields.get("tolerates", [])
    assert [entry for entry in blocked(inside) if entry[0] not in tolerated] == []
