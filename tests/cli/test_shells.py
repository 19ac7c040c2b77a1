"""Named shells remember what a line changes, and each line is still a command of its own."""

import pytest
from harness import eventually, unique_sleep


@pytest.fixture
def line(cli):
    cli.needs_every_tool = False

    def run(text, *flags, shell="main", session="s"):
        return cli.run("-s", session, "--shell", shell, *flags, text)

    return run


SET_UP = r"""mkdir -p 'a dir' && cd 'a dir'
export TEXT=$'two\nlines "quoted" \\ \xff' PLAIN='it'\''s $HOME'
local_only=1; list=(one 'two words'); declare -A table=(['a key']=value); declare -i number=4
readonly fixed=1; unset LANG; umask 027; shopt -s extglob
greet() { case $1 in +(a)) echo "hello $1";; esac; }; export -f greet
alias declare_it='echo aliased' unset=false"""
REPORT = r"""pwd; printf %q "$TEXT"; echo; echo "$PLAIN" "${list[1]}" "${table[a key]}" ${LANG-none}
number+=1; echo $number $fixed $local_only; sh -c 'echo ${local_only-not exported}'
umask; bash -O extglob -c 'greet aa'; declare_it"""


@pytest.mark.everywhere
def test_it_is_like_one_long_shell(cli, line):
    expected = cli.run(f"shopt -s expand_aliases\n{SET_UP}\n{REPORT}")["stdout"]
    assert expected.endswith("hello aa\naliased\n")
    assert line(SET_UP)["exit_code"] == 0
    assert (line(REPORT)["stdout"], line("true")["stderr"]) == (expected, "")
    assert line("pwd; echo $PLAIN", shell="other")["stdout"] == "/workspace\n\n"
    assert cli.ok("run", "-s", "s", "pwd") == "/workspace\n"


def test_a_virtualenv_is_entered_and_left(line):
    line("python3 -m venv --without-pip .venv && source .venv/bin/activate")
    assert line("command -v python3")["stdout"] == "/workspace/.venv/bin/python3\n"
    line("deactivate")
    assert line("command -v python3; echo $VIRTUAL_ENV")["stdout"] == "/usr/bin/python3\n\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("exit 3", 3),
        ("set -eux; false; true", 1),
        ("trap 'echo bye' EXIT; false", 1),
        (": ${unset?}", 127),
    ],
)
def test_how_a_line_ends_loses_nothing(line, ending, status):
    result = line(f"cd /tmp; A=1; {ending}")
    assert result["exit_code"] == status and "hutch" not in result["stderr"]
    after = line("false; echo $PWD $A")
    assert (after["stdout"], after["stderr"]) == ("/tmp 1\n", "")


def test_a_timeout_keeps_what_earlier_lines_did(line):
    line("cd /usr; A=1")
    assert line(unique_sleep(), "--timeout", "0.3")["outcome"] == "timeout"
    assert line("echo $PWD $A; ls -A /dev/shm | wc -l")["stdout"] == "/usr 1\n1\n"


def test_it_survives_a_stop_a_fork_and_an_export(cli, line, tmp_path):
    line("cd ~; A=1")
    cli.ok("session", "fork", "s", "forked")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    cli.ok("session", "import", "imported", tmp_path / "s.tar")
    line("A=2")
    for session in "forked", "imported":
        assert line("echo $PWD $A", session=session)["stdout"] == "/home/agent 1\n"


def test_what_a_call_gives_is_for_that_line_alone(cli, line):
    line("cd /usr; export A=kept")
    given = line(
        "echo $PWD $A $TOKEN; B=1", "--cwd", "/etc", "-e", "A=given", "-e", "TOKEN=s3cret-value"
    )
    assert given["stdout"] == "/etc given s3cret-value\n"
    assert line("echo $PWD $A $B $TOKEN")["stdout"] == "/usr kept 1\n"
    assert "s3cret" not in cli.ok("files", "get", "s", "~/.hutch/shells/main", "-")


def test_a_directory_that_has_gone_is_reported_once(line):
    line("mkdir /tmp/gone && cd /tmp/gone")
    result = line("pwd")
    assert result["stdout"] == "/workspace\n" and "/tmp/gone is gone" in result["stderr"]
    assert line("pwd")["stderr"] == ""


def test_lines_that_overlap_keep_each_others_changes(cli, line):
    slow = cli.spawn(
        "run",
        "-s",
        "s",
        "--shell",
        "main",
        "A=1; touch begun; until [ -e go ]; do sleep 0.01; done",
    )
    eventually(lambda: line("ls begun")["exit_code"] == 0)
    line("B=2; cd /usr")
    line("touch /workspace/go")
    assert slow.wait() == 0
    assert line("echo $A $B $PWD")["stdout"] == "1 2 /usr\n"


def test_a_job_and_an_argv_start_from_the_shell(cli, line):
    line("cd /usr; export A=1")
    job = cli.ok("run", "-s", "s", "--shell", "main", "--background", "echo $PWD $A; cd /").strip()
    assert cli.ok("session", "logs", "s", job, "--follow") == "/usr 1\n"
    assert cli.ok("run", "-s", "s", "--shell", "main", "--", "printenv", "PWD", "A") == "/usr\n1\n"


def test_a_line_sees_nothing_of_the_machinery(line):
    assert line("env | grep -c hutch; echo $0 $#")["stdout"] == "0\nbash 0\n"
    assert line("pkill -f a-pattern-of-its-own; echo alive")["stdout"] == "alive\n"
    assert line("\nnosuch")["stderr"] == "bash: line 2: nosuch: command not found\n"


def test_a_damaged_state_starts_a_new_shell(cli, line):
    line("A=1")
    cli.ok("files", "put", "s", "-", "~/.hutch/shells/main", input=b"\0junk\0exit 9\0")
    assert line("A=2")["exit_code"] == 0
    assert line("echo $A")["stdout"] == "2\n"


def test_state_that_cannot_be_saved_is_reported(line):
    line("A=1")
    assert "forgets" in line("A=$(head -c 5000000 /dev/zero | tr '\\0' x)")["hints"][0]
    assert line("echo $A")["stdout"] == "1\n"


def test_under_an_allowlist_its_own_functions_can_be_called(cli, line):
    cli.ok("session", "create", "s", "-p", cli.policy('commands.allow = ["cat"]'))
    line("hello() { echo hi | cat; }")
    assert line("hello")["stdout"] == "hi\n"
    assert line("ls")["outcome"] == "refused"


def test_the_coding_profile_remembers_and_the_default_says_that_it_does_not(cli):
    cli.ok("run", "-s", "coding", "--profile", "coding", "cd /usr")
    assert cli.ok("run", "-s", "coding", "pwd") == "/usr\n"
    assert "fresh shell" in cli.run("-s", "plain", "true && cd /usr")["hints"][0]
    assert "hints" not in cli.run("-s", "plain", "cd /usr && pwd")
    assert cli.error("run", "-s", "plain", "--shell", "../x", "true")["code"] == "invalid_argument"


def test_a_function_that_exits_leaves_no_local_variable_behind(line):
    line("build() { local PATH=/nowhere; local -r fixed=1; cd /usr; exit 1; }; BASH_IT=kept")
    assert line("DEBUG=1 build")["exit_code"] == 1
    assert line("ls -d $PWD; echo $DEBUG$fixed$BASH_IT")["stdout"] == "/usr\nkept\n"
    line("echo 'sourced=yes; exit' >~/script; . ~/script")
    assert line("echo $sourced")["stdout"] == "yes\n"


def test_no_umask_stops_the_shell_from_being_saved(line):
    line("umask 777")
    line("umask 027")
    assert line("umask")["stdout"] == "0027\n"
