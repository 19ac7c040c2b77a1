"""Each system call of a start is made to fail in turn. The command then runs whole or not at all."""

import collections
import re

import pytest

pytestmark = pytest.mark.root

# What a command can tell of each layer. With the level `minimal` init leaves the tracing to strace.
POLICY = 'audit.level = "minimal"\nlimits.cpus = 1'
WITNESS = """exec >witness 2>&1; grep -E '^(Cap|NoNewPrivs|Seccomp:|SigIgn|Groups)' /proc/self/status; id; hostname; ls /proc/self/fd
    awk '{ print $5, $6 }' /proc/self/mountinfo; cat /proc/self/limits /proc/self/coredump_filter /proc/self/net/dev
    cat /proc/sys/user/max_user_namespaces /proc/1/environ; echo $PPID; grep -c /command- /proc/self/cgroup"""
STEPS = [
    "unshare",
    "sethostname",
    "setdomainname",
    "clone",
    "pidfd_open",
    "open_tree",
    "mount_setattr",
    "move_mount",
    "fsopen",
    "fsconfig",
    "fsmount",
    "pivot_root",
    "umount2",
    "fchdir",
    "chdir",
    "setgroups",
    "setresgid",
    "setresuid",
    "capset",
    "prctl",
    "seccomp",
    "prlimit64",
    "rt_sigaction",
    "close_range",
    "dup2",
    "setpgid",
    "mkdirat",
    "symlinkat",
    "openat2",
    "openat",
    "write",
    "fchown",
    "getrandom",
    "socket",
    "bind",
    "ioctl",
    "pipe2",
    "socketpair",
    "execve",
]


def attempt(cli, workspace, *options):
    (workspace / "witness").unlink(missing_ok=True)
    wrapper = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", cli.scratch / "trace", *options]
    done = cli(
        "run", "-w", workspace, "-p", cli.scratch / "policy-0.toml", WITNESS, wrapper=wrapper
    )
    return done, (workspace / "witness").read_text() if (workspace / "witness").exists() else None


def test_no_failure_leaves_a_layer_out(cli, workspace):
    cli.policy(POLICY)
    (workspace / "uploads").mkdir()
    done, whole = attempt(cli, workspace, "-e", f"trace={','.join(STEPS)}")
    assert done.returncode == 0 and "Seccomp:\t2" in whole
    # strace counts for each process, so the busiest one before the command says how far to go.
    before_command = (cli.scratch / "trace").read_text().split('execve("/bin/bash"')[0]
    counts = collections.Counter(re.findall(r"^(\d+) +(\w+)\(", before_command, re.M))
    refusals = 0
    for name in STEPS:
        for nth in range(1, 1 + max(n for (_, call), n in counts.items() if call == name)):
            # strace lets go of the command once it has begun, so only hutch's own calls fail.
            done, seen = attempt(
                cli, workspace, "-e", f"trace={name}", "-e", f"inject={name}:error=EIO:when={nth}"
            )
            if seen is None and done.returncode in (125, 126):
                refusals += 1
                assert re.search(rb"cannot \w+ .*|not", done.stderr), (name, nth, done)
            elif "INJECTED" not in (cli.scratch / "trace").read_text() or seen is not None:
                assert seen == whole, (name, nth, done)
    assert refusals > 300
