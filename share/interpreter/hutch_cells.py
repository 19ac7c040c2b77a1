"""Runs cells of Python inside a sandbox, one after another, in one namespace.

Each cell comes as three frames of a 32-bit length and that many bytes: a directory, variables and
the code. hutch_channel describes the replies. These modules have to run on Python 3.8 and later.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import io
import linecache
import os
import signal
import sys
import tokenize
import traceback
import types
import warnings

import hutch_plots
from hutch_channel import Channel
from hutch_e2b import Events
from hutch_imports import AfterImport, NewPackages
from hutch_magics import Magics
from hutch_rich import Gallery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

_CO_COROUTINE = 0x80


class Interpreter:
    def __init__(self, text_limit: int) -> None:
        self.text_limit = text_limit
        self.pid = os.getpid()
        self.channel = Channel()
        self.gallery = Gallery(text_limit)
        # The cells' own module, so that pickle and multiprocessing find what they define.
        self.own_module = sys.modules["__main__"]
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.magics = Magics(self.module, self.gallery)
        self.events = Events(self.gallery)
        self.packages = NewPackages()
        self.loop: Any = None
        self.given = (b"", b"")
        self.count = 0
        self.in_cell = False
        vars(builtins)["display"] = self.gallery.display
        AfterImport(
            {
                "IPython": self.magics.adapt_ipython,
                "PIL.Image": functools.partial(hutch_plots.adapt_pillow, self.gallery),
                "matplotlib.pyplot": functools.partial(hutch_plots.adapt_pyplot, self.gallery),
                "plotly.io": functools.partial(hutch_plots.adapt_plotly, self.gallery),
                "multiprocessing.context": prefer_fork,
            }
        )

    def interrupt(self, _number: int, _frame: object) -> None:
        if self.in_cell:
            raise KeyboardInterrupt

    def run(self, directory: bytes, variables: bytes, code: str) -> None:
        self.count += 1
        self.gallery.clear()
        # A cell, or a library such as asyncio, may have replaced the handler.
        signal.signal(signal.SIGINT, self.interrupt)
        self.channel.begin_cell()
        variables = self.events.begin(variables)
        errors: list[str] = []
        first_error = None
        steps = (
            functools.partial(self.evaluate_and_show, directory, variables, code),
            functools.partial(hutch_plots.show_open_figures, self.gallery, again=False),
        )
        for step in steps:
            try:
                try:
                    self.in_cell = True
                    step()
                finally:
                    self.in_cell = False
                    if os.getpid() != self.pid:
                        os._exit(0)
            except BaseException as error:
                errors.append(describe(error))
                first_error = first_error or name_and_value(error)
        if errors := errors + self.gallery.problems:
            self.add_text(b"e", "".join(errors))
        if self.events.are_wanted:
            self.events.end(self.count, first_error, "".join(errors))
        self.channel.end_cell(self.gallery.replies)
        self.gallery.clear()

    def evaluate_and_show(self, directory: bytes, variables: bytes, code: str) -> None:
        self.take_up(directory, variables)
        if self.events.are_wanted:
            code = self.events.prepare(code)
        self.packages.refresh()
        if "get_ipython" in code:
            self.magics.load()
        cell = types.SimpleNamespace(raw_cell=code, transformed_cell=code)
        self.magics.trigger("pre_run_cell", cell)
        value = self.evaluate(code)
        self.magics.trigger("post_execute")
        if value is None or ends_with_semicolon(code) or os.getpid() != self.pid:
            return
        vars(self.module)["_"] = value
        found = self.gallery.represent(value)
        self.add_text(b"v", str(found.get("text/plain", "")))
        self.gallery.publish(found, with_text=False, value=value)

    def take_up(self, directory: bytes, variables: bytes) -> None:
        """What every cell is given must not undo an earlier cell's own `os.chdir`."""
        if directory and directory != self.given[0]:
            os.chdir(directory)
        if variables != self.given[1]:
            for entry in variables.split(b"\0")[:-1]:
                name, _, value = entry.partition(b"=")
                os.environb[name] = value
        self.given = (directory, variables)

    def parse(self, code: str, name: str) -> ast.Module:
        flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        while True:
            try:
                tree: Any = compile(code, name, "exec", flags, dont_inherit=True)
                return tree  # type: ignore[no-any-return]
            except SyntaxError as error:
                failure = error
            before, code = code, self.magics.translate(code, failure)
            if code.strip() == before.strip():
                raise failure

    def evaluate(self, code: str) -> object:
        name = f"<cell {self.count}>"
        tree = self.parse(code, name)
        parts: list[tuple[Any, str]] = [(tree, "exec")]
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            tree.body.pop()
            parts.append((ast.Expression(last.value), "eval"))
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compiled = [compile(part, name, mode, flags, dont_inherit=True) for part, mode in parts]
        if any(part.co_flags & _CO_COROUTINE for part in compiled):
            return self.evaluate_in_loop(compiled)
        return [eval(part, vars(self.module)) for part in compiled][-1]

    def evaluate_in_loop(self, compiled: list[types.CodeType]) -> object:
        """The loop lasts, so tasks do. It runs only in cells that await, so `asyncio.run` works."""
        import asyncio

        async def evaluate_parts() -> object:
            for part in compiled:
                value = eval(part, vars(self.module))
                value = await value if part.co_flags & _CO_COROUTINE else value
            return value

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(evaluate_parts())
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def add_text(self, kind: bytes, text: str) -> None:
        content = text.encode(errors="replace")
        self.gallery.replies.append((kind, content[: self.text_limit]))
        if len(content) > self.text_limit:
            self.gallery.replies.append((b"c", b""))


def ends_with_semicolon(code: str) -> bool:
    """Comments aside."""
    if ";" not in code:
        return False
    last = ""
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.type != tokenize.COMMENT and token.string.strip():
                last = token.string
    return last == ";"


def prefer_fork(context: Any) -> None:
    """Only a forked worker has the cells' functions. From Python 3.14 on, fork is not the default.

    `set_start_method` would do, but then a cell could not call it too.
    """
    with contextlib.suppress(AttributeError):
        context._default_context._default_context = context._concrete_contexts["fork"]


def name_and_value(error: BaseException) -> tuple[str, str]:
    value = ""
    with contextlib.suppress(Exception):
        value = str(error)
    return type(error).__name__, value


def describe(error: BaseException) -> str:
    """A traceback with none of the interpreter's own frames."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if frame.filename != "<hutch>"]
    first = next((n for n, f in enumerate(frames) if f.filename.startswith("<cell ")), 0)
    report.stack[:] = frames[first:]
    return "".join(report.format())


def serve(requests: BinaryIO, text_limit: int) -> None:
    os.environ.setdefault("MPLBACKEND", "agg")
    warnings.filterwarnings("ignore", ".*(non-GUI backend|non-interactive).*")
    # The only other thread passes on output, and a child never uses it.
    warnings.filterwarnings("ignore", ".*is multi-threaded, use of fork.*")
    interpreter = Interpreter(text_limit)

    def read() -> bytes:
        if not (header := requests.read(4)):
            sys.exit()
        return requests.read(int.from_bytes(header, sys.byteorder))

    while True:
        interpreter.run(read(), read(), read().decode(errors="replace"))
