"""A client of a server needs no native extension, so that it works on a Mac."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest
from harness import Server

import hutch


@pytest.fixture
def without_extension(tmp_path):
    """Runs Python with a copy of the package that has only its Python files."""
    native = shutil.ignore_patterns("*.so", "bin", "__pycache__")
    shutil.copytree(Path(hutch.__file__).parent, tmp_path / "site/hutch", ignore=native)

    def run(*arguments):
        env = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "HUTCH_TOKEN": ""}
        command = [sys.executable, "-S", *map(str, arguments)]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_remote_sessions_work(cli, without_extension):
    script = textwrap.dedent("""
        import asyncio, select, sys
        del select.poll, select.epoll
        import hutch

        url, good, bad = sys.argv[1:]
        client = hutch.connect(url)
        with client.session(policy=hutch.Policy(memory="1G")) as box:
            print(box.run("echo hi; exit 3").for_model(), end="")
            print(box.python("6 * 7").for_model(), end="")
            print(box.start("echo job").wait().stdout, end="")
            box.tighten(good)
            print(box.describe()["policy"]["limits"]["pids"])
            for path in (bad, "absent.toml"):
                try:
                    box.tighten(path)
                except hutch.HutchError as error:
                    print(error.code)

        async def main():
            async with hutch.AsyncClient(url) as client, await client.session() as box:
                print((await box.run("echo async")).stdout, end="")

        asyncio.run(main())
        assert "hutch._native" not in sys.modules
    """)
    with Server(cli.home) as server:
        policies = cli.policy("limits.pids = 77"), cli.policy("memory = 1")
        done = without_extension("-c", script, server.url, *policies)
    assert done.stderr == ""
    assert done.stdout.splitlines() == [
        *("hi", "[exit status 3]", "42", "job", "77", "invalid_policy", "invalid_policy", "async")
    ]


@pytest.mark.parametrize(
    "call",
    [
        "Session()",
        "AsyncSession()",
        "Session.import_from('a', os.devnull)",
        "doctor()",
        "sessions()",
    ],
)
def test_a_local_session_is_refused_with_the_reason(without_extension, call):
    script = f"import hutch, os\ntry: hutch.{call}\nexcept hutch.HutchError as e: print(e.code, e)"
    said = without_extension("-c", script).stdout
    assert said.startswith("host_not_ready local sessions need Linux") and "hutch.connect" in said


def test_the_command_is_refused_with_the_reason(without_extension):
    done = without_extension("-m", "hutch", "run", "true")
    assert done.returncode == 125 and done.stderr.startswith("hutch: local sessions need Linux")


def test_for_model_gives_the_text_that_mcp_gives(cli):
    calls = [
        ("run_command", {"command": "true"}),
        ("run_command", {"command": "printf out; printf err >&2; exit 3"}),
        ("run_command", {"command": "yes 'é😀' | head -3001; yes € | head -3000 >&2"}),
        ("run_command", {"command": "echo short; seq 9999 >&2"}),
        ("run_command", {"command": "seq 999999; sleep 600 &"}),
        ("run_command", {"command": "kill -TERM $$"}),
        ("run_command", {"command": "getent ahosts a.invalid; getent ahosts a.invalid"}),
        ("run_command", {"command": "cat $'/etc/ssh/a\\n\\t\\e\\u202e'"}),
        ("run_python", {"code": "print('é' * 9000); 1 / 0"}),
        ("run_python", {"code": "print('a' * 3000000)"}),
        ("run_python", {"code": "while True: pass", "timeout": 0.2}),
    ]
    policy = cli.policy('audit.level = "full"')
    with (
        cli.spawn("mcp", "-p", policy, stdin=subprocess.PIPE) as mcp,
        hutch.Session(policy=policy) as box,
    ):
        for number, (name, arguments) in enumerate(calls):
            call = {"method": "tools/call", "params": {"name": name, "arguments": arguments}}
            mcp.stdin.write(json.dumps({"jsonrpc": "2.0", "id": number, **call}).encode() + b"\n")
            mcp.stdin.flush()
            expected = json.loads(mcp.stdout.readline())["result"]["content"][0]["text"]
            ended = (box.python if name == "run_python" else box.run)(**arguments)
            # The file that holds a long output is named for the time.
            texts = [re.sub(r"/\d+\.stdout", "/", text) for text in (ended.for_model(), expected)]
            assert texts[0] == texts[1], arguments
            assert all(len(ended.for_model(budget).encode()) <= budget for budget in range(120))


def test_a_download_that_ends_early_is_an_error():
    class CutShort(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf")

    with http.server.HTTPServer(("127.0.0.1", 0), CutShort) as mock:
        threading.Thread(target=mock.handle_request, daemon=True).start()
        client = hutch.connect(f"http://127.0.0.1:{mock.server_port}", token="hutch-session-mock")
        with pytest.raises(ConnectionError):
            client.session("mock").files.read("file")
