"""Runs `hutch verify --image busybox` with tests/weak_init in place of init."""

import shutil

from harness import BIN
from images import busybox_root


def image_for_controls(path):
    """A root that can also be used with no overlay, as it has the directory that must be there."""
    return busybox_root(path, {"data/kept": "kept\n", "workspace/file": ""})


def failed_rows(cli, missing, root=None):
    """With no "overlay", every sandbox has the directory `root` as its root."""
    (helpers := cli.scratch / missing).mkdir()
    shutil.copy(BIN.parent / "tests/weak-init", helpers / "hutch-init")
    for name in "hutch-probe", "hutch-enter":
        shutil.copy(BIN / name, helpers)
    if root:
        (helpers / "root").symlink_to(root)
    report = cli.json("verify", "--image", "busybox", env={"HUTCH_HELPERS": str(helpers)})
    assert "checks" in report, report
    return {check["name"]: check["detail"] for check in report["checks"] if not check["ok"]}
