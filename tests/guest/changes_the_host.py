"""Tests that change the whole host. scripts/test-hosts runs them as root, in a guest with systemd."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BIN, ROOT, eventually

pytestmark = pytest.mark.usefixtures("only_in_a_guest")


@pytest.fixture
def only_in_a_guest():
    assert "guest_init=systemd" in Path("/proc/cmdline").read_text()


def as_tester(line):
    script = f"export PATH={BIN}:$PATH HUTCH_HOME=/scratch/tester-home; {line}"
    return subprocess.run(
        ["runuser", "-l", "tester", "-c", script], capture_output=True, text=True, check=False
    )


def test_root_under_systemd_needs_no_scope(cli):
    assert [check for check in cli.json("verify")["checks"] if not check["ok"]] == []
    assert ".scope" not in cli.ok("run", "cat /proc/self/cgroup")


def test_setup_shows_its_changes_and_then_mends_the_host(cli):
    Path("/proc/sys/kernel/unprivileged_userns_clone").write_text("0")
    refused = as_tester("hutch run true")
    assert refused.returncode == 125 and "hutch setup" in refused.stderr
    unconfirmed = cli("setup")
    assert unconfirmed.returncode == 125 and b"unprivileged_userns_clone = 1" in unconfirmed.stdout
    assert as_tester("hutch run true").returncode == 125
    cli.ok("setup", "--yes")
    assert as_tester("hutch run true").returncode == 0
    assert cli.json("setup")["changes"] == []


def test_prepared_volumes_give_a_user_a_hard_cap(cli):
    # The guest's root is an overlay in memory, which cannot back a loop device.
    Path("/scratch/images").mkdir()
    Path("/var/lib/hutch-volumes").symlink_to("/scratch/images")
    options = "--yes --user tester --volumes 1 --volume-size 32M --home /scratch/tester-home"
    cli.ok("setup", *options.split())
    result = json.loads(
        as_tester("hutch run -s a --disk 16M --json 'head -c 20M /dev/zero >f; wc -c <f'").stdout
    )
    assert (
        result["blocked"][0]["action"] == "disk" and 15 << 20 <= int(result["stdout"]) <= 16 << 20
    )
    assert "no prepared volume" in as_tester("hutch run --disk 16M true").stderr
    assert as_tester("hutch session delete a && hutch run --disk 16M ls").stdout == "uploads\n"


def test_the_unit_serves_with_delegation():
    shutil.copytree(BIN, "/usr/libexec/hutch")
    Path("/usr/bin/hutch").symlink_to("/usr/libexec/hutch/hutch")
    shutil.copy(ROOT / "packaging/hutch.service", "/etc/systemd/system")
    subprocess.run(["systemd-sysusers", ROOT / "packaging/sysusers.conf"], check=True)
    subprocess.run(["systemctl", "start", "hutch"], check=True)
    eventually(Path("/run/hutch/serve.sock").exists, 30)

    def post(path, body):
        curl = [
            "curl",
            "-sS",
            "--noproxy",
            "*",
            "--unix-socket",
            "/run/hutch/serve.sock",
            "-d",
            json.dumps(body),
        ]
        return json.loads(subprocess.check_output([*curl, f"http://localhost/v1/sessions{path}"]))

    post("", {"id": "s"})
    assert (
        "/hutch.service/hutch-"
        in post("/s/run_command", {"command": "cat /proc/self/cgroup"})["stdout"]
    )
    subprocess.run(["systemctl", "stop", "hutch"], check=True)
    assert subprocess.run(["systemctl", "-q", "is-failed", "hutch"], check=False).returncode != 0
