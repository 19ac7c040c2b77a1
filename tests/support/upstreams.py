"""Servers on loopback for a sandbox's proxy to reach."""

import contextlib
import functools
import json
import socket
import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(SimpleHTTPRequestHandler):
    """Serves files, echoes a request under /v1 or /admin, and holds /stream open until told."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers))
        if self.path == "/stream":
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"6\r\nfirst\n\r\n")
            self.server.release.wait(600)
            self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")
        elif "/v1" in unquote(self.path) or "/admin" in self.path:
            size = len(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            body = json.dumps({"path": self.path, "size": size}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        else:
            super().do_GET()

    do_POST = do_GET

    def do_PUT(self):
        """Refuses an upload without reading it, and then closes or just waits."""
        self.send_error(413)
        if self.path == "/v1/wait":
            self.server.release.wait(600)

    def do_CONNECT(self):
        """Plays a company's proxy, for ports of this machine alone."""
        self.server.seen.append((self.command, self.path, self.headers))
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=pour, args=(self.connection, far), daemon=True).start()
            pour(far, self.connection)
        self.close_connection = True


def pour(source, destination):
    with contextlib.suppress(OSError):
        while piece := source.recv(65536):
            destination.sendall(piece)
        destination.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def upstream(directory, certificate=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=directory))
    server.seen, server.release, server.port = [], threading.Event(), server.server_address[1]
    server.handle_error = lambda *_: None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)
        server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.release.set()
        server.shutdown()
