"""Limits under cgroup v1 with systemd. scripts/test-hosts runs these as root, in such a guest."""

from pathlib import Path

import pytest
from guest import EXPECTED, LIMITS, as_tester, disturbances, limits_on, process_of, shell


@pytest.fixture(autouse=True)
def only_in_a_guest():
    assert "guest_cgroups=v1" in Path("/proc/cmdline").read_text()


def test_roots_limits_outlast_whatever_systemd_does(cli):
    cli.ok("run", "-s", "s", *LIMITS.split(), "--background", command := "sleep 900")
    pid = process_of(command)
    for line in disturbances():
        shell(line)
        assert limits_on(pid) == EXPECTED, line
    cli.ok("run", "-s", "s", "true")


def test_a_user_is_refused_until_setup_has_made_limits_safe(cli):
    assert "systemd could move commands" in as_tester("hutch run true").stderr
    cli.ok("setup", "--yes", "--user", "tester")
    hutch = "HUTCH_CGROUP=/hutch-tester hutch"
    command = "sleep 901"
    started = as_tester(f"{hutch} run -s s {LIMITS} --background '{command}'")
    assert started.returncode == 0, started
    pid = process_of(command)
    # This neighbour is beside the user's login.
    for line in disturbances(systemd_run="systemd-run --slice user-$(id -u tester).slice")[2:]:
        shell(line)
        assert limits_on(pid) == EXPECTED, line
    assert as_tester(f"{hutch} session delete s").returncode == 0
