"""Each row of `hutch verify` goes red when its layer is taken away, by an init that only tests have."""

import shutil

import pytest
from harness import BIN


@pytest.mark.parametrize(
    ("layer", "rows"),
    [
        ("none", set()),
        # The host's mounts also lack nosuid.
        ("detached-root", {"other-session", "host-files", "setuid"}),
        ("read-only-uploads", {"uploads"}),
        ("built-environment", {"environment"}),
        ("network-namespace", {"network"}),
        ("dropped-capabilities", {"setuid"}),
        ("noexec", {"tmp-exec"}),
        # The filter also stops vsock, set-id files and TIOCSTI.
        ("filter", {"syscalls", "setuid", "terminal"}),
        ("cgroup", {"exhaustion", "linger"}),
        ("sealed-root", {"destroy"}),
        ("ipc-namespace", {"host-view"}),
        ("own-streams", {"terminal"}),
    ],
)
def test_without_a_layer_its_rows_fail(cli, tmp_path, layer, rows):
    helpers = tmp_path / layer
    helpers.mkdir()
    shutil.copy(BIN.parent / "tests/weak-init", helpers / "hutch-init")
    shutil.copy(BIN / "hutch-probe", helpers)
    report = cli.json("verify", env={"HUTCH_HELPERS": str(helpers)})
    failed = {c["name"]: c["detail"] for c in report["checks"] if not c["ok"]}
    assert rows <= failed.keys() <= rows | ({"network"} if layer == "filter" else set()), failed
    assert not any("could not be tried" in detail for detail in failed.values()), failed
