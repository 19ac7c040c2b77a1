"""Two additions to `import`: acting on a module once it has loaded, and finding new packages."""

from __future__ import annotations

import contextlib
import importlib
import os
import site
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _find_elsewhere(finder: object, name: str, path: Any, target: Any) -> ModuleSpec | None:
    others = [f for f in sys.meta_path if f is not finder and not isinstance(f, AfterImport)]
    specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
    return next(filter(None, specs), None)


class _LoaderWithAction:
    def __init__(self, spec: ModuleSpec, action: Callable[[Any], None]) -> None:
        self._spec, self._action = spec, action
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._action(module)


class AfterImport:
    """Nothing is imported for a cell that does not ask for it, so libraries are adapted late."""

    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self._actions = actions
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._actions:
            return None
        spec = _find_elsewhere(self, name, path, target)
        if spec and spec.loader:
            spec.loader = _LoaderWithAction(spec, self._actions[name])  # type: ignore[assignment]
        return spec


class NewPackages:
    """Python reads its site directories when it starts. This reads them again if they change."""

    def __init__(self) -> None:
        self._directories = site.getsitepackages()
        if site.ENABLE_USER_SITE:
            self._add_user_site(site.getusersitepackages())
        self._stamps = self._read_stamps()
        sys.meta_path.append(self)

    def _add_user_site(self, directory: str) -> None:
        # It comes before the system's, so that a package installed there takes the system's place.
        if directory not in sys.path:
            places = [sys.path.index(d) for d in self._directories if d in sys.path]
            sys.path.insert(min(places, default=len(sys.path)), directory)
        self._directories.insert(0, directory)

    def _read_stamps(self) -> dict[str, int]:
        stamps = {}
        for directory in self._directories:
            with contextlib.suppress(OSError):
                stamps[directory] = os.stat(directory).st_mtime_ns
        return stamps

    def refresh(self) -> bool:
        """Says whether anything has changed."""
        before, self._stamps = self._stamps, self._read_stamps()
        changed = [d for d, stamp in self._stamps.items() if before.get(d) != stamp]
        for directory in changed:
            importlib.invalidate_caches()
            site.addsitedir(directory)
        return bool(changed)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """It is the last finder, so it sees a package that this very cell has installed."""
        return _find_elsewhere(self, name, path, target) if self.refresh() else None
