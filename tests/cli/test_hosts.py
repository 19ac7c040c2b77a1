"""Hosts unlike this one, imitated by changing what the kernel answers to hutch alone."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BIN, Hutch

# At this level, init leaves the tracing to strace.
UNTRACED = 'audit.level = "minimal"\n'

# Runs a command under a seccomp filter that allows everything and has a listener.
UNDER_A_LISTENER = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
unused = seccomp.seccomp_syscall_resolve_name(b"acct")
assert seccomp.seccomp_rule_add(rules, 0x7FC00000, unused, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.set_inheritable(seccomp.seccomp_notify_fd(rules), True)
os.execv(sys.argv[1], sys.argv[1:])
"""


def answering(call, answer):
    """A wrapper under which the system call `call` gives `answer`, in strace's notation."""
    return [
        *["strace", "-f", "-qq", "-o", "/dev/null", "-e"],
        f"trace={call}",
        f"--inject={call}:{answer}",
    ]


NO_NAMESPACES_LEFT = answering("unshare", "error=ENOSPC")
IN_A_CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc"]
WITHOUT_ADMIN = ["setpriv", "--bounding-set=-sys_admin"]


def with_setting(name, value):
    """A wrapper under which the kernel seems to have this one setting."""
    script = (
        f'mount -t tmpfs none /proc/sys/kernel; echo {value} >/proc/sys/kernel/{name}; exec "$@"'
    )
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


RESTRICTED = with_setting("apparmor_restrict_unprivileged_userns", 1)


def doctor(cli, **options):
    return {check["name"]: check for check in cli.json("doctor", **options)["checks"]}


def command_in(hint):
    return shlex.split(re.search("`(sudo .*?)`", hint)[1])


def test_a_kernel_is_not_judged_by_its_version(cli):
    old = ["setarch", "--uname-2.6"]
    assert subprocess.check_output([*old, "uname", "-r"]).startswith(b"2.6.")
    assert cli.ok("run", "echo ran", wrapper=old) == "ran\n"
    assert doctor(cli, wrapper=old)["kernel"]["ok"]


CALLS = """openat2 close_range pidfd_open pidfd_send_signal fsopen fsconfig fsmount open_tree
    move_mount mount_setattr statx"""


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        *((call, "error=ENOSYS") for call in CALLS.split()),
        ("waitid", "error=EINVAL"),
        # It succeeds, but does not say whether a file is a mount point.
        ("statx", "retval=0"),
    ],
)
def test_a_missing_kernel_feature_is_named_and_nothing_runs(cli, workspace, call, answer):
    wrapper = answering(call, answer)
    for arguments in ["-w", workspace], ["-s", "kept"]:
        error = cli.error("run", *arguments, "touch ran", wrapper=wrapper)
        assert error["code"] == "host_not_ready" and call in error["message"]
    assert not list(workspace.iterdir())
    kernel = doctor(cli, wrapper=wrapper)["kernel"]
    assert not kernel["ok"] and call in kernel["detail"]


def test_clone3_is_not_needed(cli):
    wrapper = answering("clone3", "error=ENOSYS")
    assert cli.ok("run", "-p", cli.policy(UNTRACED), "echo ran", wrapper=wrapper) == "ran\n"


@pytest.mark.parametrize(
    ("version", "says", "enforced"),
    [
        (0, "absent", (False, False)),
        (1, "network rules can be enforced; commands.allow needs", (True, False)),
        (2, "commands.allow and network rules can be enforced", (True, True)),
    ],
)
def test_doctor_and_runs_agree_about_landlock(cli, version, says, enforced):
    # A process's first call asks for the version.
    wrapper = answering("landlock_create_ruleset", f"retval={version}:when=1")
    assert doctor(cli, wrapper=wrapper)["landlock"]["detail"].startswith(says)
    network = UNTRACED + '[[network.allow]]\nhost = "api.test"'
    assert (
        cli("run", "-p", cli.policy(network), "true", wrapper=wrapper).returncode == 0
    ) == enforced[0]
    # Init's first call makes a ruleset, so only the host process gets the changed answer.
    wrapper.remove("-f")
    commands = 'commands.allow = ["true"]'
    assert (
        cli("run", "-p", cli.policy(commands), "true", wrapper=wrapper).returncode == 0
    ) == enforced[1]


def test_doctor_reports_another_seccomp_listener(cli):
    assert "listener" not in doctor(cli)["seccomp"]["detail"]
    row = doctor(cli, wrapper=[sys.executable, "-c", UNDER_A_LISTENER])["seccomp"]
    assert row["ok"] and "another seccomp listener" in row["detail"]


def test_doctor_tries_a_workspace_and_removes_it(cli, workspace):
    row = doctor(cli, env={"TMPDIR": str(workspace)})["workspace"]
    assert row["ok"] and str(workspace) in row["detail"]
    assert not list(workspace.iterdir())


@pytest.mark.root
def test_a_workspace_that_cannot_work_fails_doctor_but_not_the_server(cli, workspace):
    # No command can create a file here: ramfs cannot map root's files to the sandbox's user.
    script = f'mount -t ramfs none {workspace}; TMPDIR={workspace} exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    error = cli.error("run", "-w", workspace, "true", wrapper=wrapper)
    rows = doctor(cli, wrapper=wrapper)
    assert [name for name in rows if not rows[name]["ok"]] == ["workspace"]
    assert rows["workspace"]["fix"].split(".")[0] == error["hint"].split(".")[0]
    with subprocess.Popen([*wrapper, cli.program, "serve"], stderr=subprocess.PIPE) as server:
        first_line = server.stderr.readline()
        server.terminate()
    assert "address" in json.loads(first_line)


@pytest.mark.root
@pytest.mark.parametrize(
    ("wrapper", "fix"),
    [
        ([*RESTRICTED, *WITHOUT_ADMIN], "hutch setup`, which adds a profile"),
        ([*IN_A_CONTAINER, *RESTRICTED, *WITHOUT_ADMIN], "The fix is on the host"),
        ([*IN_A_CONTAINER, *with_setting("unprivileged_userns_clone", 0), *WITHOUT_ADMIN],
         "on the container's host"),
        # The restriction spares the host's root, so something else has refused.
        (RESTRICTED, "A seccomp or AppArmor profile around hutch"),
    ],
)  # fmt: skip
def test_root_without_its_capability_gets_the_fix_for_namespaces(cli, wrapper, fix):
    refused = [*wrapper, *answering("unshare", "error=EPERM")]
    assert fix in doctor(cli, wrapper=refused)["user-namespaces"]["fix"]


@pytest.mark.root
def test_setup_in_a_container_points_to_the_host(cli):
    hidden = ["sh", "-ec", 'mount -t tmpfs none /sys/kernel; exec "$@"', "sh"]
    error = cli.error("setup", "--dry-run", wrapper=[*IN_A_CONTAINER, *RESTRICTED, *hidden])
    assert "The fix is on the host" in error["hint"]


@pytest.mark.parametrize("verb", ["run true", "run -s kept true", "doctor", "serve"])
def test_hints_give_the_full_path_of_an_installed_copy(cli, tmp_path, verb):
    prefix = tmp_path / "it's a $prefix"
    shutil.copytree(BIN, prefix / "libexec/hutch", ignore=shutil.ignore_patterns("[!h]*"))
    (prefix / "bin").mkdir()
    (prefix / "bin/hutch").symlink_to("../libexec/hutch/hutch")
    installed = Hutch(cli.home, tmp_path)
    installed.program = str(prefix / "bin/hutch")
    done = installed(*verb.split(), wrapper=NO_NAMESPACES_LEFT)
    hint = (done.stdout + done.stderr).decode()
    assert command_in(hint) == ["sudo", str(prefix / "libexec/hutch/hutch"), "setup"]


def test_a_hint_passes_on_helpers_that_are_kept_apart(cli, workspace):
    shutil.copy(BIN / "hutch-init", workspace)
    env = {"HUTCH_HELPERS": str(workspace)}
    hint = cli.error("run", "true", env=env, wrapper=NO_NAMESPACES_LEFT)["hint"]
    program = str(BIN.resolve() / "hutch")
    assert command_in(hint) == ["sudo", "env", f"HUTCH_HELPERS={workspace}", program, "setup"]


def test_a_hint_in_python_names_the_packages_program(cli):
    code = "import hutch; print(hutch.__path__[0]); print(*(c.fix for c in hutch.doctor()))"
    output = subprocess.check_output([*NO_NAMESPACES_LEFT, sys.executable, "-c", code], text=True)
    package, hints = output.split("\n", 1)
    assert command_in(hints) == ["sudo", str(Path(package, "bin/hutch").resolve()), "setup"]
