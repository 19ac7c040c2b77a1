"""The interface that a session in this process, on a server or on a Ray node implements."""

import base64
import contextlib
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Literal, Protocol, runtime_checkable

from ._results import Data, Result
from .errors import HutchError

OnOutput = Callable[[Literal["stdout", "stderr"], bytes], object]
OnStep = Callable[[str], object]
Labels = Mapping[str, str]
Reader = Callable[[int], bytes]
Writer = Callable[[bytes], object]

CHUNK = 256 << 10


@dataclass(frozen=True, slots=True)
class Command:
    command: str | Sequence[str]
    timeout: float | None = None
    env: Mapping[str, str] | None = None
    cwd: str | None = None
    stdin: str | bytes | None = None
    changes: bool = False
    shell: str | None = None
    user: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.command, str) and not self.command:
            raise ValueError("the argv is empty")

    @property
    def input(self) -> bytes:
        return self.stdin.encode() if isinstance(self.stdin, str) else bytes(self.stdin or b"")

    def arguments(self) -> Data:
        return given(
            timeout=self.timeout,
            env=dict(self.env) if self.env else None,
            cwd=self.cwd,
            stdin_base64=base64.b64encode(self.input).decode() or None,
            changes=self.changes or None,
            shell=self.shell,
            user=self.user,
        ) | (
            {"command": self.command}
            if isinstance(self.command, str)
            else {"argv": list(map(str, self.command))}
        )


class Cancellation:
    """How asyncio tells a blocking call, which it runs on another thread, to give up."""

    def __init__(self) -> None:
        self._is_set = False
        self.interrupt: Callable[[], object] | None = None

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        if interrupt := self.interrupt:
            with contextlib.suppress(OSError):
                interrupt()


class _Calling(threading.local):
    def __init__(self) -> None:
        self.cancelled = Cancellation()


calling = _Calling()


def try_each(action: Callable[[str], object], names: Iterable[str]) -> None:
    """Goes on past a failure, and raises the first one at the end."""
    failures = []
    for name in dict.fromkeys(names):
        try:
            action(name)
        except HutchError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def given(**arguments: object) -> Data:
    """The arguments that are not None."""
    return {name: value for name, value in arguments.items() if value is not None}


def has_labels(labels: Labels, wanted: Labels | None) -> bool:
    return all(labels.get(key) == value for key, value in (wanted or {}).items())


@runtime_checkable
class Previews(Protocol):
    """What only a session on a server has."""

    def open_preview(self, port: int, expires_in: float | None) -> Data: ...
    def close_preview(self, id: str | None) -> None: ...


class ImageBackend(Protocol):
    def import_image(self, name: str, source: bytes, on_step: OnStep) -> Data: ...
    def pull_image(self, reference: str, name: str, on_step: OnStep) -> Data: ...
    def list_images(self) -> list[Data]: ...
    def show_image(self, name: str) -> Data: ...
    def delete_image(self, name: str) -> None: ...


class Backend(Protocol):
    @property
    def id(self) -> str | None: ...
    def call(self, operation: str, arguments: Data) -> Data: ...
    def run(self, command: Command, on_output: OnOutput | None) -> Result: ...
    def stream_cell(self, arguments: Data, on_output: OnOutput) -> Data: ...
    def read(self, path: bytes, write: Writer) -> None: ...
    def write(self, path: bytes, read: Reader, executable: bool) -> None: ...
    def upload(self, name: bytes, read: Reader, executable: bool) -> None: ...
    def read_folder(self, path: bytes, write: Writer) -> None: ...
    def write_folder(self, path: bytes, read: Reader) -> None: ...
    def upload_folder(self, name: bytes, read: Reader) -> None: ...
    def set_policy(self, policy: str) -> None: ...
    def export(self, file: BinaryIO) -> None: ...
    def fork(self, id: str | None, snapshot: str | None) -> "Backend": ...
    def delete(self) -> None: ...
    def close(self) -> None: ...
