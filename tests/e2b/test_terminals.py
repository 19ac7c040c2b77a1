"""Terminals, as E2B's Python SDK uses them."""

import pytest
from e2b import CommandExitException, InvalidArgumentException, PtySize
from harness import asleep, eventually, running, unique_sleep

SIZE = PtySize(rows=30, cols=90)


def read_until(terminal, wanted):
    screen = b""
    for _, _, piece in terminal:
        if wanted in (screen := screen + piece):
            return
    pytest.fail(f"{wanted!r} is not in {screen!r}")


def test_a_terminal_has_its_size_variables_and_directory(sandbox):
    terminal = sandbox.pty.create(SIZE, envs={"A": "1"}, cwd="/tmp", timeout=0)
    sandbox.pty.send_stdin(terminal.pid, b'echo "[$(stty size) $A $TERM $PWD $$]"\n')
    read_until(terminal, f"[30 90 1 xterm-256color /tmp {terminal.pid}]".encode())
    sandbox.pty.resize(terminal.pid, PtySize(rows=10, cols=120))
    sandbox.pty.stream_input(terminal.pid, [b"stty size\n", b"printf '\\xff\\xfe'; exit\n"])
    screen = []
    assert terminal.wait(on_pty=screen.append).exit_code == 0
    assert b"10 120" in b"".join(screen) and b"\xff\xfe" in b"".join(screen)


def test_ctrl_c_ends_only_the_foreground_program(sandbox):
    terminal, sleep = sandbox.pty.create(SIZE, timeout=0), unique_sleep()
    sandbox.pty.send_stdin(terminal.pid, f"{sleep}\n".encode())
    eventually(lambda: asleep(sleep))
    sandbox.pty.send_stdin(terminal.pid, b"\x03")
    eventually(lambda: not running(sleep))
    sandbox.pty.send_stdin(terminal.pid, b"exit 4\n")
    with pytest.raises(CommandExitException) as ended:
        terminal.wait()
    assert ended.value.exit_code == 4


def test_a_terminal_is_left_joined_again_and_killed(sandbox):
    terminal = sandbox.pty.create(SIZE, timeout=0)
    sandbox.pty.send_stdin(terminal.pid, b"kept=$((6 * 7))\n")
    terminal.disconnect()
    again = sandbox.pty.connect(terminal.pid, timeout=0)
    sandbox.pty.send_stdin(terminal.pid, b"echo [$kept]\n")
    read_until(again, b"[42]")
    with pytest.raises(InvalidArgumentException, match="Ctrl-D"):
        sandbox.commands.close_stdin(terminal.pid)
    assert sandbox.pty.kill(terminal.pid)
    assert not sandbox.pty.kill(terminal.pid)


async def test_an_async_terminal(async_sandbox):
    screen = []
    terminal = await async_sandbox.pty.create(SIZE, on_data=screen.append, timeout=0)
    await async_sandbox.pty.send_stdin(terminal.pid, b"echo [$((6 * 7))]; exit\n")
    assert (await terminal.wait()).exit_code == 0
    assert b"[42]" in b"".join(screen)
