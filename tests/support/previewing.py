"""Opens previews, and visits them with no help from DNS."""

import contextlib
import http.client
import socket
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
from harness import PATIENCE, eventually
from serving import TOKEN
from websockets.sync.client import connect

import hutch

PORT = 8000


def dial(server):
    if server.url.startswith("/"):
        caller = socket.socket(socket.AF_UNIX)
        caller.settimeout(PATIENCE)
        caller.connect(server.url)
        return caller
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), PATIENCE)


class Preview:
    """A new preview of the session `name`."""

    def __init__(self, server, name, port=PORT, tls=None, token=TOKEN, **arguments):
        self.server, self.name, self.tls, self.token = server, name, tls, token
        status, self.answer = self.call("POST", json={"port": port, **arguments})
        assert status == 200, self.answer
        self.url = self.answer["url"]
        self.origin = self.url.removesuffix("/")
        self.host = urlsplit(self.url).netloc
        self.secret = self.host.partition(".")[0]

    def call(self, method, query="", **options):
        on_socket = self.server.url.startswith("/")
        transport = httpx.HTTPTransport(
            verify=self.tls or False, uds=self.server.url if on_socket else None
        )
        with httpx.Client(transport=transport, timeout=PATIENCE, trust_env=False) as client:
            base = "http://localhost" if on_socket else self.server.url
            response = client.request(
                method,
                f"{base}/v1/sessions/{self.name}/preview{query}",
                headers={"Authorization": f"Bearer {self.token}"},
                **options,
            )
        return response.status_code, response.json()

    def close(self):
        return self.call("DELETE", f"?preview_id={self.answer['id']}")[0]

    def dial(self):
        caller = dial(self.server)
        name = urlsplit(self.url).hostname
        return self.tls.wrap_socket(caller, server_hostname=name) if self.tls else caller

    @contextlib.contextmanager
    def connection(self):
        made = http.client.HTTPConnection(self.host)
        made.sock = self.dial()
        # It would otherwise look the name up when the server has closed the connection.
        made.auto_open = False
        with contextlib.closing(made):
            yield made

    def visit(self, path="/seen", method="GET", body=None, **headers):
        """Gives the response, with its `content` read."""
        with self.connection() as connection:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.content = response.read()
        return response

    def send(self, text):
        """Sends these very bytes, and gives all that comes back until the server closes."""
        with self.dial() as caller, caller.makefile("rb") as answers:
            caller.sendall(text.encode())
            return answers.read().decode()

    def websocket(self, **options):
        return connect(
            f"ws{self.url.removeprefix('http')}socket",
            sock=dial(self.server),
            ssl=self.tls,
            open_timeout=PATIENCE,
            ping_interval=None,
            max_size=None,
            **options,
        )


def raw(response):
    """The path at which the site sends exactly this response."""
    return "/raw?" + quote(response)


def start_site(server, name, tls=None, token=TOKEN):
    """Runs preview_site.py in the session `name`. Gives the session, and a preview that works."""
    box = hutch.connect(server.url, token=token, tls=tls).session(name)
    box.upload(Path(__file__).with_name("preview_site.py"))
    box.start(f"python3 uploads/preview_site.py {PORT}")
    preview = Preview(server, name, tls=tls, token=token)
    eventually(lambda: preview.visit().status == 200)
    return box, preview
