"""What the tests in a guest with systemd share."""

import subprocess
from pathlib import Path

from harness import BIN, eventually, running

LIMITS = "--memory 96M --pids 77 --cpus 0.5"
EXPECTED = {"memory": str(96 << 20), "pids": "77", "cpu": "50000"}

V1_FILES = {"memory": "memory.limit_in_bytes", "pids": "pids.max", "cpu": "cpu.cfs_quota_us"}


def shell(script):
    return subprocess.check_output(["sh", "-ec", script], text=True)


def as_tester(line):
    script = f"export PATH={BIN}:$PATH HUTCH_HOME=/scratch/tester-home; {line}"
    return subprocess.run(
        ["runuser", "-l", "tester", "-c", script], capture_output=True, text=True, check=False
    )


def process_of(command):
    """The PID of a command that is running in a sandbox."""

    def find():
        for pid in running(command):
            if Path(f"/proc/{pid}/comm").read_text() == "sleep\n":
                return pid
        return None

    return eventually(find)


def limits_on(pid):
    """The limits that the kernel has for a process, from the nearest cgroups that set them."""
    found = {}
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        cgroup = Path(f"/sys/fs/cgroup/{names}{path}")
        for directory in reversed([cgroup, *cgroup.parents]):
            for name in EXPECTED:
                file = directory / (V1_FILES[name] if names else f"{name}.max")
                value = file.read_text().split()[0] if file.exists() else "max"
                if value.isdigit() and int(value) < 1 << 62:
                    found[name] = value
    return found


def disturbances(systemctl="systemctl", systemd_run="systemd-run"):
    """Commands that have a manager write its cgroups' settings again."""
    # A manager answers only when it has finished what came before.
    settle = f"until {systemctl} show -p Version; do sleep 0.2; done"
    quota = "-p CPUQuota=50% -u neighbour sleep 600"
    return [
        f"{systemctl} daemon-reload; {settle}",
        f"{systemctl} daemon-reexec; sleep 0.5; {settle}",
        f"{systemd_run} {quota}; {settle}",
        f"{systemctl} stop neighbour; {systemctl} daemon-reload; {settle}",
    ]
