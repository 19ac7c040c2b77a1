"""Starts `hutch serve` on loopback, and sends it plain HTTP requests."""

import http.client
import json

from harness import Server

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
