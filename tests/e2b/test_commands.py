"""Commands, as E2B's Python SDK runs them."""

import asyncio
import base64
import hashlib
import http.client
import json
import struct

import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    Sandbox,
    SandboxException,
    SandboxNotRunningException,
    TimeoutException,
)
from harness import asleep, eventually, running, unique_sleep
from images import busybox_root

HOUR = 3600
START = "/process.Process/Start"


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def post(server, sandbox, path, body, **headers):
    """For what the SDK never sends. It gives the open response."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=120)
    headers = {
        "Content-Type": "application/connect+json",
        "Connection": "close",
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "X-Access-Token": sandbox._envd_access_token,
        **{name.replace("_", "-"): value for name, value in headers.items()},
    }
    connection.request("POST", path, body, headers)
    return connection.getresponse()


def next_message(response):
    _, size = struct.unpack(">BI", response.read(5))
    return json.loads(response.read(size))


def state_of(server, sandbox):
    return server.cli.json("session", "stats", sandbox.sandbox_id)["sessions"][0]["state"]


def test_a_command_runs_as_user_in_its_home(sandbox):
    result = sandbox.commands.run('echo "$(whoami) $USER $HOME $PWD"; echo é >&2; cat')
    assert result.stdout == "user user /home/user /home/user\n"
    assert (result.stderr, result.exit_code, result.error) == ("é\n", 0, None)
    assert sandbox.commands.run("printf 'a\\xe2'").stdout == "a\ufffd"
    with pytest.raises(CommandExitException) as failed:
        sandbox.commands.run("echo so far; exit 7")
    assert (failed.value.exit_code, failed.value.stdout) == (7, "so far\n")


def test_a_login_shell_keeps_the_path_and_reads_the_users_profile(sandbox):
    sandbox.files.write(".profile", "export FROM_PROFILE=yes")
    path, marker = sandbox.commands.run("echo $PATH $FROM_PROFILE").stdout.split()
    assert "/home/user/.local/bin" in path.split(":")
    assert marker == "yes"


def test_variables_and_directories(server):
    with Sandbox.create(timeout=HOUR, envs={"A": "1", "B": "2"}) as sandbox:
        run = sandbox.commands.run
        assert run("echo $A$B", envs={"B": "3"}).stdout == "13\n"
        assert run("echo $A$B; mkdir below").stdout == "12\n"
        for cwd in ("below", "~/below", "/home/user/below"):
            assert run("pwd", cwd=cwd).stdout == "/home/user/below\n"
        with pytest.raises(InvalidArgumentException, match="/home/user/absent"):
            run("true", cwd="absent")
        with pytest.raises(SandboxException, match="LD_PRELOAD"):
            run("true", envs={"LD_PRELOAD": "/x"})


def test_env_can_name_a_stage_but_not_a_script(server):
    with Sandbox.create(envs={"ENV": "production"}) as sandbox:
        run = sandbox.commands.run
        assert run("echo $ENV").stdout == "production\n"
        assert run("echo $ENV", envs={"ENV": "eu-test_2"}).stdout == "eu-test_2\n"
        for script in ("/tmp/start", "start.sh", "$(id)", "`id`"):
            with pytest.raises(SandboxException, match="ENV"):
                run("true", envs={"ENV": script})
    with pytest.raises(SandboxException, match="ENV"):
        Sandbox.create(envs={"ENV": "/tmp/start"})


def test_without_an_image_root_is_the_same_user(sandbox):
    assert sandbox.commands.run("whoami; sudo whoami", user="root").stdout == "user\nuser\n"
    with pytest.raises(CommandExitException, match="Read-only"):
        sandbox.commands.run("sudo touch /usr/mine", user="root")
    with pytest.raises(AuthenticationException, match="postgres"):
        sandbox.commands.run("true", user="postgres")


def test_on_an_image_users_are_the_images_own(server, tmp_path):
    accounts = "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"
    root = busybox_root(tmp_path / "root", {"etc/passwd": accounts, "root/.keep": ""})
    server.cli.ok("image", "import", "bare", root)
    setup = "mkdir -p /home/user; chown 1000:1000 /home/user"
    server.cli.ok("run", "-s", "setup", "--image", "bare", setup)
    server.cli.ok("session", "commit", "setup", "with-user")
    with Sandbox.create("with-user", timeout=HOUR) as sandbox:

        def run(line, **options):
            return sandbox.commands.run(line, shell=["/bin/sh", "-c"], **options).stdout

        assert run("whoami; pwd; echo $HOME") == "user\n/home/user\n/home/user\n"
        assert run("whoami; pwd; echo $HOME", user="root") == "root\n/root\n/root\n"
        watcher = sandbox.files.watch_dir("")
        assert sandbox.files.write("mine", "x").path == "/home/user/mine"
        assert {event.name for event in watcher.get_new_events()} == {"mine"}
        run("ln -s mine link")
        assert sandbox.files.get_info("link").symlink_target == "/home/user/mine"
        assert [sandbox.files.get_info(path).owner for path in ("mine", "/etc")] == ["user", "root"]


def test_output_comes_while_the_command_runs(sandbox):
    command = sandbox.commands.run("echo ready; read x; echo $x", background=True, stdin=True)
    seen = []

    def answer(text):
        seen.append(text)
        if text == "ready\n":
            command.send_stdin("go\n")

    command.wait(on_stdout=answer)
    assert seen == ["ready\n", "go\n"]


def test_no_output_is_lost_past_the_output_limit(serving, tmp_path):
    (tmp_path / "policy.toml").write_text('limits.output = "4KiB"')
    with serving("-p", tmp_path / "policy.toml"), Sandbox.create(timeout=HOUR) as sandbox:
        result = sandbox.commands.run("seq 600000; seq 200000 >&2", timeout=0)
    numbers = [f"{number}\n" for number in range(1, 600_001)]
    assert (result.stdout, result.stderr) == ("".join(numbers), "".join(numbers[:200_000]))


def test_a_command_goes_on_when_its_client_has_left(sandbox):
    command = sandbox.commands.run(
        "read x; head -c 50M /dev/zero; touch finished", background=True, stdin=True, timeout=0
    )
    command.disconnect()
    command.send_stdin("\n")
    eventually(lambda: sandbox.files.exists("finished"), 50)


def test_background_commands_are_listed_and_killed(sandbox):
    sleep = unique_sleep()
    command = sandbox.commands.run(sleep, background=True, envs={"A": "1"}, cwd="/tmp", timeout=0)
    (listed,) = sandbox.commands.list()
    assert (listed.pid, listed.cmd, listed.args[-1]) == (command.pid, "/bin/bash", sleep)
    assert (listed.envs, listed.cwd) == ({"A": "1"}, "/tmp")
    assert sleep.split()[1] in sandbox.commands.run(f"cat /proc/{command.pid}/cmdline").stdout
    assert command.kill()
    assert not running(sleep)
    with pytest.raises(CommandExitException) as ended:
        command.wait()
    assert (ended.value.exit_code, ended.value.error) == (-1, "signal: killed")
    assert sandbox.commands.list() == []
    assert not command.kill()
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(command.pid)


def test_input_is_sent_streamed_and_closed(sandbox):
    command = sandbox.commands.run("sha256sum", background=True, stdin=True, timeout=0)
    pieces = [bytes(range(256)) * 2000, "é".encode(), b"\0"]
    command.send_stdin(pieces[0])
    sandbox.commands.stream_input(command.pid, pieces[1:])
    command.close_stdin()
    assert command.wait().stdout.split()[0] == hashlib.sha256(b"".join(pieces)).hexdigest()
    closed = sandbox.commands.run(unique_sleep(), background=True, timeout=0)
    with pytest.raises(InvalidArgumentException, match="stdin is not enabled"):
        closed.send_stdin("x")
    with pytest.raises(NotFoundException):
        sandbox.commands.stream_input(999_999, ["x"])


def test_a_timeout_kills_the_command(sandbox):
    def has_timed_out(seconds):
        with pytest.raises(TimeoutException):
            sandbox.commands.run(f"touch started; {sleep}", timeout=seconds)
        return sandbox.files.exists("started")

    sleep = unique_sleep()
    # On a slow machine, a short timeout can pass before the command has started.
    assert any(map(has_timed_out, (1, 5, 25)))
    eventually(lambda: not running(sleep))


def test_a_command_can_be_killed_while_all_the_others_have_streams_open(sandbox):
    commands = [
        sandbox.commands.run("exec cat", shell=["sh", "-c"], background=True, stdin=True, timeout=0)
        for _ in range(64)
    ]
    assert commands[0].kill()


def test_commands_that_have_ended_take_no_room(sandbox):
    command = sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
    for number in range(80):
        assert sandbox.commands.run(f"echo {number}", shell=["sh", "-c"]).stdout == f"{number}\n"
    command.send_stdin("still here")
    command.close_stdin()
    assert command.wait().stdout == "still here"


def test_the_policy_decides_about_what_a_command_leaves_running(sandbox, serving, tmp_path):
    sleep = unique_sleep()
    assert 'leftovers = "keep"' in sandbox.commands.run(f"{sleep} &").stderr
    assert not running(sleep)
    (tmp_path / "policy.toml").write_text('leftovers = "keep"')
    with serving("-p", tmp_path / "policy.toml"), Sandbox.create(timeout=HOUR) as keeping:
        with pytest.raises(CommandExitException) as ended:
            keeping.commands.run(f"{sleep} & echo started; exit 3")
        assert (ended.value.exit_code, ended.value.stdout, ended.value.stderr) == (
            3,
            "started\n",
            "",
        )
        eventually(lambda: asleep(sleep))
        assert keeping.commands.list() == []


def test_killing_the_sandbox_ends_the_stream(server):
    sandbox = Sandbox.create(timeout=HOUR)
    command = sandbox.commands.run(unique_sleep(), background=True, timeout=0)
    sandbox.kill()
    with pytest.raises(SandboxNotRunningException, match="killed or reached its end of life"):
        command.wait()


def test_a_command_outlasts_the_server(serving):
    with serving() as first:
        sandbox = Sandbox.create(timeout=HOUR)
        command = sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
    with pytest.raises(SandboxException):
        command.wait()
    with serving(home=first.cli.home), Sandbox.connect(sandbox.sandbox_id) as again:
        assert [process.args[-1] for process in again.commands.list()] == ["cat"]
        command = again.commands.connect(command.pid, timeout=0)
        command.send_stdin("after")
        command.close_stdin()
        assert command.wait().stdout == "after"


def test_an_open_stream_leaves_a_paused_sandbox_paused(server, sandbox):
    request = frame({"process": {"cmd": "cat"}})
    with post(server, sandbox, START, request, Keepalive_Ping_Interval="1") as response:
        assert "start" in next_message(response)["event"]
        sandbox.pause()
        for _ in range(2):
            assert next_message(response) == {"event": {"keepalive": {}}}
        assert state_of(server, sandbox) == "paused"


def test_a_stream_of_input_cannot_wake_a_paused_sandbox(server, sandbox):
    def typed(line):
        return frame({"data": {"input": {"stdin": base64.b64encode(line).decode()}}})

    def frames():
        yield frame({"start": {"process": {"pid": shell.pid}}})
        yield typed(b"touch before\n")
        eventually(lambda: sandbox.files.exists("before"))
        sandbox.pause()
        yield typed(b"touch after\n")

    shell = sandbox.commands.run("sh", background=True, stdin=True, timeout=0)
    with post(server, sandbox, "/process.Process/StreamInput", frames()) as response:
        assert "paused" in next_message(response)["error"]["message"]
    assert state_of(server, sandbox) == "paused"


def test_a_process_is_found_by_its_tag_and_asked_to_end(server, sandbox):
    line = "trap 'exit 5' TERM; echo ready; while :; do sleep 1; done 2>&-"
    request = frame({"process": {"cmd": "sh", "args": ["-c", line]}, "tag": "mine"})
    with post(server, sandbox, START, request) as response:
        assert [next(iter(next_message(response)["event"])) for _ in "12"] == ["start", "data"]
        signal = json.dumps({"process": {"tag": "mine"}, "signal": "SIGNAL_SIGTERM"})
        path = "/process.Process/SendSignal"
        with post(server, sandbox, path, signal, Content_Type="application/json") as sent:
            assert sent.status == 200
        assert next_message(response)["event"]["end"]["exitCode"] == 5


def test_bad_requests_are_refused_in_connects_form(server, sandbox):
    good = frame({"process": {"cmd": "true"}})
    for body, headers, code, words in [
        (good, {"X_Access_Token": "wrong"}, "unauthenticated", "token"),
        (good, {"Content_Type": "application/connect+proto"}, "unimplemented", "connect+proto"),
        (good[:-1], {}, "invalid_argument", "middle of a message"),
        (good + good, {}, "invalid_argument", "more than one"),
        (b"\1" + good[1:], {}, "invalid_argument", "compressed"),
        (b"\0\xff\xff\xff\xff", {}, "invalid_argument", "16MiB"),
        (frame([]), {}, "invalid_argument", "object"),
        (frame({"process": {"cmd": "true", "args": [1]}}), {}, "invalid_argument", "args"),
    ]:
        with post(server, sandbox, START, body, **headers) as response:
            error = next_message(response)["error"]
        assert error["code"] == code and words in error["message"], error


def test_commands_are_in_the_audit_log(server, sandbox):
    sandbox.commands.run("echo for the record")
    log = server.cli.home / "sessions" / sandbox.sandbox_id / "audit.jsonl"
    assert "echo for the record" in log.read_text()


async def test_async_commands_run_side_by_side(async_sandbox):
    commands = async_sandbox.commands
    results = await asyncio.gather(*(commands.run(f"echo {number}") for number in range(8)))
    assert [result.stdout for result in results] == [f"{number}\n" for number in range(8)]
    seen = []
    command = await commands.run("cat", background=True, stdin=True, on_stdout=seen.append)
    second = await commands.connect(command.pid)
    await commands.send_stdin(command.pid, "to both")
    await commands.close_stdin(command.pid)
    assert [(await each.wait()).stdout for each in (command, second)] == ["to both"] * 2
    assert "".join(seen) == "to both"
