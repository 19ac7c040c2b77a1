"""`hutch serve` beside clients that hold on to what it has: connections, descriptors and disk."""

import contextlib
import json
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import asleep, eventually, unique_sleep
from serving import TOKEN, ask, serve


def post(server, name, operation, token=TOKEN, **body):
    return ask(server, "POST", f"/v1/sessions/{name}/{operation}", body, token=token)


def new_session(server, name):
    """Makes a session, and gives a token for it."""
    assert ask(server, "POST", "/v1/sessions", {"id": name})[0] == 200
    return post(server, name, "token")[1]["token"]


def begin(server, line, token="", *headers):
    """Opens a connection, and sends only the head of a request."""
    client = socket.create_connection(("127.0.0.1", int(server.url.split(":")[2])), timeout=60)
    head = [f"{line} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}", *headers]
    client.sendall("\r\n".join([*head, "", ""]).encode())
    return client


def begin_body(server, line, token, length):
    """Returns once the server is waiting for the body, or has refused it. Gives the status too."""
    client = begin(server, line, token, f"Content-Length: {length}", "Expect: 100-continue")
    return client, int(client.recv(4096).split()[1])


def read_to_end(client):
    with client, client.makefile("rb") as stream:
        return stream.read()


def limit_descriptors(server, count):
    hard = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)[1]
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (count, hard))


@pytest.mark.parametrize("route", ["upload?name=f", "file?path=f"])
def test_delete_ends_an_upload_and_revokes_its_token(cli, route):
    with serve(cli) as server:
        token = new_session(server, "s")
        client, status = begin_body(server, f"PUT /v1/sessions/s/{route}", token, 10**9)
        assert status == 100
        client.sendall(b"x" * (8 << 20))
        assert ask(server, "DELETE", "/v1/sessions/s")[0] == 200
        assert post(server, "s", "describe", token)[0] == 401
        answer = read_to_end(client)
        assert answer.startswith(b"HTTP/1.1 404") and b'"code":"session_not_found"' in answer


@pytest.mark.parametrize("route", ["archive", "file?path=big"])
def test_delete_ends_a_download_that_is_not_being_read(cli, route):
    with serve(cli) as server:
        token = new_session(server, "s")
        post(server, "s", "run_command", command="yes | head -c 48M >big")
        client = begin(server, f"GET /v1/sessions/s/{route}", token)
        assert client.recv(12) == b"HTTP/1.1 200"
        assert ask(server, "DELETE", "/v1/sessions/s")[0] == 200
        received = read_to_end(client)
        assert len(received) < 48 << 20 and not received.endswith(b"\r\n0\r\n\r\n")


@pytest.mark.parametrize("deleter", ["server", "command line"])
def test_a_request_begun_before_a_delete_cannot_reach_a_new_session_of_that_name(cli, deleter):
    body = json.dumps({"command": "touch reached"}).encode()
    with serve(cli) as server:
        token = new_session(server, "s")
        client, _ = begin_body(server, "POST /v1/sessions/s/run_command", token, len(body))
        if deleter == "server":
            ask(server, "DELETE", "/v1/sessions/s")
        else:
            cli.ok("session", "delete", "s")
        new_session(server, "s")
        with client:
            client.sendall(body)
            assert client.recv(12) == b"HTTP/1.1 404"
        assert post(server, "s", "stat_file", path="reached")[0] == 404


@pytest.mark.parametrize("line", ["GET /v1/sessions", "GET /health", "GET /openapi.json"])
def test_connections_with_no_token_make_way(cli, line):
    sleep = unique_sleep()
    with serve(cli) as server, contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        limit_descriptors(server, 256)
        new_session(server, "s")
        busy = pool.submit(post, server, "s", "run_command", command=sleep)
        eventually(lambda: asleep(sleep))
        for _ in range(150):
            stack.enter_context(begin(server, line))
        assert ask(server, "GET", "/health", token="") == (200, {"ok": True})
        assert post(server, "s", "run_command", command="echo hi")[1]["stdout"] == "hi\n"
        assert not busy.done()
        post(server, "s", "stop")


def test_session_tokens_cannot_take_every_connection(cli):
    with serve(cli, "--max-session-commands", "16") as server, contextlib.ExitStack() as stack:
        limit_descriptors(server, 256)
        statuses = {}
        for name in "ab":
            token = new_session(server, name)
            for _ in range(40):
                client, status = begin_body(server, f"POST /v1/sessions/{name}/describe", token, 2)
                stack.enter_context(client)
                statuses.setdefault(name, []).append(status)
        assert statuses == {"a": [100] * 32 + [429] * 8, "b": [100] * 16 + [503] * 24}
        assert post(server, "a", "describe")[0] == 200
        assert ask(server, "DELETE", "/v1/sessions/a")[0] == 200


def test_a_session_token_holds_only_so_much_json(cli):
    size = 15 << 20
    with serve(cli) as server, contextlib.ExitStack() as stack:
        token = new_session(server, "s")
        for _ in range(8):
            client, _ = begin_body(server, "POST /v1/sessions/s/describe", token, size + 1)
            stack.enter_context(client).sendall(b" " * size)
        path, padded = "/v1/sessions/s/describe", "{}" + " " * (9 << 20)
        eventually(lambda: ask(server, "POST", path, padded, token=token)[0] == 429)
        assert ask(server, "POST", path, padded)[0] == 200


def test_idle_sessions_give_up_their_descriptors_but_keep_their_jobs(cli):
    with serve(cli) as server:
        limit_descriptors(server, 400)
        new_session(server, "job"), new_session(server, "python")
        job = post(server, "job", "start_job", command=unique_sleep())[1]["job"]
        post(server, "python", "run_python", code="kept = 7")
        for name in map(str, range(40)):
            new_session(server, name)
            assert post(server, name, "run_command", command="echo kept >file")[0] == 200
        assert not cli.json("session", "show", "0")["running"]
        assert post(server, "0", "run_command", command="cat file")[1]["stdout"] == "kept\n"
        assert post(server, "job", "read_job", job=job)[1]["running"]
        assert post(server, "python", "run_python", code="kept")[1]["value"] == "7"
        assert ask(server, "GET", "/health")[0] == 200


def test_with_no_idle_session_to_close_it_refuses_and_is_not_healthy(cli):
    with serve(cli) as server:
        limit_descriptors(server, 256)
        for name in map(str, range(100)):
            ask(server, "POST", "/v1/sessions", {"id": name})
            status, answer = post(server, name, "start_job", command=unique_sleep())
            if status != 200:
                break
        assert status == 503 and "file descriptors" in answer["error"]["message"]
        assert ask(server, "GET", "/health")[0] == 503
        for listed in ask(server, "GET", "/v1/sessions")[1]["sessions"]:
            assert ask(server, "DELETE", f"/v1/sessions/{listed['id']}")[0] == 200
        assert ask(server, "GET", "/health")[0] == 200


def test_with_no_descriptor_at_all_it_still_answers(cli):
    with serve(cli) as server:
        new_session(server, "s")
        job = post(server, "s", "start_job", command=unique_sleep())[1]["job"]
        # The server's spare is a copy of its signal descriptor, and every lower number is in use.
        held = Path(f"/proc/{server.process.pid}/fd").iterdir()
        spare = max(int(path.name) for path in held if "signalfd" in os.path.realpath(path))
        for limit in range(spare + 1, spare + 8):
            limit_descriptors(server, limit)
            assert ask(server, "GET", "/health")[0] == 503
            assert post(server, "s", "run_command", command="true")[0] == 503
            assert post(server, "s", "describe")[0] in (200, 503)
        limit_descriptors(server, 1024)
        assert post(server, "s", "read_job", job=job)[1]["running"]


def test_receipts_are_capped_and_nothing_runs_twice(cli):
    def run(key, output):
        body = {"command": f"echo >>runs; {output}"}
        return ask(server, "POST", "/v1/sessions/s/run_command", body, Idempotency_Key=key)

    huge, large = "head -c 1M /dev/zero", "head -c 170000 /dev/zero"
    with serve(cli) as server:
        new_session(server, "s")
        assert len(run("huge", huge)[1]["stdout"]) == 1 << 20
        status, answer = run("huge", huge)
        assert (status, answer["error"]["code"]) == (409, "too_large")
        first = [run(str(key), large) for key in range(34)]
        assert {status for status, _ in first} == {200}
        assert run("0", large) == first[0] and run("33", large)[0] == 409
        assert run("small", "date +%N") == run("small", "date +%N")
        assert post(server, "s", "run_command", command="wc -l <runs")[1]["stdout"] == "36\n"
    receipts = Path(cli.home, "sessions/s/receipts")
    assert sum(path.stat().st_size for path in receipts.iterdir()) < 32 << 20


def test_the_number_of_receipts_is_capped_until_they_expire(cli):
    def describe(key):
        return ask(server, "POST", "/v1/sessions/s/describe", Idempotency_Key=key)[0]

    with serve(cli) as server:
        new_session(server, "s")
        receipts = Path(cli.home, "sessions/s/receipts")
        receipts.mkdir()
        for number in range(9999):
            (receipts / str(number)).touch()
        assert [describe(key) for key in "aba"] == [200, 429, 200]
        os.utime(receipts / "0", (0, 0))
        # Without its totals, the server counts again now instead of in a minute.
        (receipts / "totals").unlink()
        assert [describe(key) for key in "bc"] == [200, 429]


def test_an_edit_of_repetitive_text_finishes(cli):
    with serve(cli) as server:
        new_session(server, "s")
        ask(server, "PUT", "/v1/sessions/s/file?path=f", "\r\n" * (4 << 20))
        old_text = "\n" * (2 << 20) + "x"
        answer = post(server, "s", "edit_file", path="f", old_text=old_text, new_text="")[1]
        assert "not in the file" in answer["error"]["message"]


def test_an_mcp_batch_stops_when_its_answers_are_large(cli):
    call = {"name": "read_file", "arguments": {"path": "a.gif"}}
    batch = [{"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": call} for n in range(6)]
    with serve(cli) as server:
        new_session(server, "s")
        image = "GIF89a\1\0\1\0" + "x" * (7 << 19) + "\0;"  # In base64, four of these pass 16 MiB.
        ask(server, "PUT", "/v1/sessions/s/file?path=a.gif", image)
        answers = ask(server, "POST", "/v1/sessions/s/mcp", json.dumps(batch))[1]
        assert [answer["result"]["isError"] for answer in answers] == [False] * 4 + [True] * 2
        assert "was not run" in answers[4]["result"]["content"][0]["text"]


def test_a_session_token_cannot_list_a_huge_directory(cli):
    with serve(cli) as server:
        token = new_session(server, "s")
        fill = "mkdir many && cd many && seq 100001 | xargs touch"
        assert post(server, "s", "run_command", command=fill)[1]["stderr"] == ""
        status, answer = post(server, "s", "list_files", token, path="many")
        assert status == 413 and "100000 entries" in answer["error"]["message"]
