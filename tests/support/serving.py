"""Starts `hutch serve` on loopback, and sends it plain HTTP requests."""

import http.client
import json
import signal

from harness import Server, eventually

TOKEN = "operator-token-0123456789"
TCP = ("--listen", "127.0.0.1:0")


def ask(server, method, path, body=None, token=TOKEN, **headers):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    text = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method, path, text, {"Authorization": f"Bearer {token}", **headers})
    with connection.getresponse() as response:
        content = response.read().decode()
    connection.close()
    return response.status, json.loads(content) if "json" in response.headers[
        "Content-Type"
    ] else content


def serve(cli, *arguments):
    return Server(cli.home, *TCP, *arguments, token=TOKEN)


def call(server, session, operation, token=TOKEN, **arguments):
    return ask(server, "POST", f"/v1/sessions/{session}/{operation}", arguments, token)


def create(server, session, token=TOKEN, **arguments):
    return ask(server, "POST", "/v1/sessions", {"id": session, **arguments}, token)


def output_of(server, session, command, token=TOKEN):
    status, result = call(server, session, "run_command", token, command=command)
    assert status == 200, result
    return result["stdout"]


def events(server, *kinds):
    lines = server.log.read_text().split("\n")[:-1]
    return [event for event in map(json.loads, lines) if event["event"] in kinds]


def reload(server):
    """Sends SIGHUP, and gives the line of the log that tells how it went."""
    done = len(events(server, "reloaded", "reload_failed"))
    server.process.send_signal(signal.SIGHUP)
    return eventually(lambda: events(server, "reloaded", "reload_failed")[done:])[0]


def metrics(server):
    """Each sample's value, by its name and labels."""
    lines = ask(server, "GET", "/metrics")[1].splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in samples}
