"""What only a session in the caller's own process has to get right."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
import threading
import urllib.request

import pytest
from harness import asleep, eventually, running, unique_sleep

import hutch


@pytest.fixture
def box(cli):
    with hutch.Session() as session:
        yield session


def test_200_async_commands_take_no_threads_and_few_descriptors(cli):
    async def main():
        async with hutch.AsyncSession() as box:
            line = "echo up; exec flock -s lock true"
            holder = await box.start("flock lock -c 'echo held; sleep 60'")
            await holder.read(wait=20)
            started = []
            tasks = [
                asyncio.create_task(box.run(line, on_output=lambda *_: started.append(1)))
                for _ in range(200)
            ]
            while len(started) < 200:
                assert not any(task.done() for task in tasks)
                await asyncio.sleep(0.01)
            threads = len(os.listdir("/proc/self/task"))
            await holder.kill()
            return threads, {result.exit_code for result in await asyncio.gather(*tasks)}

    before, limits = len(os.listdir("/proc/self/task")), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        threads, statuses = asyncio.run(main())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert threads < before + 20 and statuses == {0}


@pytest.mark.parametrize("call", ["run('{}')", "python('import os; os.system(\"{}\")')"])
def test_ctrl_c_kills_the_command(cli, call):
    sleep = unique_sleep()
    script = f"import hutch\nbox = hutch.Session()\ntry: box.{call.format(sleep)}\n"
    script += "except KeyboardInterrupt: print(box.run('echo fine').stdout)"
    with subprocess.Popen(
        [sys.executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(script.encode())
        process.stdin.close()
        eventually(lambda: asleep(sleep))
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == b"fine\n"
        assert not running(sleep)


@pytest.mark.everywhere
@pytest.mark.parametrize("name", [None, "kept"])
def test_a_forked_child_uses_the_session_and_does_not_end_it(cli, name):
    with hutch.Session(name) as box:
        box.run("touch /tmp/parent")
        if (pid := os.fork()) == 0:
            status = box.run("touch /tmp/child").exit_code
            box.close()
            os._exit(status)
        assert os.waitpid(pid, 0)[1] == 0
        assert box.run("ls /tmp").stdout.split() == ["child", "parent"]


@pytest.mark.everywhere
def test_a_sandbox_outlives_the_thread_that_started_it(box):
    thread = threading.Thread(target=box.run, args=["touch /tmp/mark"])
    thread.start()
    thread.join()
    assert box.run("ls /tmp").stdout == "mark\n"


def test_an_exception_in_a_callback_kills_the_command(box):
    sleep = unique_sleep()
    with pytest.raises(ZeroDivisionError):
        box.run(f"echo go; {sleep}", on_output=lambda *_: 1 / 0)
    assert not running(sleep)


@pytest.mark.everywhere
def test_a_command_is_not_run_again_when_its_sandbox_dies(box):
    result = box.run("echo ran >>log; echo go; sleep 60", on_output=lambda *_: box.stop())
    assert (result.outcome, box.files.read("log")) == ("cancelled", b"ran\n")


def test_figures_and_tables(box):
    cell = box.python("import pandas as pd\ndf = pd.DataFrame({'a': [1, 2]})\ndf.plot()\ndf")
    assert cell.tables == [hutch.Table(["a"], [0, 1], [[1], [2]])]
    assert [image[:4] for image in cell.images] == [b"\x89PNG"]
    assert box.python("1").images == []


def test_the_interpreter_is_under_the_same_layers_and_is_not_trusted(box):
    cell = box.python("import socket; socket.gethostbyname('files.invalid')")
    assert [blocked.target for blocked in cell.blocked] == ["files.invalid"]
    assert box.python("import os\nwhile True: os.write(4, b'i' + bytes(9))").state_lost
    stubborn = "import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass"
    cell = box.python(stubborn, timeout=3)
    assert cell.timed_out and cell.state_lost and "state is lost" in cell.for_model()


def test_a_port_can_be_forwarded(box):
    box.files.write("page", "from inside")
    assert "Serving" in box.start("python3 -u -m http.server 8000").read(wait=20).stdout
    with box.forward(8000) as forward:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(f"http://127.0.0.1:{forward.port}/page").read() == b"from inside"


def test_a_terminal_job_and_a_workspace(cli, workspace):
    with hutch.Session(workspace=workspace) as box:
        assert box.start("tty | tee name", terminal=True).wait().stdout.startswith("/dev/pts/")
    assert (workspace / "name").exists()
    with pytest.raises(ValueError, match="closed"):
        box.run("true")


def test_policies_in_code_and_in_files(cli):
    with hutch.Session(policy=hutch.Policy(profile="strict", environment={"A B": 'é"\n'})) as box:
        assert box.run(["printenv", "A B"]).stdout == 'é"\n\n'
    with pytest.raises(ValueError, match=r"policy-0\.toml: line 1"):
        hutch.Session(policy=cli.policy("memory = 1"))


def test_a_lowered_limit_reaches_the_next_cell(box):
    write = "open('f', 'wb', buffering=0).write(bytes(3 << 20)) >> 20"
    assert box.python(write).value == "3"
    box.tighten(hutch.Policy(file_size="1M"))
    assert box.python(write).value == "1"


async def test_a_cancel_while_leftovers_drain_leaves_the_next_command_able_to_fork(cli):
    async with hutch.AsyncSession() as box:
        for _ in range(8):
            task = asyncio.create_task(box.run("tail -f /dev/null & exit 0"))
            await asyncio.sleep(0.05)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            assert (await box.run("true | cat")).exit_code == 0
