"""`hutch verify` boots a guest for each of its rows."""

import pytest
from images import busybox_root
from machines import in_vm


@pytest.mark.parametrize("profile", ["default", "strict", "coding"])
def test_every_row_holds(cli, profile):
    report = cli.json("verify", "-p", cli.policy(in_vm(f'profile = "{profile}"')), timeout=900)
    assert len(report["checks"]) == 13 and [row for row in report["checks"] if not row["ok"]] == []


@pytest.mark.root
def test_every_row_holds_for_root_in_an_image(cli, tmp_path):
    cli.ok("image", "import", "busybox", busybox_root(tmp_path / "root"))
    report = cli.json("verify", "-p", cli.policy(in_vm()), "--image", "busybox", timeout=900)
    assert len(report["checks"]) == 13 and [row for row in report["checks"] if not row["ok"]] == []
