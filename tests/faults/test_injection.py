"""Each system call of a start is made to fail in turn. The command then runs whole or not at all."""

import collections
import json
import re

import pytest

pytestmark = pytest.mark.root

# At the level `minimal`, init leaves the tracing to strace.
POLICY = 'audit.level = "minimal"'
WITNESS = [
    *(f"/proc/self/{name}" for name in ("status", "mountinfo", "limits", "net/dev", "cgroup")),
    *("/proc/self/coredump_filter", "/proc/sys/user/max_user_namespaces", "/etc/passwd"),
    *("/proc/sys/kernel/hostname", "/proc/1/maps"),
]
STEPS = """unshare sethostname setdomainname clone pidfd_open open_tree mount mount_setattr move_mount
    fsopen fsconfig fsmount pivot_root umount2 fchdir chdir setgroups setresgid setresuid capset prctl
    seccomp prlimit64 rt_sigaction close_range dup2 setpgid mkdirat mknodat symlinkat openat2 openat
    write fchown getrandom socket bind ioctl pipe2 socketpair execve"""


def layers(result):
    """What the command could tell of each layer, less what differs from run to run."""
    kept = [result["stderr"]]
    for line in result["stdout"].splitlines():
        if " - " in line:
            kept.append(" ".join(line.split()[4:6]).removesuffix(",idmapped"))
        elif re.match(r"\d+:[\w,=]*:/", line):
            kept.append(f"in its own cgroup: {'/command-' in line}")
        elif not re.match(r"\w+(\(\w+\))?:\t", line) or re.match(
            "Cap|NoNew|Seccomp|SigIgn|Groups|Uid|Gid|PPid|Umask", line
        ):
            kept.append(line)
    return sorted(kept)


def test_no_failure_leaves_a_layer_out(cli, workspace):
    (workspace / "uploads").mkdir()
    command = [
        "run",
        "--json",
        "-w",
        workspace,
        "-p",
        cli.policy(POLICY),
        "--",
        "/bin/cat",
        *WITNESS,
    ]

    def attempt(calls, *options):
        log = cli.scratch / "trace"
        tracer = ["strace", "-f", "-qq", "-o", log, "-e", f"trace={calls},execve", *options]
        done = cli(*command, wrapper=tracer)
        return done, *log.read_text().partition('execve("/bin/cat"')[::2]

    done, before_command, _ = attempt(",".join(STEPS.split()))
    whole = layers(json.loads(done.stdout))
    assert "Seccomp:\t2" in whole and "in its own cgroup: True" in whole
    # strace counts for each process, so the busiest one says how far to go.
    counts = collections.Counter(re.findall(r"^(\d+) +(\w+)\(", before_command, re.M))
    refusals = 0
    for name in STEPS.split():
        for nth in range(
            1, 1 + max((n for (_, call), n in counts.items() if call == name), default=0)
        ):
            done, _, since_command = attempt(name, "-e", f"inject={name}:error=EIO:when={nth}")
            if not since_command and done.stdout:
                refusals += 1
                assert done.returncode == 125, (name, nth, done)
                assert re.search("cannot|failed|no ", json.loads(done.stdout)["error"]["message"])
            elif since_command and "INJECTED" not in since_command:
                assert layers(json.loads(done.stdout)) == whole, (name, nth)
    assert refusals > 300
