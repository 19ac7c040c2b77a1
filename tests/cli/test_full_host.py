"""A session in a loop image, on a host whose disk fills."""

import subprocess

import pytest
from harness import eventually

pytestmark = pytest.mark.root

MIB = 1 << 20

WRITE_ON_A_FULL_HOST = """
mount $MOUNT $HUTCH_HOME; mount -t tmpfs runtime /run
trap '$0 session delete s' EXIT
$0 run -s s --disk $DISK 'seq 1000 >report; head -c 9M /dev/zero >junk; sync'
$0 session start s; $0 run -s s 'rm junk; sync'
cat /dev/zero >$HUTCH_HOME/filler || true
$0 run -s s 'seq 900000 >new && mv new report' && echo written || echo failed
seq 10 | $0 files put s - put && echo written || echo failed
rm $HUTCH_HOME/filler; $0 session stop s
$0 run -s s 'wc -l <report'
"""


@pytest.mark.parametrize(
    ("filesystem", "disk", "expected"),
    [
        ("ext4", "16M", ["written", "written", "900000"]),
        ("ext4", "1G", ["failed", "failed", "1000"]),
        ("tmpfs", "16M", ["failed", "failed", "1000"]),
    ],
)
def test_a_write_is_kept_or_fails(cli, workspace, tmp_path, filesystem, disk, expected):
    mount = "-t tmpfs -o size=64m small"
    if filesystem == "ext4":
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", tmp_path / "host", "200M"], check=True)
        mount = f"-o loop {tmp_path / 'host'}"
    wrapper = ["unshare", "--mount", "sh", "-ec", WRITE_ON_A_FULL_HOST]
    variables = {"HUTCH_HOME": str(workspace), "MOUNT": mount, "DISK": disk}
    assert cli.ok(wrapper=wrapper, env=variables).split() == expected


def test_a_stopped_session_holds_only_the_space_of_its_files(cli):
    cli.ok("session", "create", "s", "--disk", "256M")
    image = cli.home / "sessions/s/data/volume.img"
    cli.ok("session", "start", "s")
    cli.ok("run", "-s", "s", "head -c 80M /dev/zero >junk; sync junk; rm junk; seq 1000 >kept")
    assert image.stat().st_blocks * 512 >= image.stat().st_size
    cli.ok("session", "stop", "s")
    eventually(lambda: image.stat().st_blocks * 512 < 32 * MIB)
    assert cli.ok("run", "-s", "s", "wc -l <kept") == "1000\n"
    eventually(lambda: image.stat().st_blocks * 512 < 32 * MIB)
