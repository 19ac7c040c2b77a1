"""`hutch doctor` and `hutch verify --image` for the callers and policies that CI leaves out."""

import contextlib

import pytest
from callers import ONE_ID, ROOT, calling_as
from images import busybox_root
from user_namespaces import OUTSIDE, Namespaces

pytestmark = pytest.mark.root


def images_check(cli):
    report = cli.json("doctor")
    assert report["ok"], report
    return next(check["detail"] for check in report["checks"] if check["name"] == "images")


def test_doctor_says_which_method_is_in_force():
    with calling_as(ONE_ID) as cli:
        detail = images_check(cli)
        assert detail.startswith("a single ID") and "/etc/subuid" in detail and "EXDEV" in detail
        cli.import_busybox()
        cli.give_range(True)
        detail = images_check(cli)
        assert detail.startswith("a single ID") and "A range is available now" in detail

        cli.ok("image", "delete", "busybox")
        cli.ok("session", "gc")
        assert images_check(cli).startswith("a range of 65536 IDs")
        cli.ok("image", "import", "busybox", cli.scratch / "busybox")
        cli.give_range(False)
        detail = images_check(cli)
        assert detail.startswith("cannot be used") and "/etc/subuid" in detail
        cli.give_range(True)


@pytest.mark.parametrize("options", ["--profile strict", "--profile coding", "--disk 64M"])
def test_every_row_holds_under_other_policies(cli, tmp_path, options):
    cli.ok("image", "import", "busybox", busybox_root(tmp_path / "busybox"))
    report = cli.json("verify", "--image", "busybox", *options.split())
    assert report.get("ok"), report


@pytest.mark.parametrize(("count", "setgroups"), [(65536, "allow"), (1, "deny")])
def test_every_row_holds_for_root_of_a_user_namespace(count, setgroups):
    with calling_as(ROOT) as outer, contextlib.ExitStack() as stack:
        spaces = Namespaces(outer.scratch, stack)
        cli = spaces.enter([(0, OUTSIDE, count)], setgroups=setgroups)
        cli.wrapper += [f"HUTCH_HOME={spaces.make_directory('inner')}"]
        (root := busybox_root(outer.scratch / "busybox")).joinpath("root").chmod(0o755)
        cli.ok("image", "import", "busybox", root)
        detail = images_check(cli)
        assert detail.startswith("a single ID") and "outside this user namespace" in detail
        report = cli.json("verify", "--image", "busybox")
        assert report.get("ok"), report
