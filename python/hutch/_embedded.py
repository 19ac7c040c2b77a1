"""Sessions in this process. This is the only module that uses the native extension."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import os
import sys
from typing import BinaryIO, Protocol

from ._backend import (
    Command,
    Labels,
    OnOutput,
    OnStep,
    Reader,
    Writer,
    calling,
    has_labels,
    try_each,
)
from ._results import Check, Data, Result, build, result_of
from .errors import make

_import_failure: ImportError | None = None
try:
    from . import _native
except ImportError as error:
    _import_failure = error

HELPERS = os.path.join(os.path.dirname(__file__), "bin")

# How long a wait may go without looking for Ctrl-C, in milliseconds.
_POLL_MS = 100


def require_extension() -> None:
    if _import_failure is not None:
        raise make(
            "host_not_ready",
            "local sessions need Linux and hutch's native extension, which this installation "
            "lacks or cannot load",
            "Use hutch.connect(url) to reach a `hutch serve`, or install the full package on Linux.",
        ) from _import_failure


def check_policy(toml: str) -> None:
    """Without the extension this checks nothing, and the server refuses a bad policy instead."""
    if _import_failure is None:
        _native.check_policy(toml)


def memory_limit(toml: str) -> int:
    require_extension()
    return _native.memory_limit(toml)


def image_of(toml: str) -> str:
    require_extension()
    return _native.image_of(toml)


def layer_policy(defaults: str, toml: str) -> str:
    """The policy that `toml` states, with the keys of `defaults` where it has none."""
    require_extension()
    return _native.layer_policy(defaults, toml)


def doctor() -> list[Check]:
    """Checks whether this host can run a sandbox, and gives the fix for each problem."""
    require_extension()
    return [build(Check, check) for check in json.loads(_native.doctor(HELPERS))]


def session_infos() -> list[Data]:
    require_extension()
    return list(json.loads(_native.list_sessions(HELPERS)))


def sessions(*, labels: Labels | None = None) -> list[str]:
    """The IDs of the kept sessions in HUTCH_HOME, or of those that have all of these `labels`."""
    return [info["id"] for info in session_infos() if has_labels(info["labels"], labels)]


def rename_session(id: str, new_id: str) -> None:
    _native.rename_session(HELPERS, id, new_id)


def save_history(id: str, directory: str) -> None:
    """Writes what an export leaves out: the snapshots, the audit log and the labels."""
    _native.save_history(HELPERS, id, os.fsencode(directory))


def delete_sessions(*ids: str) -> None:
    """Deletes kept sessions in HUTCH_HOME. It tries them all, and then raises the first failure."""
    require_extension()
    try_each(lambda id: _native.delete_session(HELPERS, id), ids)


class EmbeddedImages:
    """The images in HUTCH_HOME."""

    def __init__(self) -> None:
        require_extension()

    def import_image(self, name: str, source: bytes, on_step: OnStep) -> Data:
        is_cancelled = calling.cancelled.is_set
        return dict(json.loads(_native.import_image(HELPERS, name, source, on_step, is_cancelled)))

    def pull_image(self, reference: str, name: str, on_step: OnStep) -> Data:
        is_cancelled = calling.cancelled.is_set
        return dict(json.loads(_native.pull_image(HELPERS, reference, name, on_step, is_cancelled)))

    def list_images(self) -> list[Data]:
        return list(json.loads(_native.list_images(HELPERS)))

    def show_image(self, name: str) -> Data:
        return dict(json.loads(_native.show_image(HELPERS, name)))

    def delete_image(self, name: str) -> None:
        _native.delete_image(HELPERS, name)

    def home(self) -> str:
        return os.fsdecode(_native.home())

    def layers(self) -> set[str]:
        return _native.image_layers(HELPERS)

    def save(self, name: str, archive: int, known: set[str]) -> None:
        _native.save_image(HELPERS, name, archive, known)

    def load(self, archive: int) -> None:
        _native.load_image(HELPERS, archive)


class Listener(Protocol):
    """A forwarded port, which stays open for as long as this object exists."""

    @property
    def port(self) -> int: ...


class Embedded:
    def __init__(self, native: _native.Session) -> None:
        self.native = native
        self.id = native.id or None

    @classmethod
    def open(
        cls,
        id: str | None,
        policy: str | None,
        workspace: bytes = b"",
        archive: int = -1,
        labels: Labels | None = None,
    ) -> Embedded:
        require_extension()
        return cls(
            _native.open_session(HELPERS, id, policy, workspace, archive, dict(labels or {}))
        )

    @classmethod
    def with_history(cls, id: str, policy: str, archive: int, history: str) -> Embedded:
        """Imports a session, along with what `save_history` wrote."""
        return cls(_native.import_with_history(HELPERS, id, policy, archive, os.fsencode(history)))

    def call(self, operation: str, arguments: Data, on_output: OnOutput | None = None) -> Data:
        answer: Data = json.loads(
            self.native.call(operation, json.dumps(arguments), calling.cancelled.is_set, on_output)
        )
        return answer

    def stream_cell(self, arguments: Data, on_output: OnOutput) -> Data:
        return self.call("run_python", arguments, on_output)

    def spawn(self, command: Command, streams: bool) -> _native.Process:
        words = command.command
        return _native.Process(
            self.native,
            os.fsencode(words) if isinstance(words, str) else b"",
            [] if isinstance(words, str) else list(map(os.fsencode, words)),
            dict(command.env or {}),
            os.fsencode(command.cwd or ""),
            None if command.timeout is None else math.ceil(command.timeout * 1000),
            command.input,
            command.changes,
            streams,
            command.shell or "",
            command.user or "",
        )

    def run(self, command: Command, on_output: OnOutput | None) -> Result:
        # Closing it kills the command, whatever the exception.
        with contextlib.closing(self.spawn(command, on_output is not None)) as process:
            while (result := _advance(process, _POLL_MS, on_output)) is None:
                if calling.cancelled.is_set():
                    process.cancel()
            return result

    async def run_async(self, command: Command, on_output: OnOutput | None) -> Result:
        with contextlib.closing(self.spawn(command, on_output is not None)) as process:
            while (result := _advance(process, 0, on_output)) is None:
                await _until_ready(process)
            return result

    def read(self, path: bytes, write: Writer) -> None:
        self.native.read(path, write, False)

    def write(self, path: bytes, read: Reader, executable: bool) -> None:
        self.native.write(path, read, False, executable)

    def upload(self, name: bytes, read: Reader, executable: bool) -> None:
        self.native.write(name, read, True, executable)

    def read_folder(self, path: bytes, write: Writer) -> None:
        self.native.read(path, write, True)

    def write_folder(self, path: bytes, read: Reader) -> None:
        self.native.write_folder(path, read, False)

    def upload_folder(self, name: bytes, read: Reader) -> None:
        self.native.write_folder(name, read, True)

    def forward(self, port: int, local_port: int) -> Listener:
        return self.native.forward(port, local_port)

    def set_policy(self, policy: str) -> None:
        self.native.set_policy(policy)

    def export(self, file: BinaryIO) -> None:
        self.native.export(file.fileno())

    def fork(self, id: str | None, snapshot: str | None) -> Embedded:
        return Embedded(self.native.fork(id, snapshot))

    def delete(self) -> None:
        self.close()
        if self.id:
            _native.delete_session(HELPERS, self.id)

    def close(self) -> None:
        self.native.close()


class EmbeddedPool:
    def __init__(self, policy: str | None, size: int) -> None:
        require_extension()
        # The library refuses a size that is out of range, but takes only an unsigned one.
        self.native = _native.open_pool(HELPERS, policy, min(max(size, 0), sys.maxsize))

    def session(self) -> Embedded:
        return Embedded(self.native.session())

    def stats(self) -> tuple[int, int, int, int, int]:
        return self.native.stats()

    def close(self) -> None:
        self.native.close()


def _advance(process: _native.Process, wait_ms: int, on_output: OnOutput | None) -> Result | None:
    output, ended = process.poll(wait_ms)
    for stream, piece in output:
        if on_output:
            on_output(stream, piece)
    return None if ended is None else result_of(json.loads(ended[0]), ended[1], ended[2])


async def _until_ready(process: _native.Process) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    waits = process.descriptors()
    timer = loop.call_later(_POLL_MS / 1000, ready.set)
    for fd, writing in waits:
        (loop.add_writer if writing else loop.add_reader)(fd, ready.set)
    try:
        await ready.wait()
    finally:
        timer.cancel()
        for fd, writing in waits:
            (loop.remove_writer if writing else loop.remove_reader)(fd)
