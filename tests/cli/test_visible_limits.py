"""Programs find the session's limits where a container would have them."""

import pytest
from harness import eventually

MIB = 1 << 20

# The way of scripts, which read the top, and then that of runtimes, which follow /proc/self/cgroup.
READ = """cd /sys/fs/cgroup
    if [ -e memory.max ]; then
      for dir in . ".$(cut -d: -f3 /proc/self/cgroup)"; do cat "$dir/memory.max" "$dir/cpu.max"; done
    else
      for _ in 1 2; do cat memory/memory.limit_in_bytes cpu/cpu.cfs_{quota,period}_us; done
    fi"""


@pytest.mark.everywhere
def test_the_limits_are_there_and_follow_a_change(cli):
    cli.ok("session", "create", "s", "--memory", "256M", "--cpus", "1.5")
    cli.ok("session", "start", "s")
    assert cli.ok("run", "-s", "s", READ).split() == [str(256 * MIB), "150000", "100000"] * 2
    cli.ok("session", "tighten", "s", "-p", cli.policy('limits = { memory = "128M", cpus = 1 }'))
    assert cli.ok("run", "-s", "s", READ).split() == [str(128 * MIB), "100000", "100000"] * 2


@pytest.mark.everywhere
def test_they_cannot_be_changed_and_show_no_other_session(cli):
    cli.ok("session", "create", "other", "--memory", "77M")
    cli.ok("session", "start", "other")
    line = f"""find /sys /run -writable ! -type l; mkdir /sys/fs/cgroup/new /sys/fs/cgroup/memory/new
        grep -rlsx {77 * MIB} /sys/fs/cgroup --include memory.max --include memory.limit_in_bytes"""
    assert cli.run("-s", "other", line)["stdout"].startswith("/sys/fs/cgroup/memory")
    result = cli.run(line)
    assert result["stdout"] == "" and "Read-only file system" in result["stderr"]
    assert cli.ok("run", "ls /sys /sys/devices /sys/fs").split() == [
        "/sys:", "devices", "fs", "/sys/devices:", "system", "/sys/fs:", "cgroup",
    ]  # fmt: skip


@pytest.mark.everywhere
def test_a_finished_command_leaves_no_link(cli):
    count = "set -o pipefail; find /run -type l -name 'command-*' | wc -l"
    cli.ok("session", "create", "s")
    cli.ok("session", "start", "s")
    first = cli.ok("run", "-s", "s", count)
    eventually(lambda: cli.ok("run", "-s", "s", count) == first)


@pytest.mark.everywhere
def test_the_jvm_and_node_size_themselves_by_the_limits(cli):
    line = """java -Xlog:os+container=trace -XX:+PrintFlagsFinal -version |
        awk '/ MaxHeapSize / { print $4 } /active_processor_count: / { cpus = $NF } END { print cpus }'
        node -p 'process.constrainedMemory()'"""
    heap, cpus, memory = cli.ok("run", "--memory", "256M", "--cpus", "1", line).split()
    assert (int(heap) <= 128 * MIB, cpus, int(memory)) == (True, "1", 256 * MIB)


def test_strict_has_no_cgroups(cli):
    assert cli.run("--profile", "strict", "ls /sys/fs")["stderr"].endswith("or directory\n")
