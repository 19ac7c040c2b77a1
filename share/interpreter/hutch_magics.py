"""IPython's syntax and magics. IPython is slow to load, so it is loaded only once a cell needs it."""

from __future__ import annotations

import importlib.util
import sys
import types

from hutch_rich import Gallery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def run_in_shell(line: str) -> None:
    import shutil
    import subprocess

    sys.stdout.flush()
    subprocess.call(line, shell=True, executable=shutil.which("bash"))


class Magics:
    def __init__(self, module: types.ModuleType, gallery: Gallery) -> None:
        self._module = module
        self._gallery = gallery
        self._shell: Any = None

    def load(self) -> bool:
        """Says whether the sandbox's Python has IPython. Importing it calls `adapt_ipython`."""
        if importlib.util.find_spec("IPython"):
            importlib.import_module("IPython")
        return self._shell is not None

    def translate(self, code: str, error: SyntaxError) -> str:
        """Gives Python for code that failed to parse, or raises the error with a hint."""
        if self.load():
            return str(self._shell.transform_cell(code))
        lines = code.split("\n")
        number = min(error.lineno or 1, len(lines)) - 1
        text = lines[number].lstrip()
        indent = lines[number][: -len(text)] if text else ""
        if text.startswith("!"):
            lines[number] = f"{indent}__import__('hutch_magics').run_in_shell({text[1:]!r})"
            return "\n".join(lines)
        if text.startswith("%") or "= !" in text or "= %" in text or text.rstrip().endswith("?"):
            error.msg += (
                ". Magics need IPython, which this Python lacks. Use plain Python, or `!command`"
                " for a shell command. Figures are shown without %matplotlib."
            )
        raise error

    def trigger(self, event: str, *arguments: object) -> None:
        """Extensions such as autoreload act on these events."""
        if self._shell is not None:
            self._shell.events.trigger(event, *arguments)

    def adapt_ipython(self, ipython: Any) -> None:
        """Starts a shell on the cells' namespace. Libraries then find it, and display through it."""
        gallery = self._gallery
        shell: Any = ipython.core.interactiveshell.InteractiveShell
        config = sys.modules["traitlets.config"].Config(
            HistoryManager={"enabled": False},
            InteractiveShell={"colors": "nocolor", "xmode": "Plain"},
        )
        own_shell: Any = type(
            "HutchShell",
            (shell,),
            {
                "init_virtualenv": lambda *_: None,
                "enable_gui": lambda *_, **__: None,
                "enable_matplotlib": lambda *_, **__: (None, "inline"),
                # Magics such as %run catch errors, and report them through this.
                "_showtraceback": lambda *given: gallery.problems.append("\n".join(given[-1])),
                "ask_exit": lambda _: sys.exit(),
                "system": lambda self, line: run_in_shell(self.var_expand(line, depth=1)),
            },
        )
        # The shell defines names such as `In` and `Out`, which earlier cells may be using.
        variables = dict(vars(self._module))
        self._shell = own_shell.instance(user_module=self._module, config=config)
        vars(self._module).update(variables)
        self._shell.display_formatter.format = lambda value, **_: (gallery.represent(value), {})
        self._shell.display_pub.publish = lambda data, *_, **__: gallery.publish(data)
        self._shell.display_pub.clear_output = lambda *_, **__: None
        self._shell.set_hook(
            "show_in_pager", lambda _, data, **__: gallery.publish(_as_bundle(data))
        )
        self._shell.register_magic_function(lambda _: None, "line", "matplotlib")


def _as_bundle(data: Any) -> dict[str, Any]:
    return {"text/plain": data["text/plain"] if isinstance(data, dict) else data}
