"""Policies built in code. They become TOML, which the core reads and checks."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import _native

Size = int | str
Paths = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The keys of a policy file, without their sections. What is None keeps its default.

    A size is bytes or text such as "512M"; a timeout is seconds or text such as "2m".
    """

    profile: Literal["default", "strict"] | None = None
    leftovers: Literal["kill", "keep"] | None = None
    tools: Iterable[str] | None = None
    timeout: float | str | None = None
    memory: Size | None = None
    pids: int | None = None
    cpus: float | None = None
    file_size: Size | None = None
    tmp: Size | None = None
    output: Size | None = None
    disk: Size | None = None
    disk_enforcement: Literal["hard", "watchdog"] | None = None
    root: Paths | None = None
    tmp_exec: bool | None = None
    mounts: Iterable[Mapping[str, Any]] | None = None
    environment: Mapping[str, str] | None = None
    commands: Iterable[str] | None = None
    syscalls: Iterable[str] | None = None
    audit: Literal["minimal", "standard", "full"] | None = None
    sensitive: Iterable[str] | None = None
    network: Iterable[Mapping[str, Any]] | None = None

    def to_toml(self) -> str:
        given = ((name, value) for name, value in vars(self).items() if value is not None)
        return "".join(f"{_KEYS.get(name, name)} = {_toml(value)}\n" for name, value in given)


PolicyLike = Policy | Paths | None

_LIMITS = (
    "timeout",
    "memory",
    "pids",
    "cpus",
    "file_size",
    "tmp",
    "output",
    "disk",
    "disk_enforcement",
)
_KEYS = {
    **{name: f"limits.{name}" for name in _LIMITS},
    **{name: f"filesystem.{name}" for name in ("root", "tmp_exec", "mounts")},
    **{name: f"{name}.allow" for name in ("commands", "syscalls", "network")},
    "audit": "audit.level",
    "sensitive": "audit.sensitive",
}


def _toml(value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, Iterable):
        return "[" + ", ".join(map(_toml, value)) + "]"
    raise TypeError(f"a policy cannot hold {value!r}")


def toml_of(policy: PolicyLike) -> str | None:
    """Only the keys that it states, so that it can narrow another."""
    if policy is None:
        return None
    if isinstance(policy, Policy):
        return policy.to_toml()
    _native.check_policy_file(os.fsencode(policy))  # Its errors name the file.
    with open(policy, encoding="utf-8-sig") as file:
        return file.read()
