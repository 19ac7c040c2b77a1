"""Sending an image from one home to another, a piece at a time, so that memory use is constant."""

import contextlib
import fcntl
import os
import socket
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from ._embedded import EmbeddedImages
from ._results import Data

_PIECE = 4 << 20


@contextlib.contextmanager
def _connected_to(work: Callable[[int], None]) -> Iterator[tuple[socket.socket, Future[None]]]:
    """Runs `work` on a thread, with a descriptor. Gives the other end, and the work's result.

    A socket can be shut down, but a pipe stays open while any child process has a copy of it.
    """
    ours, theirs = socket.socketpair()

    def run() -> None:
        try:
            work(theirs.fileno())
        finally:
            theirs.shutdown(socket.SHUT_RDWR)

    with ours, theirs, ThreadPoolExecutor(1) as pool:
        try:
            yield ours, pool.submit(run)
        finally:
            ours.shutdown(socket.SHUT_RDWR)


def list_images() -> list[Data]:
    return EmbeddedImages().list_images()


def delete_image(name: str) -> None:
    EmbeddedImages().delete_image(name)


def pieces_of(name: str, known: set[str]) -> Generator[bytes, None, None]:
    """An image of this home as an archive, without the layers in `known`."""
    with _connected_to(lambda fd: EmbeddedImages().save(name, fd, known)) as (archive, saved):
        while piece := archive.recv(_PIECE, socket.MSG_WAITALL):
            yield piece
        saved.result()


class ImageReceiver:
    """An actor that loads one image into its node's home.

    Receivers take turns, so that each sees the layers that those before it brought. One ends with
    its driver, and that also ends its turn.
    """

    def __init__(self) -> None:
        self._images = EmbeddedImages()
        self._held = contextlib.ExitStack()

    def begin(self, name: str, id: str) -> set[str] | None:
        """Waits for its turn. Gives the layers that the home has, or None if it has the image."""
        home = self._images.home()
        os.makedirs(home, 0o700, exist_ok=True)
        lock = os.open(os.path.join(home, "receiving.lock"), os.O_RDWR | os.O_CREAT, 0o600)
        self._held.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        with contextlib.suppress(FileNotFoundError):
            if self._images.show_image(name)["id"] == id:
                return None
        known = self._images.layers()
        self._archive, self._loaded = self._held.enter_context(_connected_to(self._images.load))
        return known

    def write(self, piece: bytes) -> None:
        try:
            self._archive.sendall(piece)
        except ConnectionError:
            # The load has stopped reading. If it failed, this says why.
            self._loaded.result()

    def finish(self) -> None:
        self._held.close()
        self._loaded.result()
