"""Policies built in code. They become TOML, which the core reads and checks."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ._embedded import check_policy
from .errors import HutchError, make

Size = int | str
Paths = str | os.PathLike[str]

_MAX_FILE_SIZE = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The keys of a policy file, without their sections. What is None keeps its default.

    A size is bytes or text such as "512M"; a timeout is seconds or text such as "2m".
    `audit` is the key `audit.level`, and `audit_size` is the key `limits.audit`.
    """

    profile: Literal["default", "strict", "coding"] | None = None
    leftovers: Literal["kill", "keep"] | None = None
    shell_state: Literal["fresh", "keep"] | None = None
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
    snapshots: Size | None = None
    audit_size: Size | None = None
    image: str | None = None
    account: str | None = None
    root: Paths | None = None
    tmp_exec: bool | None = None
    mounts: Iterable[Mapping[str, Any]] | None = None
    protect: Iterable[str] | None = None
    hide: Iterable[str] | None = None
    environment: Mapping[str, str] | None = None
    commands: Iterable[str] | None = None
    syscalls: Iterable[str] | None = None
    debugging: bool | None = None
    audit: Literal["minimal", "standard", "full"] | None = None
    sensitive: Iterable[str] | None = None
    network: Iterable[Mapping[str, Any]] | None = None
    isolation: Literal["namespaces", "vm"] | None = None
    accelerator: Literal["kvm", "emulate"] | None = None
    kernel: Paths | None = None

    def to_toml(self) -> str:
        """Returns the keys that are set, as the text of a policy file."""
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
    "snapshots",
)
_FILESYSTEM = ("image", "account", "root", "tmp_exec", "mounts", "protect", "hide")
_KEYS = {
    **{name: f"limits.{name}" for name in _LIMITS},
    **{name: f"filesystem.{name}" for name in _FILESYSTEM},
    **{name: f"{name}.allow" for name in ("commands", "syscalls", "network")},
    **{name: f"vm.{name}" for name in ("accelerator", "kernel")},
    "debugging": "syscalls.debugging",
    "audit_size": "limits.audit",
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
    return _read_file(policy)


def _read_file(path: Paths) -> str:
    """Reads it only once, since it may be a pipe. Each error names the file."""
    name = os.fsdecode(path)
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_SIZE + 1)
        if len(content) > _MAX_FILE_SIZE:
            raise make("invalid_policy", "the file is larger than 1MiB")
        toml = content.decode("utf-8-sig")
        check_policy(toml)
    except HutchError as error:
        raise make(error.code, f"{name}: {error.message}", error.hint) from None
    except OSError as error:
        raise make("invalid_policy", f"{name}: {error.strerror}", number=error.errno) from None
    except UnicodeDecodeError:
        raise make("invalid_policy", f"{name}: the file is not UTF-8") from None
    return toml
