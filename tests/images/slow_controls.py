"""Each row of `hutch verify --image` goes red when the defence behind it is taken away."""

import subprocess

import pytest
from weakened import failed_rows, image_for_controls

pytestmark = pytest.mark.root

# Which words of the file images/method these are.
ROOTS_UID, FIRST_OTHER_UID = 4, 6


@pytest.fixture(autouse=True)
def layer(cli, tmp_path):
    """Imports the image, and gives the directory of its own layer."""
    cli.ok("image", "import", "busybox", image_for_controls(tmp_path / "busybox"))
    (kept,) = cli.home.glob("images/layers/*/data/kept")
    return kept.parents[1]


@pytest.mark.parametrize(
    ("missing", "rows"),
    [
        ("none", {}),
        ("detached-root", {"other-session": "found", "host-files": "found", "setuid": "nosuid"}),
        ("read-only-uploads", {"uploads": "renamed an upload"}),
        # The file API takes a workspace that is not a mount for the sign of a stopped sandbox.
        ("pinned-workspace", {"uploads": "moved the workspace", "linger": "was stopped"}),
        ("built-environment", {"environment": "found the caller's variable"}),
        ("network-namespace", {"network": "reached a host port"}),
        ("dropped-capabilities", {"setuid": "CapEff: has more than root needs"}),
        ("noexec", {"tmp-exec": "ran a program"}),
        (
            "filter",
            {"syscalls": "keyctl", "setuid": "is set-id on the host", "terminal": "TIOCSTI"},
        ),
        ("cgroup", {"exhaustion": "twice the memory limit", "linger": "outlived"}),
        ("ipc-namespace", {"host-view": "shared memory"}),
        ("own-streams", {"terminal": "holds the caller's terminal"}),
    ],
)
def test_without_a_defence_its_rows_fail(cli, missing, rows):
    failed = failed_rows(cli, missing)
    # The filter also stops vsock, which not every kernel has.
    assert failed.keys() - ({"network"} if missing == "filter" else set()) == rows.keys(), failed
    assert all(sign in failed[row] for row, sign in rows.items()), failed


def test_destroy_fails_if_sessions_share_their_files(cli, layer, tmp_path):
    subprocess.run(["cp", "-a", layer, tmp_path / "shared"], check=True)
    failed = failed_rows(cli, "overlay", root=tmp_path / "shared")
    assert failed["destroy"] == "not stopped: changed another session's files"


def rewrite_method(cli, index):
    """Sets one of the host's IDs in the home's stored method to 0."""
    words = (method := cli.home / "images/method").read_text().split()
    method.write_text(" ".join([*words[:index], "0", *words[index + 1 :]]))


def test_setuid_fails_if_the_hosts_root_is_a_user_inside(cli):
    rewrite_method(cli, FIRST_OTHER_UID)
    assert failed_rows(cli, "none") == {
        "setuid": "not stopped: the host's root is one of the sandbox's users"
    }


def test_nothing_runs_if_root_inside_would_be_the_hosts(cli):
    rewrite_method(cli, ROOTS_UID)
    assert "real root" in cli.error("run", "--image", "busybox", "true")["message"]
