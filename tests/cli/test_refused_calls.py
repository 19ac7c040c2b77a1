"""A call that the filter refuses neither hangs a program nor misleads its reader."""

import stat
import subprocess

import pytest
from harness import ROOT, blocked, python

OPENAT2 = (ROOT / "tests/support/openat2.py").read_text()
UNDER_LISTENER = ["/usr/bin/python3", ROOT / "tests/support/under_listener.py"]


@pytest.fixture(params=["minimal", "standard", "full", "under-a-listener"])
def policy(request, cli):
    """Each way in which init can come to hear of a refused call."""
    if request.param == "under-a-listener":
        cli.wrapper = UNDER_LISTENER
    return [
        "-p",
        cli.policy(f'audit.level = "{request.param}"'.replace("under-a-listener", "minimal")),
    ]


def test_openat2_gives_the_kernels_answers(cli, policy, workspace):
    (outside := workspace / "a/b").mkdir(parents=True)
    expected = subprocess.check_output(["/usr/bin/python3", "-c", OPENAT2], cwd=outside, text=True)
    assert all(word in expected for word in ("EXDEV", "ELOOP", "EINTR", "/top/new16"))
    result = cli.run(*policy, "mkdir -p a/b; cd a/b; python3 -", input=OPENAT2.encode())
    assert (result["stdout"].splitlines(), result["blocked"]) == (expected.splitlines(), [])


RACE = r"""
    #include <fcntl.h>
    #include <linux/openat2.h>
    #include <pthread.h>
    #include <signal.h>
    #include <stdio.h>
    #include <errno.h>
    #include <sys/time.h>
    #include <unistd.h>
    static volatile struct open_how how = {O_CREAT | O_WRONLY, 0755, RESOLVE_BENEATH};
    static void *flip(void *unused) { for (;;) how.mode ^= 06000; }
    static void tick(int number) {}
    int main(int count, char **arguments) {
      pthread_t thread;
      int made = 0, interrupted = 0;
      pthread_create(&thread, NULL, flip, NULL);
      sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
      setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
      for (int i = 0; i < 400; ++i) {
        char name[16];
        sprintf(name, "made-%d", i);
        how.mode ^= 06000;
        int fd = syscall(437, AT_FDCWD, name, &how, sizeof how);
        interrupted += fd < 0 && errno == EINTR;
        made += close(fd) == 0;
      }
      printf("%d %d", made > 0, interrupted);
    }"""


def test_openat2_makes_no_set_id_file_even_in_a_race(cli, policy, workspace, tmp_path):
    def set_id_files(directory):
        return [p for p in directory.iterdir() if p.stat().st_mode & (stat.S_ISUID | stat.S_ISGID)]

    subprocess.run(["gcc", "-xc", "-", "-o", workspace / "race"], input=RACE.encode(), check=True)
    (control := tmp_path / "control").mkdir()
    subprocess.run([workspace / "race"], cwd=control, check=True)
    assert set_id_files(control)
    assert cli.ok("run", *policy, "-w", workspace, "./race").startswith("1 ")
    assert not set_id_files(workspace)


def test_a_signal_does_not_fail_an_openat2(cli):
    assert cli.ok("run", "gcc -xc - && ./a.out", input=RACE.encode()) == "1 0"


def test_openat2_opens_nothing_with_inits_rights(cli, policy):
    job = OPENAT2.replace("    main()", "    pass") + (
        "for resolve in 0, NO_MAGICLINKS, IN_ROOT:\n"
        "  for path in '/proc/1/mem', '/proc/1/environ', '/proc/1/fd/3', '/proc/1/exe':\n"
        "    print(openat2(os.open('/', os.O_PATH), path, 0, 0, resolve))\n"
        "print(openat2(os.open('/proc', os.O_PATH), '/self/mem', 0, 0, IN_ROOT))\n"
    )
    answers = cli.ok("run", *policy, *python(job)).splitlines()
    assert len(answers) == 13 and set(answers) <= {"EACCES", "ELOOP"}


def test_openat2_is_watched_and_leaves_no_tracer_behind(cli):
    job = OPENAT2.replace("    main()", "    openat2(-100, '/etc/shadow')") + (
        "print(open('/proc/self/status').read().split('TracerPid:')[1].split()[0])"
    )
    full = cli.run("-p", cli.policy('audit.level = "full"'), *python(job))
    assert blocked(full) == [("filesystem", "read", "/etc/shadow")]
    assert cli.ok("run", "-p", cli.policy('audit.level = "minimal"'), *python(job)) == "0\n"


@pytest.mark.parametrize("sanitizer", ["address", "leak"])
def test_a_program_with_a_leak_checker_ends(cli, sanitizer):
    build = f"echo 'int main(void) {{ return 0; }}' | gcc -fsanitize={sanitizer} -xc -"
    cli.ok("run", "-s", "s", build)
    result = cli.run("-s", "s", "ASAN_OPTIONS=abort_on_error=1 ./a.out")
    assert (result["exit_code"], result["blocked"]) == (0, [])
    result = cli.run("-s", "s", "--timeout", "60", "exec env -i ./a.out")
    assert (result["outcome"], blocked(result)) == ("syscall_denied", [("syscall", "ptrace", "")])
    assert "detect_leaks=0" in result["blocked"][0]["hint"]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("unshare --user true", "namespaces"),
        ("python3 -c 'import ctypes; ctypes.CDLL(None).clone(1, bytes(99), 0x10000011, 0)'", "--no-sandbox"),
        ("chroot / true", "changing the root"),
        ("python3 -c 'import ctypes; ctypes.CDLL(None).acct(0)'", "syscalls.allow"),
    ],
)  # fmt: skip
def test_a_denial_says_what_was_refused_and_what_to_do(cli, line, advice):
    (entry,) = cli.run(line)["blocked"]
    assert advice in entry["hint"]


@pytest.mark.everywhere
def test_every_row_holds_under_another_listener(cli):
    report = cli.json("verify", wrapper=UNDER_LISTENER)
    assert [check for check in report["checks"] if not check["ok"]] == [] and report["ok"]


def test_denials_are_named_and_answered_under_another_listener(cli, workspace):
    line = """trap '' SYS; unshare --user touch ran; mkdir d; touch f; chmod 2755 d f
        python3 -c 'import socket; socket.socket(socket.AF_VSOCK)' 2>&1 | tail -1"""
    result = cli.run("-w", workspace, line, wrapper=UNDER_LISTENER)
    assert blocked(result) == [("syscall", "unshare", ""), ("network", "socket", "vsock")]
    assert "Address family not supported" in result["stdout"]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in workspace.iterdir()}
    assert modes == {"d": 0o2755, "f": 0o755}
