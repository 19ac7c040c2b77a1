"""What was tried and stopped, and the command allowlist."""

import pytest
from harness import ROOT, blocked, python

everywhere = pytest.mark.everywhere

FULL = '[audit]\nlevel = "full"\n'
MINIMAL = '[audit]\nlevel = "minimal"\n'

# The sandbox's network has no routes, so an address in it reaches nothing. This one is reserved
# for documentation besides.
NOWHERE = "192.0.2.7"


@everywhere
@pytest.mark.parametrize("profile", ["default", "strict"])
def test_names_and_addresses_are_reported(cli, profile):
    line = f"getent ahosts files.invalid; bash -c ': </dev/tcp/{NOWHERE}/8080'; true"
    result = cli.run("--profile", profile, line)
    assert blocked(result) == [
        ("network", "resolve", "files.invalid"), ("network", "connect", f"{NOWHERE}:8080"),
    ]  # fmt: skip
    assert [entry["count"] for entry in result["blocked"]] == [1, 1]


def test_the_minimal_level_traces_nothing(cli):
    line = "grep TracerPid /proc/self/status | cut -f2"
    assert cli.ok("run", line) == "1\n"
    assert cli.ok("run", "-p", cli.policy('audit.level = "minimal"'), line) == "0\n"


@everywhere
def test_the_filesystem_is_reported_even_when_errors_are_hidden(cli, tmp_path):
    (tmp_path / "given").write_text("x")
    line = """exec 2>/dev/null; cat /etc/shadow; ls /root; cd /home; ls alice/.ssh; cd /workspace
        echo >uploads/given; touch /usr/bin/new; cp /bin/true /tmp/t; /tmp/t; cat /srv/keys/a; true"""
    assert cli.run("-p", cli.policy(MINIMAL), "-u", tmp_path / "given", line)["blocked"] == []
    assert [entry[1:] for entry in blocked(cli.run("-u", tmp_path / "given", line))] == [
        ("write", "/workspace/uploads/given"), ("write", "/usr/bin/new"), ("execute", "/tmp/t"),
    ]  # fmt: skip
    policy = cli.policy(FULL + 'sensitive = ["/srv/keys"]')
    assert [entry[1:] for entry in blocked(cli.run("-p", policy, "-u", tmp_path / "given", line))] == [
        ("read", "/etc/shadow"), ("read", "/root"), ("read", "/home/alice/.ssh"),
        ("write", "/workspace/uploads/given"), ("write", "/usr/bin/new"), ("execute", "/tmp/t"),
        ("read", "/srv/keys/a"),
    ]  # fmt: skip


# A call, and the path that it is reported with if a read-only mount stops it.
CHANGES = {
    "open('uploads/given', 'a')": "/workspace/uploads/given",
    "open('uploads/given', 'r+')": "/workspace/uploads/given",
    "open('uploads/new', 'x')": "/workspace/uploads/new",
    "os.truncate('uploads/given', 0)": "/workspace/uploads/given",
    "os.chmod('uploads/given', 0o600)": "/workspace/uploads/given",
    "os.unlink('uploads/given')": "/workspace/uploads/given",
    "os.unlink('given', dir_fd=os.open('uploads', os.O_RDONLY))": "/workspace/uploads/given",
    "os.rename('uploads/given', 'uploads/other')": "/workspace/uploads/given",
    "os.rename('own', 'uploads/given')": "/workspace/uploads/given",
    "os.rename('uploads', 'moved')": "/workspace/uploads",
    "os.lchown('uploads/given', -1, -1)": "/workspace/uploads/given",
    "os.open('uploads/new', os.O_CREAT)": "/workspace/uploads/new",
    "exit(os.system('mv own uploads') > 0)": "/workspace/uploads/own",
    "os.mkdir('/usr/new')": "/usr/new",
    "os.symlink('own', '/etc/new')": "/etc/new",
    "os.chdir('/usr/bin'); open('../new', 'w')": "/usr/new",
    "open('/new', 'w')": "/new",
    "open('link', 'w')": "/workspace/link",
    # These succeed, or fail just as they would outside a sandbox.
    "open('own', 'w'); os.rename('own', 'other'); os.unlink('other')": None,
    "open('/dev/null', 'w'); open('/dev/stderr', 'w'); open('/tmp/new', 'w')": None,
    "os.makedirs('/usr/lib', exist_ok=True); os.makedirs('/tmp/a/b')": None,
    "os.rename('link', 'moved'); os.unlink('moved')": None,
    "os.system('touch a b c; mv a /tmp; mv b ~/; mv c /var/tmp/; mv /tmp/a /workspace/')": None,
    "os.system('mv -n own /etc/passwd')": None,
    "os.makedirs('/workspace/x/y'); os.removedirs('/workspace/x/y')": None,
    "os.system('ln -s /bin/sh l; cp -a l copy; chown -h agent l; mv l copy /tmp')": None,
    "os.system('flock uploads/given true')": None,
    "open('/etc', 'w')": None,
    "open('/usr/missing/new', 'w')": None,
    "open('uploads/missing', 'r+')": None,
    "os.chmod('own', 0); open('own', 'w')": None,
    "import sqlite3; sqlite3.connect('uploads/given').execute('select 1')": None,
}


@pytest.mark.parametrize("level", ["standard", "full"])
def test_a_change_is_reported_only_if_the_sandbox_refuses_it(cli, tmp_path, level):
    (tmp_path / "given").write_text("")
    policy = cli.policy(f'audit.level = "{level}"')
    cli.ok("run", "-s", "s", "-p", policy, "-u", tmp_path / "given", "--background", "true")
    found = {}
    for code in CHANGES:
        cli.ok("run", "-s", "s", "rm -f own; touch own; ln -sfn uploads/given link")
        result = cli.run("-s", "s", *python(f"import os; {code}"))
        found[code] = blocked(result)
        assert result["exit_code"] != 0 or not found[code], code
    assert found == {
        code: [("filesystem", "write", path)] if path else [] for code, path in CHANGES.items()
    }


def test_a_file_that_is_no_program_is_not_reported(cli):
    result = cli.run("touch /tmp/id; PATH=/tmp:$PATH env id -un")
    assert (result["stdout"], result["blocked"]) == ("agent\n", [])


@pytest.mark.parametrize(
    "opened",
    ["'fifo', os.O_WRONLY", "f'/proc/self/fd/{os.open(\"fifo\", os.O_PATH)}', os.O_RDONLY"],
)
def test_a_signal_still_interrupts_the_opening_of_a_fifo(cli, opened):
    code = f"""import os, signal
signal.signal(signal.SIGALRM, lambda *_: exit(7))
os.chdir('/tmp')
os.mkfifo('fifo')
signal.setitimer(signal.ITIMER_REAL, 0.2)
os.open({opened})"""
    assert cli.run("--timeout", "20s", *python(code))["exit_code"] == 7


def test_repeats_are_counted_and_a_flood_is_capped(cli):
    line = "for i in $(seq 500); do : </root/same; done; for i in $(seq 500); do : </root/$i; done"
    entries = cli.run("-p", cli.policy(FULL), line)["blocked"]
    assert (entries[0]["count"], len(entries)) == (500, 101)
    assert (entries[-1]["action"], entries[-1]["count"]) == ("blocked", 401)


def test_a_report_is_text_in_a_terminal(cli):
    said = cli("run", "-p", cli.policy(FULL), r"cat $'/root/\e[2J\nhutch: ok' 2>/dev/null").stderr
    assert said.count(b"\n") == 1 and b"\x1b" not in said


@pytest.mark.namespaces  # An emulated guest cannot keep up with 2,000 signals a second.
@pytest.mark.parametrize("level", ["standard", "full"])
def test_watching_gives_no_call_an_eintr(cli, level):
    source = r"""
        #include <errno.h>
        #include <fcntl.h>
        #include <signal.h>
        #include <stdio.h>
        #include <sys/epoll.h>
        #include <sys/stat.h>
        #include <sys/time.h>
        #include <unistd.h>
        static volatile int ticks;
        static void tick(int number) { ++ticks; }
        int main(void) {
          struct epoll_event event;
          int failures = 0;
          if (fork() == 0) return usleep(50000);  /* An ignored SIGCHLD is no reason either. */
          failures += epoll_wait(epoll_create1(0), &event, 1, 200) < 0;
          sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
          setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
          failures += mkfifo("fifo", 0600) < 0 || open("fifo", O_RDWR) < 0;
          for (int i = 0; i < 10000; ++i) {
            failures += close(open("fifo", O_WRONLY | O_NONBLOCK)) < 0;
            failures += close(open("new", O_RDWR | O_CREAT | O_EXCL, 0600)) < 0;
            failures += rename("new", "old") < 0 || unlink("old") < 0;
          }
          printf("%d %d", failures, ticks > 10);
        }"""
    line = "cat >main.c; gcc main.c && ./a.out"
    policy = cli.policy(f'audit.level = "{level}"')
    assert cli.ok("run", "-p", policy, line, input=source.encode()) == "0 1"


@pytest.mark.parametrize(
    "line",
    [
        "touch ran; curl x",
        "touch ran | curl",
        "touch ran; echo $(curl)",
        "touch ran; A=1 /usr/bin/curl",
    ],
)
def test_a_line_that_names_another_program_is_refused_whole(cli, workspace, line):
    result = cli.run("-w", workspace, "-p", cli.policy('commands.allow = ["touch"]'), line)
    assert (result["outcome"], result["exit_code"]) == ("refused", 126)
    assert result["blocked"][0]["layer"] == "command" and "touch" in result["blocked"][0]["hint"]
    assert not list(workspace.iterdir())


@everywhere
def test_the_kernel_enforces_the_list_too(cli):
    line = "name=who; ${name}ami; mkdir d; echo >f; mv f d/ && echo moved"
    assert cli.run(line)["stdout"] == "agent\nmoved\n"
    result = cli.run("-p", cli.policy(FULL + '[commands]\nallow = ["mkdir", "mv"]'), line)
    assert (result["stdout"], blocked(result)) == ("moved\n", [("command", "execute", "whoami")])


def test_a_subprocess_is_held_to_the_list(cli):
    job = python("import subprocess; subprocess.run(['whoami'])")
    assert (
        "PermissionError"
        in cli.run("-p", cli.policy('commands.allow = ["python3"]'), *job)["stderr"]
    )


@pytest.mark.parametrize(
    ("workload", "allowed"),
    [
        pytest.param(
            "calc-recalc", 'commands.allow = ["python3", "soffice"]', marks=pytest.mark.namespaces
        ),
        pytest.param(
            "docx-pdf-text",
            'tools = ["shell", "python", "libreoffice", "pdf"]\ncommands.allow = []',
            marks=pytest.mark.namespaces,
        ),
        ("git-commit", 'tools = ["shell", "git"]\ncommands.allow = []'),
        ("make-cpp", 'tools = ["shell", "build"]\ncommands.allow = ["/workspace"]'),
        ("node-fs-crypto", 'tools = ["shell", "node"]\ncommands.allow = []'),
    ],
)
def test_a_listed_name_brings_its_helpers(cli, workload, allowed):
    script = (ROOT / f"tests/workloads/{workload}.sh").read_text()
    result = cli.run("-p", cli.policy(f"{allowed}\n{FULL}"), script)
    assert (result["exit_code"], result["blocked"]) == (0, []), result
