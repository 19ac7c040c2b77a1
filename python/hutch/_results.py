"""What a session gives back.

A member that is added to a released class has a default and takes no part in `==`, so that a value
which a program builds from the older members still equals what it gets.
"""

import base64
import os
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar

from ._rendering import render_cell, render_result

Data = dict[str, Any]
T = TypeVar("T")


def build(kind: type[T], data: Data, **converted: Any) -> T:
    """Makes a dataclass from JSON, ignoring any members that a newer server has added."""
    names = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: value for name, value in (data | converted).items() if name in names})


def exact(data: Data, stream: str) -> bytes:
    """A member's bytes. Those that are not UTF-8 come in a second member, in base64."""
    encoded = data.get(f"{stream}_base64")
    return base64.b64decode(encoded) if encoded else str(data[stream]).encode()


@dataclass(frozen=True, slots=True)
class Blocked:
    """Something that a command tried, and the sandbox stopped. `hint` is written for the model."""

    layer: Literal["command", "environment", "filesystem", "network", "syscall", "limit"]
    action: str
    target: str
    count: int
    hint: str


@dataclass(frozen=True, slots=True)
class Usage:
    """The CPU time and the memory that a command used."""

    cpu_ms: float
    peak_memory_bytes: int


@dataclass(frozen=True, slots=True)
class Change:
    """A file that a command created, modified or deleted."""

    path: str
    kind: Literal["created", "modified", "deleted"]


@dataclass(frozen=True)
class Result:
    """How a command ended. `stdout_bytes` and `stderr_bytes` are exact."""

    outcome: Literal[
        "exited", "signaled", "timeout", "out_of_memory", "syscall_denied", "refused", "cancelled"
    ]
    exit_code: int
    signal: int | None
    stdout: str
    stderr: str
    truncated: bool
    leftovers: int
    duration_ms: float
    usage: Usage
    blocked: list[Blocked]
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    changes: list[Change] | None = None
    job: int | None = None
    stdout_file: str | None = None
    stderr_file: str | None = None
    hints: list[str] = field(default_factory=list, compare=False)

    def for_model(self, budget: int = 8000) -> str:
        """Renders the output, outcome and hints for a model, in at most `budget` bytes.

        Colour codes and the redraws of progress bars are left out.
        """
        return render_result(self, budget)


def _changes_in(data: Data) -> list[Change] | None:
    return [build(Change, entry) for entry in data["changes"]] if "changes" in data else None


def result_of(data: Data, out: bytes, err: bytes) -> Result:
    return build(
        Result,
        data,
        stdout=out.decode(errors="replace"),
        stderr=err.decode(errors="replace"),
        stdout_bytes=out,
        stderr_bytes=err,
        usage=build(Usage, data["usage"]),
        blocked=[build(Blocked, entry) for entry in data["blocked"]],
        changes=_changes_in(data),
    )


@dataclass(frozen=True, slots=True)
class Table:
    """The first 100 rows and 50 columns of a DataFrame."""

    columns: list[Any]
    index: list[Any]
    data: list[Any]


@dataclass(frozen=True, slots=True)
class Display:
    """A rich representation that is not a PNG image. A binary type's `content` is in base64."""

    type: str
    content: str = field(repr=False)


@dataclass(frozen=True)
class Cell:
    """What a piece of Python did. `text` is what it printed, then its last expression's `value`."""

    text: str
    value: str
    error: str | None
    images: list[bytes] = field(repr=False)
    tables: list[Table]
    blocked: list[Blocked]
    truncated: bool
    timed_out: bool
    state_lost: bool
    displays: list[Display] = field(default_factory=list, compare=False)
    figures: list[str] = field(default_factory=list, compare=False)
    changes: list[Change] | None = field(default=None, compare=False)
    hints: list[str] = field(default_factory=list, compare=False)

    def for_model(self, budget: int = 8000) -> str:
        """Renders the cell as text for a model, in at most `budget` bytes."""
        return render_cell(self, budget)


def cell_of(data: Data) -> Cell:
    return build(
        Cell,
        data,
        images=[base64.b64decode(image) for image in data["images"]],
        displays=[build(Display, entry) for entry in data.get("displays", [])],
        changes=_changes_in(data),
        tables=[build(Table, table) for table in data["tables"]],
        blocked=[build(Blocked, entry) for entry in data["blocked"]],
    )


@dataclass(frozen=True, slots=True)
class JobOutput:
    """What a job has written since the last read, and its result once it has ended.

    `pid` is that of its main process, as the sandbox sees it. `main_exit_code` is set once that
    process has ended, if it left others running. `note` is what the job was started with.
    """

    stdout: str
    stderr: str
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    result: Result | None
    pid: int = field(default=0, compare=False)
    main_exit_code: int | None = field(default=None, compare=False)
    note: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class FileDetails:
    """More about a file. All but `path`, `owner` and `group` describe what a symlink leads to.

    `real_path` is empty unless this is a symlink that leads somewhere. `attributes` are the
    extended attributes, named without "user.".
    """

    path: str
    owner: str
    group: str
    real_path: str
    real_type: Literal["file", "directory", "symlink", "other"]
    real_mode: int
    attributes: dict[str, str]


@dataclass(frozen=True, slots=True)
class FileInfo:
    """One entry of a directory. `target` is what a symlink says."""

    name: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    modified: datetime
    uid: int = field(default=0, compare=False)
    gid: int = field(default=0, compare=False)
    target: str | None = field(default=None, compare=False)
    details: FileDetails | None = field(default=None, compare=False)


def _time_of(timestamp: str) -> datetime:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00"))


def file_info_of(data: Data) -> FileInfo:
    name = os.fsdecode(exact(data, "name"))
    details = build(FileDetails, data["details"]) if "details" in data else None
    return build(FileInfo, data, name=name, modified=_time_of(data["modified"]), details=details)


@dataclass(frozen=True, slots=True)
class SessionStats:
    """What a session uses now. `cpu_ms` counts from the start of its sandbox."""

    id: str
    state: Literal["stopped", "running", "paused"]
    memory_bytes: int
    cpu_ms: int
    processes: int
    disk_bytes: int


@dataclass(frozen=True, slots=True)
class Token:
    """A token that opens one session. `id` is not secret, and is what it is revoked by."""

    token: str = field(repr=False)
    id: str
    expires: datetime | None = None


@dataclass(frozen=True, slots=True)
class Preview:
    """An address that leads to a web server in a sandbox. Anyone who has `url` can open it."""

    url: str
    id: str
    port: int
    expires: datetime | None = None


def expiring(kind: type[T], data: Data) -> T:
    return build(kind, data, expires=_time_of(data["expires"]) if "expires" in data else None)


@dataclass(frozen=True, slots=True)
class LayerInfo:
    """One layer of an image. Images that have the same layer share it on disk."""

    id: str
    bytes: int


@dataclass(frozen=True, slots=True)
class ImageInfo:
    """An image or a template. Two with the same layers and settings have the same `id`.

    `has_system` is false for a template that uses the host's programs. An empty `user` means root.
    `source` is None where a server hides it.
    """

    name: str
    id: str
    created: datetime
    is_template: bool
    has_system: bool
    user: str
    working_directory: str
    environment: dict[str, str]
    bytes: int
    layers: list[LayerInfo] = field(repr=False)
    source: str | None = None


def image_info_of(data: Data) -> ImageInfo:
    layers = [build(LayerInfo, layer) for layer in data["layers"]]
    return build(ImageInfo, data, created=_time_of(data["created"]), layers=layers)


@dataclass(frozen=True, slots=True)
class AuditReport:
    """A summary of the audit log. `ok` means that its hash chain is intact.

    `html` is one self-contained page.
    """

    ok: bool
    problem: str
    headlines: list[str]
    html: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Check:
    """One of `doctor`'s checks of the host. If it failed, `fix` says what to do."""

    name: str
    ok: bool
    detail: str
    fix: str


def hints_of(result: Result) -> str:
    """What was blocked, as lines to follow the output, for a framework that has no place for it."""
    blocked = [f"blocked: {b.layer} {b.action} {b.target}. {b.hint}" for b in result.blocked]
    # A command that succeeded may have been a framework's own, whose output it parses.
    hints = [hint for hint in result.hints if all(hint != b.hint for b in result.blocked)]
    return "".join(f"\n[{line}]" for line in blocked + (hints if result.exit_code else []))
