"""Runs cells of Python inside a sandbox, one after another, in one namespace.

Standard input brings each cell as a 32-bit length and its code. Standard output takes replies as a
letter, a 32-bit length and that many bytes. Cells get other descriptors for their own streams.
"""

from __future__ import annotations

import ast
import contextlib
import io
import linecache
import os
import signal
import struct
import sys
import traceback
import types
import warnings
from typing import Any

OUTPUT_LIMIT = min(int(sys.argv.pop()), 4 << 20)
MAX_IMAGES, MAX_IMAGE_BYTES = 16, 16 << 20
MAX_ROWS, MAX_COLUMNS = 100, 50


class Interpreter:
    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0), "rb")
        self.replies = os.fdopen(os.dup(1), "wb")
        self.pid = os.getpid()
        # A file, so that a child's output is caught too, and nothing waits for a reader.
        self.output = os.memfd_create("output")
        appender = os.open(f"/proc/self/fd/{self.output}", os.O_WRONLY | os.O_APPEND)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(appender, 1)
        os.dup2(appender, 2)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", line_buffering=True)
        # The cells' own module, so that pickle and multiprocessing find what they define.
        self.own_module = sys.modules["__main__"]
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.count = 0
        self.in_cell = False
        signal.signal(signal.SIGINT, self.interrupt)

    def interrupt(self, _number: int, _frame: object) -> None:
        if self.in_cell:
            raise KeyboardInterrupt

    def serve(self) -> None:
        while header := self.requests.read(4):
            code = self.requests.read(struct.unpack("=I", header)[0])
            self.run(code.decode(errors="replace"))
            self.send_output()
            self.send(b".", b"")
            self.replies.flush()

    def run(self, code: str) -> None:
        self.count += 1
        name = f"<cell {self.count}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        try:
            try:
                self.in_cell = True
                self.show(self.evaluate(code, name))
            finally:
                self.in_cell = False
                if os.getpid() != self.pid:
                    os._exit(0)
        except BaseException as error:
            self.send_text(b"e", describe(error))
        with contextlib.suppress(Exception):
            self.send_figures()

    def evaluate(self, code: str, name: str) -> object:
        tree = compile(code, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(tree, ast.Module)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec", dont_inherit=True), vars(self.module))
        if not isinstance(last, ast.Expr):
            return None
        expression = compile(ast.Expression(last.value), name, "eval", dont_inherit=True)
        return eval(expression, vars(self.module))

    def show(self, value: Any) -> None:
        if value is None or os.getpid() != self.pid:
            return
        vars(self.module)["_"] = value
        self.send_text(b"v", repr(value))
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(value, pandas.DataFrame):
            with contextlib.suppress(Exception):
                corner = value.iloc[:MAX_ROWS, :MAX_COLUMNS]
                table = corner.to_json(orient="split", date_format="iso", default_handler=str)
                if len(table) <= OUTPUT_LIMIT:
                    self.send(b"t", table.encode())

    def send_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not pyplot:
            return
        room = MAX_IMAGE_BYTES
        try:
            for index, number in enumerate(pyplot.get_fignums()):
                image = io.BytesIO()
                if index < MAX_IMAGES:
                    pyplot.figure(number).savefig(image, format="png", bbox_inches="tight")
                room -= image.tell()
                fits = image.tell() > 0 and room >= 0
                self.send(b"i" if fits else b"c", image.getvalue() if fits else b"")
        finally:
            pyplot.close("all")

    def send_output(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        size = os.fstat(self.output).st_size
        if size > OUTPUT_LIMIT:
            half = OUTPUT_LIMIT // 2
            self.send(
                b"o", os.pread(self.output, half, 0) + os.pread(self.output, half, size - half)
            )
            self.send(b"c", b"")
        elif size:
            self.send(b"o", os.pread(self.output, size, 0))
        os.ftruncate(self.output, 0)

    def send_text(self, kind: bytes, text: str) -> None:
        content = text.encode(errors="replace")
        self.send(kind, content[:OUTPUT_LIMIT])
        if len(content) > OUTPUT_LIMIT:
            self.send(b"c", b"")

    def send(self, kind: bytes, content: bytes) -> None:
        self.replies.write(kind + struct.pack("=I", len(content)) + content)


def describe(error: BaseException) -> str:
    """A traceback with only the cell's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != "<string>"]
    return "".join(report.format())


os.environ.setdefault("MPLBACKEND", "agg")
warnings.filterwarnings("ignore", ".*(non-GUI backend|non-interactive).*")
Interpreter().serve()
