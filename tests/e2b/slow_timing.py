"""What takes real time to show. `./dev test e2b` runs it."""

from concurrent.futures import ThreadPoolExecutor

from e2b_code_interpreter import Sandbox
from harness import eventually
from serving import ask


def test_idle_expiry_leaves_a_sandbox_until_its_timeout(serving):
    with serving("--idle-expire", "15s") as server, Sandbox.create(timeout=3600) as sandbox:
        assert ask(server, "POST", "/v1/sessions", {"id": "plain"})[0] == 200
        eventually(lambda: '"expired"' in server.log.read_text())
        assert not (server.cli.home / "sessions/plain").exists()
        assert sandbox.is_running()


def test_the_policy_s_timeout_ends_a_cell(serving):
    with serving("--timeout", "5s"), Sandbox.create() as sandbox:
        assert sandbox.run_code("x = 1; __import__('time').sleep(600)").error.name == "TimeoutError"
        assert sandbox.run_code("x").text == "1"
        assert sandbox.run_code("sleep 600", language="bash").error.name == "TimeoutError"


def test_many_sandboxes_work_and_time_out_together(serving):
    def use(number):
        sandbox = Sandbox.create(envs={"N": str(number)})
        assert sandbox.run_code("import os; os.environ['N']").text == str(number)
        sandbox.set_timeout(1)

    with serving() as server, ThreadPoolExecutor(8) as threads:
        list(threads.map(use, range(24)))
        eventually(lambda: server.cli.json("session", "list")["sessions"] == [])
