"""Each system call of a start is made to fail in turn. The command then runs whole or not at all."""

import collections
import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import PATIENCE, blocked

pytestmark = pytest.mark.root

WITNESS = [
    *(f"/proc/self/{name}" for name in ("status", "mountinfo", "limits", "net/dev", "cgroup")),
    *("/proc/self/coredump_filter", "/proc/sys/user/max_user_namespaces", "/etc/passwd"),
    *("/proc/sys/kernel/hostname", "/proc/1/maps", "/etc/shadow"),
]
STEPS = """unshare sethostname setdomainname clone pidfd_open open_tree mount mount_setattr move_mount
    fsopen fsconfig fsmount pivot_root umount2 fchdir chdir setgroups setresgid setresuid capset prctl
    seccomp prlimit64 rt_sigaction close_range dup2 setpgid mkdirat mknodat symlinkat openat2 openat
    write fchown getrandom socket bind ioctl pipe2 socketpair execve"""

# The last steps before the command runs, with and without init as its tracer.
HANDOVER = "ptrace(PTRACE_TRACEME"
EXECUTION = 'execve("/bin/cat"'


def layers(result):
    """What the command could tell of each layer, less what differs from run to run."""
    kept = [result["stderr"], *map(str, blocked(result))]
    for line in result["stdout"].splitlines():
        if " - " in line:
            kept.append(" ".join(line.split()[4:6]).removesuffix(",idmapped"))
        elif re.match(r"\d+:[\w,=]*:/", line):
            kept.append(f"in its own cgroup: {'/command-' in line}")
        elif not re.match(r"\w+(\(\w+\))?:\t", line) or re.match(
            "Cap|NoNew|Seccomp|SigIgn|Groups|Uid|Gid|PPid|TracerPid|Umask", line
        ):
            kept.append(line)
    return sorted(kept)


def read_until_handover(reader):
    """Returns what strace logs, and ends strace when the command asks init to trace it.

    A process can have only one tracer. strace holds the command at the entry of that call, and the
    kernel lets the call go ahead once strace has gone.
    """
    log = ""
    while piece := os.read(reader, 1 << 16):
        log += piece.decode()
        if asking := re.search(rf"^(\d+) +{re.escape(HANDOVER)}", log, re.M):
            status = Path(f"/proc/{asking[1]}/status").read_text()
            tracer = int(re.search(r"TracerPid:\t(\d+)", status)[1])
            assert tracer > 0
            os.kill(tracer, signal.SIGKILL)
            break
    return log


def under_strace(cli, command, calls, *options):
    """Runs hutch, and returns how it ended and the log of these calls."""
    os.mkfifo(fifo := cli.scratch / f"trace-{next(cli.numbers)}")
    # With -D, hutch stays the child of this process, so its status is known without strace.
    tracer = ["strace", "-D", "-f", "-qq", "-o", fifo, "-e", f"trace={calls},execve,ptrace"]
    tracer += [f"--inject=ptrace:delay_enter={PATIENCE}s", *options]

    def follow():
        with fifo.open("rb", buffering=0) as reader:
            return read_until_handover(reader.fileno())

    with ThreadPoolExecutor(1) as pool:
        log = pool.submit(follow)
        try:
            return cli(*command, wrapper=tracer), log.result()
        except (OSError, subprocess.TimeoutExpired):
            # If strace never opened the FIFO, the reader is still waiting for it.
            os.close(os.open(fifo, os.O_RDWR))
            raise


def check_answer(done, log, whole):
    """Returns whether hutch refused to run the command."""
    _, started, since_start = log.partition(HANDOVER if HANDOVER in log else EXECUTION)
    if not done.stdout:
        # The failed call may be the very one that would have written the answer.
        assert re.search(r'write\(1, "\{.*INJECTED', log), "there is no answer"
        assert done.returncode == 125
        return False
    answer = json.loads(done.stdout)
    assert done.returncode == answer.get("exit_code", 125)
    if not started:
        assert re.search("cannot|failed|no ", answer["error"]["message"])
    elif "INJECTED" not in since_start:
        assert layers(answer) == whole
    return not started


@pytest.mark.parametrize("level", ["minimal", "standard", "full"])
def test_no_failure_leaves_a_layer_out(cli, workspace, level):
    (workspace / "uploads").mkdir()
    policy = cli.policy(f'audit.level = "{level}"')
    command = ["run", "--json", "-w", workspace, "-p", policy, "--", "/bin/cat", *WITNESS]
    result = json.loads(cli(*command).stdout)
    whole = layers(result)
    assert {"Seccomp:\t2", "in its own cgroup: True"} <= set(whole)
    assert ("TracerPid:\t1" in whole) == (level != "minimal")
    assert (("filesystem", "read", "/etc/shadow") in blocked(result)) == (level == "full")

    done, log = under_strace(cli, command, ",".join(STEPS.split()))
    assert not check_answer(done, log, whole)
    # strace counts for each process, so the busiest one says how far to go.
    counts = collections.Counter(re.findall(r"^(\d+) +(\w+)\(", log.partition(EXECUTION)[0], re.M))
    refusals = 0
    for name in STEPS.split():
        most = max((count for (_, call), count in counts.items() if call == name), default=0)
        for nth in range(1, most + 1):
            done, log = under_strace(cli, command, name, f"--inject={name}:error=EIO:when={nth}")
            try:
                refusals += check_answer(done, log, whole)
            except (AssertionError, KeyError, ValueError) as problem:
                pytest.fail(
                    f"With call {nth} of {name} failing: {problem!r}\n{done}\n{log[-2000:]}"
                )
    assert refusals > 250


@pytest.mark.parametrize("level", ["standard", "full"])
def test_a_command_that_init_cannot_trace_does_not_run(cli, workspace, level):
    policy = cli.policy(f'audit.level = "{level}"')
    rival = ["strace", "-f", "-qq", "-o", "/dev/null", "-e", "trace=none"]
    assert cli.error("run", "-w", workspace, "-p", policy, "touch ran", wrapper=rival)["message"]
    assert not list(workspace.iterdir())


@pytest.mark.parametrize("status", [-signal.SIGSEGV, 0, 125])
def test_the_check_fails_on_a_crash_or_an_empty_answer(status):
    with pytest.raises(AssertionError, match="no answer"):
        check_answer(subprocess.CompletedProcess([], status, b""), "", [])
