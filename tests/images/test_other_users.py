"""A caller who is not root, and whose image's users are its subordinate IDs."""

import owned_files
import pytest
from callers import NOBODY, RANGE, SUBORDINATE, calling_as

pytestmark = pytest.mark.root


def test_every_operation_copes_with_another_users_files():
    with calling_as(RANGE) as cli:
        cli.import_busybox()
        cli.ok("run", "-s", "box", "--image", "busybox", "mkdir -m 700 /data; chown app:app /data")
        line = "umask 077; mkdir /data/closed; id -un >/data/closed/name"
        cli.ok("run", "-s", "box", "--user", "app", line)
        (on_host,) = cli.home.glob("sessions/box/**/closed/name")
        assert (on_host.read_text(), on_host.stat().st_uid) == ("app\n", SUBORDINATE + 1233)
        assert on_host.parents[2].stat().st_uid == NOBODY

        owned_files.check_file_api(cli, "box", "/data/closed/name", "app")
        owned_files.check_copies(cli, "box", "busybox", "/data")
        owned_files.check_watchdog(cli, "busybox", "app")
