"""The session interface."""

import base64
import contextlib
import io
import os
import secrets
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ._backend import Backend, Command, OnOutput, Reader
from ._embedded import Embedded, Listener
from ._job import Job
from ._policy import Paths, Policy, PolicyLike, toml_of
from ._results import (
    AuditReport,
    Cell,
    Data,
    FileInfo,
    Result,
    build,
    cell_of,
    file_info_of,
)

Content = str | bytes | BinaryIO


def _reader(content: Content) -> Reader:
    if isinstance(content, str):
        content = content.encode()
    return (
        io.BytesIO(content).read
        if isinstance(content, bytes | bytearray | memoryview)
        else content.read
    )


def _is_executable(content: Any) -> bool:
    """Whether this is an open regular file that its owner may execute."""
    try:
        mode = os.fstat(content.fileno()).st_mode
    except (AttributeError, OSError):
        return False
    return stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR)


def _path_argument(path: Paths) -> Data:
    return {"path": "", "path_base64": base64.b64encode(os.fsencode(path)).decode()}


@contextlib.contextmanager
def replacing(destination: Paths) -> Iterator[BinaryIO]:
    """A file that takes the place of `destination` only once it is whole."""
    draft = Path(destination).with_name(f".hutch-draft-{secrets.token_hex(6)}")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)


class Files:
    """A session's files, by the paths that its sandbox sees. A relative one starts at /workspace."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def read(self, path: Paths) -> bytes:
        content = io.BytesIO()
        self.download(path, content)
        return content.getvalue()

    def download(self, path: Paths, destination: Paths | BinaryIO) -> None:
        """Streams it to a path of yours, or to anything with a `write` method."""
        is_path = isinstance(destination, str | os.PathLike)
        with replacing(destination) if is_path else contextlib.nullcontext(destination) as file:  # type: ignore[arg-type]
            self._backend.read(os.fsencode(path), file.write)  # type: ignore[union-attr]

    def write(self, path: Paths, content: Content) -> None:
        """Makes any missing directories. A file object is streamed."""
        self._backend.write(os.fsencode(path), _reader(content))

    def edit(self, path: Paths, old_text: str, new_text: str) -> None:
        """Replaces `old_text`, which must be in the file exactly once."""
        arguments = {"path": os.fspath(path), "old_text": old_text, "new_text": new_text}
        self._backend.call("edit_file", arguments)

    def list(self, path: Paths = ".") -> list[FileInfo]:
        return [
            file_info_of(file)
            for file in self._backend.call("list_files", _path_argument(path))["files"]
        ]

    def stat(self, path: Paths) -> FileInfo:
        return file_info_of(self._backend.call("stat_file", _path_argument(path)))

    def remove(self, path: Paths) -> None:
        """A directory goes with all that is in it."""
        self._backend.call("remove_file", _path_argument(path))


class Forward:
    """A port on this host's loopback that leads to a server in the sandbox."""

    def __init__(self, listener: Listener) -> None:
        self._listener: Listener | None = listener
        self.port = listener.port

    def close(self) -> None:
        self._listener = None

    def __enter__(self) -> "Forward":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session:
    """Files, and a sandbox that runs on them. It is safe to share between threads.

    With no `id` it is gone when it is closed. With one it is kept, made on first use, and shared
    by every process that opens it. `workspace` is a directory of yours to work in.
    """

    def __init__(
        self, id: str | None = None, policy: PolicyLike = None, *, workspace: Paths | None = None
    ) -> None:
        if id is not None and workspace is not None:
            raise ValueError("a kept session has a workspace of its own")
        self._backend: Backend = Embedded.open(id, toml_of(policy), os.fsencode(workspace or ""))

    @classmethod
    def _on(cls, backend: Backend) -> "Session":
        session = cls.__new__(cls)
        session._backend = backend
        return session

    @classmethod
    def import_from(cls, id: str, archive: Paths, policy: PolicyLike = None) -> "Session":
        """A new session with the files that `export` wrote. It takes no policy from them."""
        with open(archive, "rb") as file:
            return cls._on(Embedded.open(id, toml_of(policy), archive=file.fileno()))

    def __repr__(self) -> str:
        return f"<Session {self.id or '(throwaway)'}>"

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def id(self) -> str | None:
        return self._backend.id

    @property
    def files(self) -> Files:
        return Files(self._backend)

    def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        stdin: str | bytes | None = None,
        on_output: OnOutput | None = None,
        changes: bool = False,
    ) -> Result:
        """Runs a shell line, or a list as an argv. `on_output` gets a stream's name and its bytes."""
        return self._backend.run(Command(command, timeout, env, cwd, stdin, changes), on_output)

    def python(self, code: str, *, timeout: float | None = None) -> Cell:
        """Runs code in an interpreter that keeps its state between calls."""
        limit = {} if timeout is None else {"timeout": timeout}
        return cell_of(self._backend.call("run_python", {"code": code, **limit}))

    def start(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        terminal: bool = False,
    ) -> Job:
        """Starts a job, which has no timeout unless given."""
        arguments = Command(command, timeout, env, cwd).arguments() | {"terminal": terminal}
        return Job(self._backend, self._backend.call("start_job", arguments)["job"])

    def jobs(self) -> list[Job]:
        return [
            Job(self._backend, job["job"]) for job in self._backend.call("list_jobs", {})["jobs"]
        ]

    def upload(
        self,
        source: Paths | bytes | BinaryIO,
        name: str | None = None,
        *,
        executable: bool | None = None,
    ) -> str:
        """Adds a read-only file, from a path, bytes or a file object. Gives its path inside.

        A file keeps its execute bit, unless `executable` says otherwise.
        """
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                return self.upload(file, name or os.path.basename(source), executable=executable)
        if name is None:
            raise ValueError("an upload that is not a path needs a name")
        if executable is None:
            executable = _is_executable(source)
        self._backend.upload(os.fsencode(name), _reader(source), executable)
        return f"/workspace/uploads/{name}"

    def remove_upload(self, name: str) -> None:
        self._backend.call("remove_upload", {"name": name})

    def snapshot(self, name: str) -> None:
        self._backend.call("snapshot", {"name": name})

    def restore(self, name: str) -> None:
        """All or nothing. It ends the jobs and the interpreter."""
        self._backend.call("restore", {"name": name})

    def delete_snapshot(self, name: str) -> None:
        self._backend.call("delete_snapshot", {"name": name})

    def fork(self, id: str) -> "Session":
        """A new kept session with the same files and policy."""
        return self._on(self._backend.fork(id))

    def export(self, archive: Paths) -> None:
        with replacing(archive) as file:
            self._backend.export(file)

    def tighten(self, policy: Policy | Paths) -> None:
        """The keys that `policy` states replace the session's, if each is narrower."""
        self._backend.call("tighten", {"policy": toml_of(policy)})

    def describe(self) -> dict[str, Any]:
        """Its state, disk, snapshots and policy, as `hutch session show --json` gives them."""
        return self._backend.call("describe", {})

    def audit(self, *, blocked: bool = False) -> list[dict[str, Any]]:
        """The audit log's records, or only those in which something was stopped."""
        records: list[Data] = []
        while True:
            after = records[-1]["seq"] if records else 0
            if not (
                page := self._backend.call("read_audit", {"after": after, "blocked": blocked})[
                    "records"
                ]
            ):
                return records
            records += page

    def audit_report(self) -> AuditReport:
        return build(AuditReport, self._backend.call("audit_report", {}))

    def call(self, operation: str, /, **arguments: Any) -> dict[str, Any]:
        """Performs an operation by its name in the server's OpenAPI document, and gives its JSON."""
        return self._backend.call(operation, arguments)

    def forward(self, port: int, local_port: int = 0) -> Forward:
        """Opens the sandbox's `port` on this host's loopback, to every user of the host."""
        if not isinstance(self._backend, Embedded):
            raise NotImplementedError("a port can be forwarded only on the session's own host")
        return Forward(self._backend.forward(port, local_port))

    def stop(self) -> None:
        """Ends the sandbox's processes, for everyone. The next command starts it again."""
        self._backend.call("stop", {})

    def delete(self) -> None:
        """Stops it and deletes its files, snapshots and log."""
        self._backend.delete()

    def close(self) -> None:
        self._backend.close()
