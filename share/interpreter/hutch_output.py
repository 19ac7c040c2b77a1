"""Collects all that a cell and its children print into one file in memory, in order.

Descriptors 1 and 2 are a pipe, because `>/dev/stderr` would empty a file. A small process moves
what arrives to the file. A thread could not, while C code that holds Python's lock fills the pipe.
"""

from __future__ import annotations

import collections
import contextlib
import fcntl
import io
import os
import select
import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PIPE_SIZE = 64 << 10


def _memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("output")
    # conda builds Python against a glibc that lacks the call, but it runs on one that has it.
    import ctypes

    return int(ctypes.CDLL(None).memfd_create(b"output", 1))


class Output:
    """Takes over the process's standard output and error."""

    def __init__(self) -> None:
        self.file = _memory_file()
        fcntl.fcntl(self.file, fcntl.F_SETFL, os.O_APPEND)
        self.error_spans: collections.deque[tuple[int, int]] = collections.deque(maxlen=100_000)
        self._pipe, inlet = os.pipe()
        os.set_blocking(self._pipe, False)
        self._arrivals = select.poll()
        self._arrivals.register(self._pipe, select.POLLIN)
        # Under a low limit on processes, the file has to do without the pipe.
        target = inlet if self._start_mover() else self.file
        os.dup2(target, 1)
        os.dup2(target, 2)
        os.close(inlet)

    def add(self, content: Any = b"", is_error: bool = False) -> int:
        """Adds what waits in the pipe, and then `content`."""
        try:
            fcntl.lockf(self.file, fcntl.LOCK_EX)
            with contextlib.suppress(BlockingIOError):
                os.write(self.file, os.read(self._pipe, _PIPE_SIZE))
            count = os.write(self.file, content)
            if is_error:
                end = os.lseek(self.file, 0, os.SEEK_CUR)
                self.error_spans.append((end - count, end))
            return count
        finally:
            fcntl.lockf(self.file, fcntl.LOCK_UN)

    def _start_mover(self) -> bool:
        """It is a grandchild, so that a cell's `os.wait` does not wait for it."""
        try:
            child = os.fork()
        except OSError:
            return False
        if child:
            return os.waitpid(child, 0)[1] == 0
        status = 1
        try:
            if os.fork() == 0:
                self._move()
            status = 0
        finally:
            os._exit(status)

    def _move(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for name in os.listdir("/proc/self/fd"):
            if int(name) not in (self.file, self._pipe):
                with contextlib.suppress(OSError):
                    os.close(int(name))
        while self._arrivals.poll()[0][1] & select.POLLIN:
            self.add()


class Stream(io.FileIO):
    """Python's own way to the file, which can tell standard error apart."""

    def __init__(self, output: Output, number: int) -> None:
        super().__init__(number, "w", closefd=False)
        self._add = output.add
        self._is_error = number == 2

    def write(self, content: Any, /) -> int:
        return self._add(content, self._is_error)
