"""A web server to run in a sandbox, behind a preview. It needs only the standard library."""

import base64
import hashlib
import json
import struct
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes

BLOCK = bytes(range(256)) * 4096
released = threading.Semaphore(0)


class Handler(SimpleHTTPRequestHandler):
    """A path such as /NAME?ARGUMENT calls `on_NAME`. Any other is a file of the workspace."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def route(self):
        name, _, argument = self.path[1:].partition("?")
        if handle := getattr(self, f"on_{name}", None):
            handle(argument)
        elif self.command == "HEAD":
            super().do_HEAD()
        else:
            super().do_GET()

    do_GET = do_HEAD = do_POST = do_PUT = route

    def begin(self, status, **fields):
        self.send_response(status)
        for name, value in fields.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def body(self):
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read1(min(left, 1 << 16))):
            left -= len(piece)
            yield piece

    def send_chunk(self, piece):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def on_seen(self, _):
        """Describes the request."""
        digest = hashlib.sha256()
        for piece in self.body():
            digest.update(piece)
        fields = {name.lower(): value for name, value in self.headers.items()}
        text = json.dumps({"path": self.path, "fields": fields, "sha256": digest.hexdigest()})
        self.begin(200, Content_Length=len(text))
        self.wfile.write(text.encode())

    def on_raw(self, response):
        """Sends the query as the whole response, without reading the request's body."""
        self.wfile.write(unquote_to_bytes(response))
        self.close_connection = True

    def on_blocks(self, count):
        self.begin(200, Content_Length=int(count) * len(BLOCK))
        for _ in range(int(count) if self.command == "GET" else 0):
            self.wfile.write(BLOCK)

    def on_endless(self, _):
        self.begin(203)
        while True:
            self.wfile.write(BLOCK)

    def on_echo(self, _):
        """Sends the body back while it is still arriving."""
        self.begin(200, Transfer_Encoding="chunked")
        for piece in self.body():
            self.send_chunk(piece)
        self.send_chunk(b"")

    def on_events(self, _):
        """Holds its second event back until /release is asked for."""
        self.begin(200, Content_Type="text/event-stream")
        self.wfile.write(b"data: first\n\n")
        released.acquire()
        self.wfile.write(b"data: last\n\n")
        self.close_connection = True

    def on_release(self, _):
        released.release()
        self.begin(204)

    def on_socket(self, _):
        """A WebSocket that echoes each frame. Like Jupyter's, it refuses another origin."""
        own = f"http://{self.headers['Host']}"
        if self.headers.get("Origin", own) != own:
            self.send_error(403)
            return
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
        self.close_connection = True
        while start := self.rfile.read(2):
            size = start[1] & 127
            longer = self.rfile.read({126: 2, 127: 8}.get(size, 0))
            count = int.from_bytes(longer, "big") if longer else size
            mask = int.from_bytes((self.rfile.read(4) * (count // 4 + 1))[:count], "big")
            payload = (int.from_bytes(self.rfile.read(count), "big") ^ mask).to_bytes(count, "big")
            self.wfile.write(struct.pack("BB", start[0], size) + longer + payload)
            if start[0] & 15 == 8:
                break


class Site(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    Site(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
