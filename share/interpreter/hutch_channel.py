"""The interpreter's replies to hutch: a letter, a 32-bit length, and that many bytes.

o, r  output on stdout and on stderr    v  the value's repr    e  an error
i     a PNG image                       t  a table, in JSON    d  a media type, a null and content
c     something was left out            .  the end of the cell
"""

from __future__ import annotations

import _thread
import contextlib
import io
import os
import struct
import sys
import time

from hutch_output import Output, Stream

_STREAM_INTERVAL = 0.05
_LARGEST_BACKLOG = 8 << 20


class Channel:
    """Takes over the process's standard streams, and passes on what is written to them."""

    def __init__(self) -> None:
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._output = Output()
        self._sent = 0
        self._stdout = sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(Stream(self._output, 1)),
            "utf-8",
            "backslashreplace",
            line_buffering=True,
        )
        sys.stderr = io.TextIOWrapper(
            Stream(self._output, 2), "utf-8", "backslashreplace", write_through=True
        )
        self._sending = _thread.allocate_lock()
        self._idle = _thread.allocate_lock()
        self._idle.acquire()
        self._in_cell = False
        # Under a low limit on processes there may be no thread. Output then comes at the end.
        with contextlib.suppress(RuntimeError):
            _thread.start_new_thread(self._stream, ())

    def begin_cell(self) -> None:
        self._in_cell = True
        if self._idle.locked():
            self._idle.release()

    def end_cell(self, replies: list[tuple[bytes, bytes]]) -> None:
        for stream in (sys.stdout, sys.stderr, self._stdout):
            with contextlib.suppress(Exception):
                stream.flush()
        with self._sending:
            self._in_cell = False
            with contextlib.suppress(OSError):
                self._output.add()
            self._send_output()
            os.ftruncate(self._output.file, 0)
            self._sent = 0
            self._output.error_spans.clear()
            for kind, content in [*replies, (b".", b"")]:
                self._send(kind, content)
            self._replies.flush()

    def _stream(self) -> None:
        while self._idle.acquire():
            while self._in_cell:
                time.sleep(_STREAM_INTERVAL)
                with self._sending:
                    if self._in_cell:
                        self._send_output()
                        self._replies.flush()

    def _send_output(self) -> None:
        size = os.fstat(self._output.file).st_size
        if size - self._sent > _LARGEST_BACKLOG:
            self._send_up_to(b"o", self._sent + _LARGEST_BACKLOG // 2)
            self._send(b"c", b"")
            self._sent = size - _LARGEST_BACKLOG // 2
        while self._output.error_spans and self._output.error_spans[0][0] < size:
            start, end = self._output.error_spans.popleft()
            # `print` writes its text and its newline apart.
            while self._output.error_spans and self._output.error_spans[0][0] == end:
                end = self._output.error_spans.popleft()[1]
            self._send_up_to(b"o", start)
            self._send_up_to(b"r", end)
        self._send_up_to(b"o", size)

    def _send_up_to(self, kind: bytes, end: int) -> None:
        end = min(end, self._sent + _LARGEST_BACKLOG)
        if end > self._sent:
            self._send(kind, os.pread(self._output.file, end - self._sent, self._sent))
            self._sent = end

    def _send(self, kind: bytes, content: bytes) -> None:
        self._replies.write(kind + struct.pack("=I", len(content)) + content)
