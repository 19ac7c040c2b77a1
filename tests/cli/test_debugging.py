"""`syscalls.debugging` opens ptrace and nothing else, and `coding` refuses calls without killing."""

import pytest
from harness import blocked, python

CODING = ("--profile", "coding")
CRASH = "int sink(int *p) { return *p; }\nint main(void) { return sink(0); }"
LEAK = "#include <stdlib.h>\nint main(void) { for (int n = 0; n < 9; ++n) malloc(7); return 0; }"


def test_gdb_finds_a_crash(cli):
    line = "gcc -g -x c - -o bad && gdb -batch -ex run -ex bt ./bad"
    assert "in sink" in cli.run(*CODING, line, input=CRASH.encode())["stdout"]
    assert ("syscall", "ptrace", "") in blocked(cli.run(line, input=CRASH.encode()))


def test_strace_follows_children_and_attaches_to_a_job(cli):
    assert "+++ exited with 7" in cli.run(*CODING, "strace -f sh -c '(exit 7); true'")["stderr"]
    cli.ok("run", "-s", "s", *CODING, "--background", "echo $$ >pid; while sleep 0.05; do :; done")
    line = "until [ -s pid ]; do sleep 0.01; done; timeout 2 strace -p $(cat pid)"
    assert "wait4" in cli.run("-s", "s", line)["stderr"]


def test_the_leak_checker_finds_a_leak(cli):
    line = "gcc -w -fsanitize=address -x c - -o leak && ./leak"
    assert "detected memory leaks" in cli.run(*CODING, line, input=LEAK.encode())["stderr"]


CALLS = """import ctypes
libc = ctypes.CDLL(None, use_errno=True)
print(libc.chroot(b"/absent"), ctypes.get_errno(), libc.clock_settime(99, bytes(16)), ctypes.get_errno())"""


@pytest.mark.everywhere
def test_under_coding_a_denied_call_fails_and_is_reported(cli):
    result = cli.run(*CODING, *python(CALLS))
    assert (result["outcome"], result["stdout"]) == ("exited", "-1 1 -1 1\n")
    assert blocked(result) == [("syscall", "chroot", ""), ("syscall", "clock_settime", "")]
    assert "EPERM" in result["blocked"][0]["hint"]
    debugging = cli.policy("syscalls.debugging = true")
    assert cli.run("-p", debugging, *python(CALLS))["outcome"] == "syscall_denied"


# The tracer turns each of its child's marked calls into another, after the child has made it.
REWRITER = r"""
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>
static void try(long number, long first, long second, long third, long fourth) {
  long result = syscall(SYS_getppid, first, second, third, fourth, number);
  printf("%d ", result < 0 ? errno : 0);
}
int main(void) {
  pid_t child = fork();
  if (child == 0) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    raise(SIGSTOP);
    try(SYS_openat, AT_FDCWD, (long)"plain", O_CREAT | O_WRONLY, 0755);
    try(SYS_openat, AT_FDCWD, (long)"set-id", O_CREAT | O_WRONLY, 04755);
    try(SYS_unshare, 0, 0, 0, 0);
    try(SYS_chmod, (long)"plain", 06755, 0, 0);
    return 0;
  }
  for (int status; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
    struct user_regs_struct registers;
    ptrace(PTRACE_GETREGS, child, 0, &registers);
    if (registers.orig_rax == SYS_getppid) registers.orig_rax = registers.r8;
    ptrace(PTRACE_SETREGS, child, 0, &registers);
    ptrace(PTRACE_SYSCALL, child, 0, 0);
  }
}"""


def test_a_tracer_cannot_get_a_denied_call_through(cli, workspace):
    """The first call is the control: rewriting works where the filter allows the new call."""
    line = "gcc -x c - -o rewriter && ./rewriter"
    result = cli.run(*CODING, "-w", workspace, line, input=REWRITER.encode())
    assert result["stdout"] == "0 1 1 0 " and blocked(result) == [("syscall", "unshare", "")]
    assert (workspace / "plain").stat().st_mode & 0o7777 == 0o755
    assert not (workspace / "set-id").exists()


REACH = """import ctypes, os, subprocess
libc = ctypes.CDLL(None, use_errno=True)
other = subprocess.Popen(["sleep", "60"])
for pid in other.pid, 1:
    seized = libc.ptrace(0x4206, pid, 0, 0) == 0
    vector = (ctypes.c_size_t * 2)(8, 1)
    libc.process_vm_readv(pid, vector, 1, vector, 1, 0)
    print(seized, ctypes.get_errno() != 1, os.access(f"/proc/{pid}/mem", os.R_OK))
other.kill()"""


@pytest.mark.everywhere
def test_init_and_its_secret_are_out_of_a_tracers_reach(cli):
    assert cli.run(*CODING, *python(REACH))["stdout"] == "True True True\nFalse False False\n"


def test_what_blocked_still_reports(cli):
    result = cli.run(*CODING, "getent hosts files.invalid; curl -sS http://192.0.2.1/")
    assert blocked(result) == [("network", "resolve", "files.invalid")]
    assert "no network" in cli.run(*CODING, "curl -sS http://192.0.2.1/")["hints"][0]
    rules = cli.policy('profile = "coding"\n[[network.allow]]\nhost = "a.test"')
    assert blocked(cli.run("-p", rules, "curl -s http://b.test/"))[0][0] == "network"
    assert "debugging leaves out" in cli.ok("policy", "show", rules)


def test_verify_says_which_rows_are_opened(cli):
    report = cli.json("verify", *CODING)
    opened = [check["name"] for check in report["checks"] if "opened by" in check["detail"]]
    assert report["ok"] and opened == ["tmp-exec", "syscalls"]


def test_debugging_can_be_given_up_but_not_gained(cli):
    cli.ok("session", "create", "s", *CODING)
    cli.ok("session", "tighten", "s", "-p", cli.policy("syscalls.debugging = false"))
    assert blocked(cli.run("-s", "s", "strace true"))[0] == ("syscall", "ptrace", "")
    wider = cli.policy("syscalls.debugging = true")
    assert cli.error("session", "tighten", "s", "-p", wider)["code"] == "policy_conflict"
