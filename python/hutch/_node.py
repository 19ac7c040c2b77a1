"""What runs on a Ray node: an actor for each session, and the tasks of a map."""

import fcntl
import queue
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

import ray

from . import _node_copies, _records
from ._backend import CHUNK, Cancellation, calling
from ._embedded import Embedded, EmbeddedImages
from ._results import Data
from ._session import Session
from .errors import make

T = TypeVar("T")
R = TypeVar("R")


def run_job(work: Callable[[Session, T], R], item: T, policy: str | None, image: Data | None) -> R:
    with Session._on(Embedded.open(None, policy)) as session:
        # The session now keeps its image from being replaced.
        if image and EmbeddedImages().show_image(image["name"])["id"] != image["id"]:
            raise make("session_busy", f"the image {image['name']!r} was replaced during the map")
        return work(session, item)


class SessionActor:
    """Each call has a name, by which the driver can cancel it or add to its input."""

    def __init__(self, id: str, name: str) -> None:
        self._id = id
        self._name = name
        self._session: Embedded | None = None
        self._lock: IO[str] | None = None
        self._opening = threading.Lock()
        self._calls: defaultdict[str, Cancellation] = defaultdict(Cancellation)
        self._spools: dict[str, IO[bytes]] = {}

    @property
    def _open(self) -> Embedded:
        with self._opening:
            if self._session is None:
                self._reopen()
            assert self._session is not None
            return self._session

    def _reopen(self) -> None:
        session = _node_copies.open_copy(self._id)
        # A driver may have started this actor just as a move began. The move waits for the lock,
        # so either it waits for this actor or the record shows it.
        lock = _node_copies.lock(self._id, fcntl.LOCK_SH)
        record = _records.load(self._id)
        if record is None or record.moving or record.actor != self._name:
            lock.close()
            raise _records.moving(self._id)
        self.claim()
        self._session, self._lock = session, lock

    def _keep(self, session: Embedded, is_new: bool = True) -> str:
        if is_new:
            self.claim()
        self._session, self._lock = session, _node_copies.lock(self._id, fcntl.LOCK_SH)
        return self.policy()

    def claim(self) -> None:
        _node_copies.mark(self._id, _records.placement_of(self._name))

    def create(self, policy: str | None, labels: dict[str, str]) -> str:
        is_new = self._id not in _node_copies.ids()
        return self._keep(Embedded.open(self._id, policy, labels=labels), is_new)

    def restore(self, policy: str, archive: str, current: str) -> str | None:
        """Imports the last export, unless this home has the copy of the placement `current`."""
        if _node_copies.mark_of(self._id) and _node_copies.has_copy(self._id, current):
            return None
        export = _node_copies.Export(archive)
        with export.open(self._id) as file:
            if self._id in _node_copies.ids():
                _node_copies.set_aside(self._id)
            return self._keep(export.load(self._id, policy, file))

    def remove_history(self, archive: str) -> None:
        _node_copies.Export(archive).remove_history()

    def open(self, policy: str) -> None:
        """Raises unless the session has this policy."""
        Embedded.open(self._open.id, policy).close()

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def policy(self) -> str:
        return self._open.native.policy()

    def cancel(self, call: str) -> None:
        self._calls[call].set()

    def call(self, call: str, method: str, *arguments: Any) -> Any:
        calling.cancelled = self._calls[call]
        try:
            return getattr(self._open, method)(*arguments)
        finally:
            del self._calls[call]

    def stream(self, call: str, method: str, first: object) -> Iterator[tuple[bool, Any]]:
        """Yields what the method gives its callback, and then its result."""
        items: queue.Queue[tuple[bool, Any]] = queue.Queue(4)
        cancelled = self._calls[call]

        def put(item: tuple[bool, Any]) -> None:
            while not cancelled.is_set():
                try:
                    return items.put(item, timeout=0.1)
                except queue.Full:
                    continue

        def work() -> None:
            try:
                put((True, self.call(call, method, first, lambda *given: put((False, given)))))
            except Exception as error:
                put((True, error))

        threading.Thread(target=work, daemon=True).start()
        ended = False
        while not ended and not cancelled.is_set():
            try:
                ended, item = items.get(timeout=0.1)
            except queue.Empty:
                continue
            yield ended, item

    def spool(self, call: str, piece: bytes) -> None:
        """Collects a call's input in a temporary file, until all of it has arrived."""
        if call not in self._spools:
            self._spools[call] = tempfile.TemporaryFile()  # noqa: SIM115
        self._spools[call].write(piece)

    def drop_spool(self, call: str) -> None:
        self._take_spool(call).close()

    def call_spooled(self, call: str, method: str, first: bytes, *more: object) -> None:
        with self._take_spool(call) as file:
            getattr(self._open, method)(first, file.read, *more)

    def import_spooled(self, call: str, policy: str | None) -> str:
        with self._take_spool(call) as file:
            return self._keep(Embedded.open(self._id, policy, archive=file.fileno()))

    def _take_spool(self, call: str) -> IO[bytes]:
        self.spool(call, b"")  # An empty file has sent no piece.
        file = self._spools.pop(call)
        file.seek(0)
        return file

    def export(self) -> Iterator[bytes]:
        with tempfile.TemporaryFile() as file:
            self._open.export(file)
            file.seek(0)
            while piece := file.read(4 * CHUNK):
                yield piece

    def export_to(self, archive: str) -> None:
        _node_copies.Export(archive).save(self._open)

    def fork(self, id: str, snapshot: str | None) -> None:
        self._open.fork(id, snapshot).close()
