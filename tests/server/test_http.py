"""`hutch serve`: who may do what, its caps, and what survives it."""

import http.client
import socket
import ssl
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
from harness import Server, asleep, eventually, running, unique_sleep
from serving import TCP, TOKEN, ask, serve

import hutch


@pytest.mark.everywhere
def test_the_default_is_a_private_unix_socket(cli):
    with Server(cli.home) as server, hutch.connect(server.url, token="").session() as box:
        assert stat.S_IMODE(Path(server.url).stat().st_mode) == 0o600
        assert box.run("echo hi").stdout == "hi\n"


def test_it_does_not_start_unprotected_or_without_a_sandbox(cli):
    assert "HUTCH_TOKEN" in cli.error("serve", *TCP, env={"HUTCH_TOKEN": ""})["hint"]
    assert cli.error("serve", env={"HUTCH_CGROUP": "/absent"})["code"] == "host_not_ready"


def test_tokens_hosts_and_origins(cli):
    with serve(cli, "--allow-origin", "https://app.example") as server:
        assert ask(server, "GET", "/health", token="")[0] == 200
        for status, options in [
            (200, {}), (401, {"token": "wrong"}), (401, {"token": ""}), (403, {"Host": "rebound.example"}),
            (403, {"Origin": "https://other.example"}), (200, {"Origin": "https://app.example"}),
        ]:  # fmt: skip
            assert ask(server, "GET", "/v1/sessions", **options)[0] == status, options

        operator = hutch.connect(server.url, token=TOKEN)
        operator.session("mine"), operator.session("theirs")
        scoped = hutch.connect(server.url, token=operator.token_for("mine"))
        assert scoped.session("mine").run("true").exit_code == 0
        for attempt in (
            lambda: scoped.session("theirs").run("true"),
            scoped.sessions,
            scoped.session("mine").delete,
        ):
            with pytest.raises(PermissionError):
                attempt()
        operator.session("mine").delete()
        operator.session("mine")
        with pytest.raises(PermissionError):
            scoped.session("mine").run("true")
    assert TOKEN not in server.log.read_text()


def test_tls(cli, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    authority.configure_trust(context)
    with serve(cli, "--tls-cert", tmp_path / "pem") as server:
        assert (
            hutch.connect(server.url, token=TOKEN, tls=context).session("s").run("echo hi").stdout
            == "hi\n"
        )
        with pytest.raises(ConnectionError):
            hutch.connect(server.url, token=TOKEN).sessions()


def test_the_operators_policy_is_a_ceiling(cli, workspace):
    credential = {"header": "X", "from_env": "HOME"}
    cli.ok("session", "create", "wide", "--memory", "2G")
    ceiling = cli.policy(f'filesystem.mounts = [{{ source = "{workspace}", target = "/data" }}]')
    with serve(cli, "-p", ceiling, "--memory", "1G") as server:
        client = hutch.connect(server.url, token=TOKEN)
        box = client.session("s", hutch.Policy(memory="64M"))
        assert box.describe()["policy"]["limits"]["memory"] == "64MiB"
        assert str(workspace) not in str([box.describe(), box.audit()])
        for wider in [
            hutch.Policy(memory="2G"), hutch.Policy(mounts=[{"source": "/opt"}]), hutch.Policy(root="/opt"),
            hutch.Policy(network=[{"host": "api.test", "credential": credential}]), hutch.Policy(tools=["git"]),
        ]:  # fmt: skip
            for attempt in lambda policy: client.session("other", policy), box.tighten:
                with pytest.raises(hutch.HutchError, match=r"widened|cannot be changed"):
                    attempt(wider)
        assert client.session("wide").describe()["policy"]["limits"]["memory"] == "1GiB"


def test_caps_answer_at_once_and_a_busy_session_leaves_room(cli):
    caps = "--max-sessions 4 --max-commands 3 --max-session-commands 2"
    sleep = unique_sleep()
    with serve(cli, *caps.split()) as server, ThreadPoolExecutor() as pool:

        def run(name, command="true"):
            return ask(server, "POST", f"/v1/sessions/{name}/run_command", {"command": command})[0]

        assert [ask(server, "POST", "/v1/sessions", {"id": name})[0] for name in "abcde"] == [
            200
        ] * 4 + [503]
        held = [pool.submit(run, "a", sleep) for _ in range(2)]
        eventually(lambda: len(asleep(sleep)) == 2)
        assert [run("a"), run("b")] == [429, 200]
        held.append(pool.submit(run, "b", sleep))
        eventually(lambda: len(asleep(sleep)) == 3)
        assert run("c") == 503
        assert "hutch_running_commands 3" in ask(server, "GET", "/metrics")[1]
        for name in "ab":
            ask(server, "POST", f"/v1/sessions/{name}/stop")
        assert [call.result() for call in held] == [200] * 3 and run("d") == 200


def test_bodies_nesting_and_slow_clients_have_limits(cli):
    with serve(cli) as server:
        slow = socket.create_connection(("127.0.0.1", int(server.url.split(":")[2])), timeout=30)
        slow.sendall(b"GET /health HTTP/1.1\r\nHost: local")
        assert ask(server, "POST", "/v1/sessions", "[" * 100_000)[0] == 400
        assert ask(server, "POST", "/v1/sessions", Content_Length=str(17 << 20))[0] == 413
        assert (
            "too many"
            in ask(server, "POST", "/v1/sessions", str([{}] * 60_000))[1]["error"]["message"]
        )
        assert ask(server, "GET", "/health", X="x" * 40_000)[0] == 431
        assert "'policy'" in ask(server, "POST", "/v1/sessions", {"polcy": ""})[1]["error"]["hint"]
        with slow:
            assert slow.recv(12) == b"HTTP/1.1 408"


def test_idle_sandboxes_stop_and_idle_sessions_expire(cli):
    with serve(cli, "--idle-stop", "300ms") as server:
        box = hutch.connect(server.url, token=TOKEN).session("s")
        box.run("touch kept /tmp/lost")
        eventually(lambda: not cli.json("session", "show", "s")["running"])
        assert box.run("ls kept /tmp/*").stdout == "kept\n"
    with serve(cli, "--idle-stop", "300ms", "--idle-expire", "1s") as server:
        eventually(lambda: hutch.connect(server.url, token=TOKEN).sessions() == [])


@pytest.mark.everywhere
def test_sigterm_drains(cli):
    with serve(cli) as server:
        box = hutch.connect(server.url, token=TOKEN).session("s")
        result = box.run(
            "echo go; sleep 0.5; exit 3", on_output=lambda *_: server.process.terminate()
        )
        assert (result.exit_code, server.process.wait(30)) == (3, 0)


@pytest.mark.everywhere
def test_after_kill_9_all_is_there_and_nothing_runs_twice(cli):
    sleep, path = unique_sleep(), "/v1/sessions/s/run_command"
    done, cut_off = (
        {"command": "echo done >>log; date +%N"},
        {"command": f"echo cut >>log; exec {sleep}"},
    )
    with serve(cli) as server, ThreadPoolExecutor() as pool:
        hutch.connect(server.url, token=TOKEN).session("s").upload(b"acknowledged", "file")
        first = ask(server, "POST", path, done, Idempotency_Key="1")
        pool.submit(ask, server, "POST", path, cut_off, Idempotency_Key="2")
        eventually(lambda: asleep(sleep))
        assert ask(server, "POST", path, cut_off, Idempotency_Key="2")[0] == 409
        server.process.kill()
    eventually(lambda: not running(sleep))
    with serve(cli) as server:
        assert ask(server, "POST", path, done, Idempotency_Key="1") == first
        assert ask(server, "POST", path, cut_off, Idempotency_Key="1")[0] == 422
        assert ask(server, "POST", path, cut_off, Idempotency_Key="2")[0] == 409
        box = hutch.connect(server.url, token=TOKEN).session("s")
        assert box.run("cat log uploads/file").stdout == "done\ncut\nacknowledged"


def test_import_streams_in(cli, tmp_path):
    cli.ok("run", "-s", "source", "seq 100000 >numbers")
    cli.ok("session", "export", "source", tmp_path / "a.tar")
    with serve(cli) as server:
        box = hutch.connect(server.url, token=TOKEN).import_from(
            "copy", tmp_path / "a.tar", hutch.Policy(pids=9)
        )
        assert box.run("tail -1 numbers").stdout == "100000\n"


def test_schemathesis_agrees_with_the_openapi_document(cli, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
    checks += "negative_data_rejection,ignored_auth,unsupported_method"
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.id" = "s"\n"body.wait" = 0\n')
    # Only the shell's built-ins, so that nothing it makes up can run for long.
    policy = cli.policy('limits.timeout = "1s"\ncommands.allow = []')
    with serve(cli, "-p", policy) as server:
        ask(server, "POST", "/v1/sessions", {"id": "s"})
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        command += [
            "--checks",
            checks,
            "--seed",
            "1",
            "--max-examples",
            "15",
            "--phases",
            "coverage,fuzzing",
        ]
        command += [
            "--header",
            f"Authorization: Bearer {TOKEN}",
            "--exclude-operation-id",
            "delete_session",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout[-6000:]


def test_a_huge_trailer_is_refused_and_the_server_goes_on(cli):
    head = f"POST /v1/sessions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nTransfer-Encoding: chunked\r\n\r\n"
    with serve(cli) as server:
        with socket.create_connection(("127.0.0.1", int(server.url.split(":")[2])), 30) as client:
            client.sendall(f"{head}0\r\nX: {'x' * 30_000}".encode())
            time.sleep(0.2)
            client.sendall(b"x" * 36_000 + b"\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 413"
        assert ask(server, "GET", "/health")[0] == 200


def test_a_session_in_use_does_not_expire(cli):
    def slowly():
        for _ in range(12):
            time.sleep(0.5)
            yield b"x"

    with serve(cli, "--idle-stop", "300ms", "--idle-expire", "5s") as server:
        for name in "used", "idle":
            ask(server, "POST", "/v1/sessions", {"id": name})
        assert ask(server, "PUT", "/v1/sessions/used/upload?name=f", slowly())[0] == 200
        for _ in slowly():
            assert ask(server, "POST", "/v1/sessions/used/describe")[0] == 200
        assert [each["id"] for each in ask(server, "GET", "/v1/sessions")[1]["sessions"]] == [
            "used"
        ]


def test_memory_is_set_aside_only_for_sandboxes_that_run(cli):
    with serve(cli, "--memory", "512M", "--max-memory", "512M") as server:

        def post(name, operation, **body):
            ask(server, "POST", "/v1/sessions", {"id": name})
            return ask(server, "POST", f"/v1/sessions/{name}/{operation}", body)[0]

        assert post("a", "run_command", nonsense=1) == 400
        eventually(lambda: "hutch_running_commands 0" in ask(server, "GET", "/metrics")[1])
        assert post("b", "start_job", command="sleep 600") == 200
        assert post("c", "run_command", command="true") == 503
        assert [post(name, "tighten", policy='limits.memory = "64M"') for name in "bc"] == [200] * 2
        assert post("c", "run_command", command="true") == post("b", "stop") == 200


def test_no_part_of_a_request_is_passed_over(cli):
    with serve(cli) as server:
        box = hutch.connect(server.url, token=TOKEN).session("s")
        ask(server, "PUT", "/v1/sessions/s/file?path=what?.txt", "content")
        assert box.files.read("what?.txt") == b"content"
        assert (
            "percent"
            in ask(server, "PUT", "/v1/sessions/t/archive?policy=%zz", "")[1]["error"]["message"]
        )
        assert (
            ask(server, "POST", "/v1/sessions/s/fork", {"id": "t"}, Idempotency_Key="k")[0] == 400
        )


def test_a_page_of_an_allowed_origin_can_call(cli):
    with serve(cli, "--allow-origin", "https://app.example") as server:
        for origin, expected in ("https://app.example",) * 2, ("https://other.example", None):
            connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
            connection.request("OPTIONS", "/v1/sessions", headers={"Origin": origin})
            assert connection.getresponse().getheader("Access-Control-Allow-Origin") == expected
            connection.close()
