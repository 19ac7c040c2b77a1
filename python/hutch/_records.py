"""What a cluster keeps in Ray's own key-value store.

A *placement* is a random name for one copy of a session. The copy has it as its mark, and the
session's record names the placement that is current. So a copy is known wherever it turns up.
"""

import contextlib
import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import ray
from ray.experimental import internal_kv

from .errors import HutchError, make

NAMESPACE = "hutch"

# Earlier releases made placements of this length, and marked no copy.
_UNMARKED_LENGTH = 8

Fate = Literal["deleted", "superseded"]


@dataclass(frozen=True)
class Record:
    """Drivers of earlier releases read it too, and refuse a member that they do not know."""

    node: str
    actor: str  # ID/PLACEMENT, and perhaps a further part.
    policy: str
    moving: bool = False
    format: int = 1
    image: str | None = None  # The ID of the session's image, whose name is in the policy.

    @property
    def placement(self) -> str:
        return placement_of(self.actor)

    @property
    def admits_unmarked(self) -> bool:
        """Whether an earlier release made it, so that any copy with no mark passes for its own."""
        return len(self.placement) == _UNMARKED_LENGTH

    def with_new_actor(self, node: str) -> "Record":
        """The same copy, ready for use. The new name tells drivers that the old actor has gone."""
        actor = "/".join([*self.actor.split("/")[:2], secrets.token_hex(4)])
        return replace(self, node=node, actor=actor, moving=False)


def new_placement() -> str:
    return secrets.token_hex(8)


def placement_of(actor: str) -> str:
    return actor.split("/")[1]


def renewed(placement: str) -> str:
    """What replaces an earlier release's placement. Every driver arrives at the same name, so the
    copy is still known if one dies after it has marked the copy and before it changes the record."""
    return placement * 2


def is_copy_of(placement: str, mark: str | None) -> bool:
    if len(placement) == _UNMARKED_LENGTH:
        return mark in (None, placement, renewed(placement))
    return mark == placement


def _get(key: str) -> bytes | None:
    return internal_kv._internal_kv_get(key, namespace=NAMESPACE)


def put(key: str, text: str, overwrite: bool = True) -> bool:
    """False if there was one already."""
    return not internal_kv._internal_kv_put(key, text, overwrite, namespace=NAMESPACE)


def names(prefix: str) -> list[str]:
    keys = internal_kv._internal_kv_list(prefix, namespace=NAMESPACE)
    return sorted(key.decode().removeprefix(prefix) for key in keys)


def load(id: str) -> Record | None:
    stored = _get(f"session/{id}")
    return Record(**json.loads(stored)) if stored else None


def store(id: str, record: Record, overwrite: bool = True) -> bool:
    """False if there was one already."""
    members = {name: value for name, value in asdict(record).items() if value is not None}
    return put(f"session/{id}", json.dumps(members), overwrite)


def update(id: str, old: Record, new: Record) -> bool:
    """False, with nothing stored, if the record is no longer `old`."""
    if load(id) != old:
        return False
    store(id, new)
    return True


def remove(id: str) -> None:
    internal_kv._internal_kv_del(f"session/{id}", namespace=NAMESPACE)


def retire(id: str, placement: str, fate: Fate) -> None:
    """Notes what is to become of a copy that is out of reach, if its node comes back."""
    put(f"retired/{id}/{placement}", fate)


def retired(id: str) -> dict[str, Fate]:
    prefix = f"retired/{id}/"
    return {
        placement: "deleted" if _get(prefix + placement) == b"deleted" else "superseded"
        for placement in names(prefix)
    }


def forget_retired(id: str, placement: str) -> None:
    internal_kv._internal_kv_del(f"retired/{id}/{placement}", namespace=NAMESPACE)


def moving(id: str) -> HutchError:
    return make("session_busy", f"session {id!r} is moving to another node", "Try again shortly.")


class _Turn:
    """Its name is a lock, which Ray releases if the driver that holds it dies."""


_turn: Any = ray.remote(_Turn)


@contextlib.contextmanager
def turn(id: str, seconds: float) -> Iterator[None]:
    """Only one driver at a time moves or recovers a session."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            held = _turn.options(name=f"{id}/turn", namespace=NAMESPACE, num_cpus=0).remote()
            break
        except ValueError:
            if time.monotonic() >= deadline:
                raise moving(id) from None
            time.sleep(0.1)
    try:
        yield
    finally:
        ray.kill(held)
