"""Sandboxes that are started before they are wanted."""

import weakref
from dataclasses import dataclass

from ._embedded import EmbeddedPool
from ._policy import PolicyLike, toml_of
from ._session import Session


@dataclass(frozen=True, slots=True)
class PoolStats:
    """A pool's state. `hits` counts the sessions that found a sandbox ready, and `misses` those
    that did not. `failures` counts the starts that failed in the background.
    """

    size: int
    ready: int
    hits: int
    misses: int
    failures: int


class Pool:
    """Keeps `size` fresh sandboxes running, each for one throwaway session. Threads can share it.

    It starts them all before it returns, and then replaces each in the background as it is taken.
    """

    def __init__(self, policy: PolicyLike = None, size: int = 8) -> None:
        self._backend = EmbeddedPool(toml_of(policy), size)
        # This also runs at exit, so that the pool's thread ends before the interpreter does.
        weakref.finalize(self, self._backend.close)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def session(self) -> Session:
        """Gives a new throwaway whose sandbox is up. If none is ready, it starts one now."""
        return Session._on(self._backend.session())

    def stats(self) -> PoolStats:
        """Says how many sandboxes are ready, and how often one was."""
        return PoolStats(*self._backend.stats())

    def close(self) -> None:
        """Stops the sandboxes that are waiting. Sessions that it has given out keep working."""
        self._backend.close()
