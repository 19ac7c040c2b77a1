"""Sessions on a `hutch serve`."""

import base64
import contextlib
import functools
import http.client
import json
import os
import selectors
import socket
import ssl
from collections.abc import Iterable, Iterator
from typing import BinaryIO
from urllib.parse import quote, urlencode, urlsplit

from . import errors
from ._backend import (
    CHUNK,
    Command,
    Labels,
    OnOutput,
    OnStep,
    Reader,
    Writer,
    calling,
    given,
    try_each,
)
from ._images import Images
from ._policy import Paths, PolicyLike, toml_of
from ._results import Data, Result, Token, exact, expiring, result_of
from ._session import Session

_CONNECT_SECONDS = 10
_SESSIONS = "/v1/sessions"

# `select` fails on a high descriptor, but some builds of Python for macOS have no `poll`.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def connect(url: str, *, token: str | None = None, tls: ssl.SSLContext | None = None) -> "Client":
    """Makes a client of a server. `url` is http://, https://, or the path of a Unix socket.

    The token defaults to HUTCH_TOKEN.
    """
    return Client(url, token if token is not None else os.environ.get("HUTCH_TOKEN"), tls)


class Client:
    """A server's client, from `connect`. Threads can share it. It never sends a request twice."""

    def __init__(self, url: str, token: str | None, tls: ssl.SSLContext | None) -> None:
        self._url = urlsplit(os.fspath(url))
        if self._url.scheme not in ("", "unix", "http", "https"):
            raise ValueError(f"{url!r} is not an http, https or unix URL")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._tls = tls
        self._is_scoped = bool(token and token.startswith("hutch-session-"))
        self._idle: list[http.client.HTTPConnection] = []
        self._pid = os.getpid()

    @property
    def images(self) -> Images:
        """Lists, shows and deletes the server's images and templates."""
        return Images._on(_RemoteImages(self))

    def session(
        self, id: str | None = None, policy: PolicyLike = None, *, labels: Labels | None = None
    ) -> Session:
        """Opens a session, and makes it if need be. With no `id` it is deleted when it is closed.

        `policy` can only narrow the server's, and choose an image if the server's names none.
        `labels` are given to a session that is new.
        """
        if id is None or policy is not None or not self._is_scoped:
            arguments = given(id=id, policy=toml_of(policy), labels=dict(labels or {}) or None)
            made = self._json("POST", _SESSIONS, arguments)
            return Session._on(_Remote(self, made["id"], is_temporary=id is None))
        return Session._on(_Remote(self, id))

    def import_from(self, id: str, archive: Paths, policy: PolicyLike = None) -> Session:
        """Makes a session on the server from an archive that `Session.export` wrote."""
        path = f"{_path_of(id)}/archive?policy={quote(toml_of(policy) or '')}"
        with open(archive, "rb") as file:
            self._send(path, file.read)
        return Session._on(_Remote(self, id))

    def sessions(self, *, labels: Labels | None = None) -> list[str]:
        """Lists the IDs of the server's sessions, or of those that have all of these `labels`."""
        path = _SESSIONS + _query(labels=json.dumps(dict(labels)) if labels else None)
        return [session["id"] for session in self._json("GET", path)["sessions"]]

    def delete_sessions(self, *ids: str) -> None:
        """Deletes sessions. It tries them all, and then raises the first failure."""
        try_each(lambda id: self._json("DELETE", _path_of(id)), ids)

    def token_for(self, id: str, *, expires_in: float | None = None) -> str:
        """A token that opens this session and no other. `expires_in` is in seconds."""
        return str(self._issue_token(id, expires_in)["token"])

    def issue_token(self, id: str, *, expires_in: float | None = None) -> Token:
        """The same as `token_for`, with the token's own ID and the time at which it expires."""
        return expiring(Token, self._issue_token(id, expires_in))

    def revoke_token(self, id: str, token_id: str | None = None) -> None:
        """Revokes the session's token that has this `token_id`, or else all of its tokens."""
        self._json("DELETE", f"{_path_of(id)}/token{_query(token_id=token_id)}")

    def health(self) -> None:
        """Raises a `HutchError` unless the server is taking requests."""
        self._json("GET", "/health")

    def metrics(self) -> str:
        """The server's metrics, in Prometheus's text format."""
        with self._request("GET", "/metrics") as response:
            return response.read().decode()

    def close(self) -> None:
        """Closes the idle connections."""
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _issue_token(self, id: str, expires_in: float | None) -> Data:
        return self._json("POST", f"{_path_of(id)}/token", given(expires_in=expires_in))

    def _connection(self) -> http.client.HTTPConnection:
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        with contextlib.suppress(IndexError):
            while _is_readable((known := self._idle.pop()).sock):
                known.close()
            return known
        url = self._url
        made: http.client.HTTPConnection
        if url.scheme == "https":
            made = http.client.HTTPSConnection(
                url.netloc, timeout=_CONNECT_SECONDS, context=self._tls
            )
        else:
            made = http.client.HTTPConnection(url.netloc or "localhost", timeout=_CONNECT_SECONDS)
        if url.scheme.startswith("http"):
            made.connect()
        else:
            made.sock = socket.socket(socket.AF_UNIX)
            made.sock.connect(url.path)
        made.sock.settimeout(None)
        return made

    @contextlib.contextmanager
    def _request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        accept: str = "*/*",
    ) -> Iterator[http.client.HTTPResponse]:
        prefix = self._url.path.rstrip("/") if self._url.netloc else ""
        with _as_hutch_error(OSError):
            connection = self._connection()
        # Closing the connection is what cancels a command.
        with (
            contextlib.ExitStack() as undo,
            _as_hutch_error(ConnectionError, ssl.SSLError, http.client.HTTPException),
        ):
            undo.callback(connection.close)
            calling.cancelled.interrupt = functools.partial(
                connection.sock.shutdown, socket.SHUT_RDWR
            )
            # A refusal may come, and the connection close, before the body has all gone.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, prefix + path, body, self._headers | {"Accept": accept})
            response = connection.getresponse()
            if response.status != 200:
                raise _failure(response)
            yield response
            response.read()
            calling.cancelled.interrupt = None
            if connection.sock and not calling.cancelled.is_set():
                undo.pop_all()
                self._idle.append(connection)

    def _json(self, method: str, path: str, arguments: Data | None = None) -> Data:
        with self._request(
            method, path, None if arguments is None else json.dumps(arguments).encode()
        ) as response:
            answer: Data = json.load(response)
        return answer

    def _send(self, path: str, read: Reader) -> None:
        with self._request("PUT", path, iter(lambda: read(CHUNK), b"")):
            pass

    def _fetch(self, path: str, write: Writer) -> None:
        with self._request("GET", path) as response:
            while piece := response.read(CHUNK):
                write(piece)
            # `read` with a size does not complain about a body that ends early.
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)


def _path_of(id: str) -> str:
    return f"{_SESSIONS}/{quote(id, safe='')}"


def _query(**arguments: object) -> str:
    query = urlencode(given(**arguments), quote_via=quote)
    return f"?{query}" if query else ""


def _is_readable(connection: socket.socket) -> bool:
    with _Selector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(0))


def _failure(response: http.client.HTTPResponse) -> errors.HutchError:
    try:
        return errors.from_json(response.read())
    except (ValueError, KeyError, TypeError):
        return errors.make(
            "connection_failed", f"the server answered {response.status}, and not as hutch does"
        )


@contextlib.contextmanager
def _as_hutch_error(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors.HutchError:
        raise
    except kinds as error:
        hint = "The request was not sent again."
        raise errors.make(
            "connection_failed", f"the connection to the server failed: {error}", hint
        ) from error


class _RemoteImages:
    def __init__(self, client: Client) -> None:
        self._client = client

    def import_image(self, name: str, source: bytes, on_step: OnStep) -> Data:
        raise NotImplementedError("run `hutch image import` on the server's own host instead")

    def pull_image(self, reference: str, name: str, on_step: OnStep) -> Data:
        raise NotImplementedError("run `hutch image pull` on the server's own host instead")

    def list_images(self) -> list[Data]:
        return list(self._client._json("GET", "/v1/images")["images"])

    def show_image(self, name: str) -> Data:
        return self._client._json("GET", f"/v1/image?name={quote(name)}")

    def delete_image(self, name: str) -> None:
        self._client._json("DELETE", f"/v1/image?name={quote(name)}")


class _Remote:
    def __init__(self, client: Client, id: str, is_temporary: bool = False) -> None:
        self.id = id
        self._client = client
        self._path = _path_of(id)
        self._is_temporary = is_temporary

    def call(self, operation: str, arguments: Data) -> Data:
        return self._client._json("POST", f"{self._path}/{quote(operation, safe='')}", arguments)

    def _stream(self, operation: str, arguments: Data, on_output: OnOutput | None) -> Data:
        body = json.dumps(arguments).encode()
        accept = "application/x-ndjson" if on_output else "application/json"
        with self._client._request("POST", f"{self._path}/{operation}", body, accept) as response:
            while (
                "stream" in (data := json.loads((line := response.readline()) or "{}"))
                and on_output
            ):
                on_output(data["stream"], base64.b64decode(data["base64"]))
            if not data:
                raise http.client.IncompleteRead(b"")
        # A cell's own error is text.
        if isinstance(data.get("error"), dict):
            raise errors.from_json(line)
        return dict(data)

    def run(self, command: Command, on_output: OnOutput | None) -> Result:
        data = self._stream("run_command", command.arguments() | {"exact": True}, on_output)
        return result_of(data, exact(data, "stdout"), exact(data, "stderr"))

    def stream_cell(self, arguments: Data, on_output: OnOutput) -> Data:
        return self._stream("run_python", arguments, on_output)

    def read(self, path: bytes, write: Writer) -> None:
        self._client._fetch(f"{self._path}/file?path={quote(path)}", write)

    def write(self, path: bytes, read: Reader, executable: bool) -> None:
        query = f"path={quote(path)}" + ("&executable=true" if executable else "")
        self._client._send(f"{self._path}/file?{query}", read)

    def upload(self, name: bytes, read: Reader, executable: bool) -> None:
        query = f"name={quote(name)}" + ("&executable=true" if executable else "")
        self._client._send(f"{self._path}/upload?{query}", read)

    def read_folder(self, path: bytes, write: Writer) -> None:
        self._client._fetch(f"{self._path}/folder?path={quote(path)}", write)

    def write_folder(self, path: bytes, read: Reader) -> None:
        self._client._send(f"{self._path}/folder?path={quote(path)}", read)

    def upload_folder(self, name: bytes, read: Reader) -> None:
        self._client._send(f"{self._path}/upload_folder?name={quote(name)}", read)

    def set_policy(self, policy: str) -> None:
        self.call("set_policy", {"policy": policy})

    def open_preview(self, port: int, expires_in: float | None) -> Data:
        return self.call("preview", given(port=port, expires_in=expires_in))

    def close_preview(self, id: str | None) -> None:
        self._client._json("DELETE", f"{self._path}/preview{_query(preview_id=id)}")

    def export(self, file: BinaryIO) -> None:
        self._client._fetch(f"{self._path}/archive", file.write)

    def fork(self, id: str | None, snapshot: str | None) -> "_Remote":
        made = self.call("fork", given(id=id, snapshot=snapshot))
        return _Remote(self._client, made["id"], is_temporary=id is None)

    def delete(self) -> None:
        self._is_temporary = False
        self._client._json("DELETE", self._path)

    def close(self) -> None:
        if self._is_temporary:
            self.delete()
