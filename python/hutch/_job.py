"""Commands in the background."""

import base64
import codecs
import dataclasses
import enum
import signal
from typing import Any

from ._backend import Backend
from ._results import Data, JobOutput, Result, build, exact, result_of

# The signals that macOS numbers differently. The sandbox always runs on Linux.
_LINUX_SIGNALS = {
    "SIGBUS": 7,
    "SIGUSR1": 10,
    "SIGUSR2": 12,
    "SIGCHLD": 17,
    "SIGCONT": 18,
    "SIGSTOP": 19,
    "SIGTSTP": 20,
    "SIGURG": 23,
    "SIGIO": 29,
    "SIGSYS": 31,
}


class _Stream:
    """How far one of a job's streams has been read. A read can end inside a character."""

    def __init__(self) -> None:
        self.offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def decode(self, piece: bytes, end: int, is_last: bool) -> str:
        # If output was dropped since the last read, the character that it began will never end.
        has_gap = end - len(piece) > self.offset
        unfinished = self._decoder.decode(b"", final=True) if has_gap else ""
        self.offset = end
        return unfinished + self._decoder.decode(piece, final=is_last)


class Job:
    """A command in the background. It lasts no longer than the running sandbox."""

    def __init__(self, backend: Backend, id: int) -> None:
        self._backend = backend
        self.id = id
        self._stdout, self._stderr = _Stream(), _Stream()

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def _read(self, **arguments: Any) -> Data:
        return self._backend.call("read_job", {"job": self.id, "exact": True, **arguments})

    def read(self, wait: float = 0) -> JobOutput:
        """Returns the output since the last read, waiting up to `wait` seconds for some.

        A character that has only partly arrived is in the text of the read that completes it.
        """
        data = self._read(
            wait=wait, stdout_from=self._stdout.offset, stderr_from=self._stderr.offset
        )
        out, err, ended = exact(data, "stdout"), exact(data, "stderr"), data["result"]
        stdout = self._stdout.decode(out, data["stdout_end"], is_last=bool(ended))
        stderr = self._stderr.decode(err, data["stderr_end"], is_last=bool(ended))
        result = None
        if ended:
            result = dataclasses.replace(result_of(ended, out, err), stdout=stdout, stderr=stderr)
        return build(
            JobOutput,
            data,
            stdout=stdout,
            stderr=stderr,
            stdout_bytes=out,
            stderr_bytes=err,
            result=result,
        )

    def wait(self, timeout: float | None = None) -> Result:
        """Waits for the job to end, and returns its result with all the output that was kept.

        After `timeout` seconds it raises `TimeoutError`, and the job goes on running.
        """
        data = self._read(wait=365 * 86400 if timeout is None else timeout, until_end=True)
        if not data["result"]:
            raise TimeoutError(f"job {self.id} is still running")
        return result_of(data["result"], exact(data, "stdout"), exact(data, "stderr"))

    def write(self, input: str | bytes = b"", *, close: bool = False) -> None:
        """Sends input to the job. `close` ends its input."""
        encoded = base64.b64encode(input.encode() if isinstance(input, str) else input).decode()
        self._backend.call("write_job", {"job": self.id, "input_base64": encoded, "close": close})

    def resize(self, rows: int, columns: int) -> None:
        """Sets the size of the terminal, for a job that was started with one."""
        self._backend.call("resize_job", {"job": self.id, "rows": rows, "columns": columns})

    def kill(self, signal: int = signal.SIGKILL) -> None:
        """Sends a signal: a constant of the `signal` module, or its number on Linux."""
        if isinstance(signal, enum.Enum):
            signal = _LINUX_SIGNALS.get(signal.name, signal)
        self._backend.call("kill_job", {"job": self.id, "signal": int(signal)})
