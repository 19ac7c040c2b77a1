"""hutch's own failures. How a command ended is never one: that is in its result."""

import errno
import functools
import json
from typing import Any


class HutchError(Exception):
    """A failure of hutch itself. A command that fails gives a `Result` instead.

    Each is also the built-in exception that fits it, such as `FileNotFoundError`.
    """

    code: str
    message: str
    hint: str
    _number: int | None

    def __str__(self) -> str:
        return f"{self.message}. {self.hint}" if self.hint else self.message

    def __reduce__(self) -> tuple[Any, ...]:
        return make, (self.code, self.message, self.hint, self._number)


_BY_CODE: dict[str, type[Exception]] = {
    "invalid_argument": ValueError,
    "invalid_policy": ValueError,
    "invalid_archive": ValueError,
    "not_found": FileNotFoundError,
    "session_not_found": LookupError,
    "session_exists": FileExistsError,
    "permission_denied": PermissionError,
    "no_space": OSError,
    "connection_failed": ConnectionError,
    "node_lost": ConnectionError,
}
_BY_NUMBER: dict[int | None, type[Exception]] = {
    errno.EISDIR: IsADirectoryError,
    errno.ENOTDIR: NotADirectoryError,
}


@functools.cache
def _joined(built_in: type) -> type[HutchError]:
    if built_in is Exception:
        return HutchError
    return type(built_in.__name__, (HutchError, built_in), {"__module__": __name__})


def make(code: str, message: str, hint: str = "", number: int | None = None) -> HutchError:
    built_in: type = _BY_NUMBER.get(number) or _BY_CODE.get(code, Exception)
    error = _joined(built_in)(message)
    error.code, error.message, error.hint, error._number = code, message, hint, number
    if isinstance(error, OSError):
        error.errno, error.strerror = number, message
    return error


def from_json(text: str | bytes) -> HutchError:
    body = json.loads(text)["error"]
    return make(body["code"], body["message"], body["hint"], body.get("errno"))
