"""A cell's results, error and count as the events that E2B's SDKs read.

`hutch serve --e2b` asks for them by giving a cell the variable HUTCH_E2B. A variable
HUTCH_E2B_NAME then sets NAME for that cell alone. Each event is sent as one display.
"""

from __future__ import annotations

import binascii
import contextlib
import os

from hutch_rich import TABLE, Gallery, is_instance

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SWITCH, _PREFIX = b"HUTCH_E2B", b"HUTCH_E2B_"
_EVENT = "application/vnd.hutch.e2b+json"
_MAX_VALUES, _MAX_ERROR = 200_000, 2 << 20
_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}


def _encode(event: object) -> str:
    import json

    def convert(value: Any) -> Any:
        if isinstance(value, bytes):
            return binascii.b2a_base64(value, newline=False).decode()
        return value.tolist() if is_instance(value, "numpy", "generic") else str(value)

    text = json.dumps(event, default=convert)
    # JavaScript cannot read NaN or Infinity.
    return json.dumps(json.loads(text, parse_constant=lambda _: None))


def _plain_data(value: Any) -> dict[str, Any]:
    """E2B gives a list or a dictionary as JSON too, and a DataFrame as its columns."""
    with contextlib.suppress(Exception):
        if type(value) in (list, dict) and len(value) <= _MAX_VALUES:
            _encode(value)
            return {"json": value}
        if is_instance(value, "pandas", "DataFrame") and value.size <= _MAX_VALUES:
            return {"data": {str(name): column.tolist() for name, column in value.items()}}
    return {}


class Events:
    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._given: dict[bytes, bytes] = {}
        self._replaced: dict[bytes, bytes | None] = {}
        self.are_wanted = False
        for name in [name for name in os.environb if name.startswith(_SWITCH)]:
            del os.environb[name]

    def begin(self, variables: bytes) -> bytes:
        """Gives the cell's variables without those that are meant for this."""
        entries = variables.split(b"\0")[:-1]
        self.are_wanted = _SWITCH + b"=" in entries
        self._gallery.divert = self.add_result if self.are_wanted else None
        if not self.are_wanted:
            return variables
        own = [entry[len(_PREFIX) :] for entry in entries if entry.startswith(_PREFIX)]
        self._given = dict(entry.partition(b"=")[::2] for entry in own)
        return b"".join(entry + b"\0" for entry in entries if not entry.startswith(_SWITCH))

    def prepare(self, code: str) -> str:
        """Sets the cell's own variables. Like IPython, it accepts code that is indented."""
        self._replaced = {name: os.environb.get(name) for name in self._given}
        os.environb.update(self._given)
        lines = code.split("\n")
        first = next((line for line in lines if line.strip()), "")
        indent = first[: len(first) - len(first.lstrip())]
        return "\n".join(line[len(indent) :] if line.startswith(indent) else line for line in lines)

    def add_result(self, found: dict[str, Any], value: object = None) -> None:
        """`value` is that of the cell's last expression, if this shows it."""
        event: dict[str, Any] = {"is_main_result": value is not None}
        for kind, content in found.items():
            if kind in _FORMATS:
                event[_FORMATS[kind]] = content
            elif kind != TABLE:
                event.setdefault("extra", {})[kind] = content
        if type(value) is str:
            event["text"] = repr(value)[1:-1]
        # The server passes on only an event whose type comes first.
        self._gallery.add_other(_EVENT, _encode({"type": "result", **_plain_data(value), **event}))

    def end(self, count: int, error: tuple[str, str] | None, traceback: str) -> None:
        for variable, value in self._replaced.items():
            os.environb.pop(variable, None)
            if value is not None:
                os.environb[variable] = value
        self._replaced = {}
        events: list[object] = []
        if traceback:
            name, text = error or ("Error", traceback)
            parts = {"name": name, "value": text[:_MAX_ERROR], "traceback": traceback[:_MAX_ERROR]}
            events.append({"type": "error", **parts})
        events.append({"type": "number_of_executions", "execution_count": count})
        for event in events:
            self._gallery.replies.append((b"d", f"{_EVENT}\0{_encode(event)}".encode()))
