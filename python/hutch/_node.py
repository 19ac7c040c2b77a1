"""What runs on a Ray node: an actor for each session, and the tasks of a map."""

import queue
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

import ray

from ._backend import CHUNK, Cancellation, calling
from ._embedded import Embedded, EmbeddedImages, sessions
from ._folders import replacing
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

    def __init__(self, id: str) -> None:
        self._id = id
        self._session: Embedded | None = None
        self._calls: defaultdict[str, Cancellation] = defaultdict(Cancellation)
        self._spools: dict[str, IO[bytes]] = {}

    @property
    def _open(self) -> Embedded:
        if self._session is None:
            if self._id not in sessions():
                raise make(
                    "session_not_found", f"the files of session {self._id!r} are gone from its node"
                )
            self._session = Embedded.open(self._id, None)
        return self._session

    def open(self, policy: str | None, archive: str | None = None) -> str:
        if archive is None:
            opened = Embedded.open(self._id, policy)
        else:
            if self._id in sessions():  # Left here by a move that did not finish.
                Embedded.open(self._id, None).delete()
            with open(archive, "rb") as file:
                opened = Embedded.open(self._id, policy, archive=file.fileno())
        self._session = self._session or opened
        return self.policy()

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
            self._session = Embedded.open(self._id, policy, archive=file.fileno())
        return self.policy()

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
        with replacing(archive) as file:
            self._open.export(file)

    def fork(self, id: str, snapshot: str | None) -> None:
        self._open.fork(id, snapshot).close()
