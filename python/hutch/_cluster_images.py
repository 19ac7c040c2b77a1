"""A Ray cluster's images, which are those in the driver's home and in the nodes' homes.

Nothing records where an image is. The homes are asked, so the loss of a node leaves nothing stale.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import _node_images
from ._backend import try_each
from ._embedded import EmbeddedImages
from ._results import Data
from .errors import HutchError, make

_DRIVER = "driver"
_TRANSFERS_AT_ONCE = 8

_list: Any = ray.remote(_node_images.list_images)
_delete: Any = ray.remote(_node_images.delete_image)
_pieces: Any = ray.remote(_node_images.pieces_of)
_receiver: Any = ray.remote(_node_images.ImageReceiver)

_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def _on(node: str) -> Data:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def _get(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise make("node_lost", "a node or its process was lost during work on images") from error


def _no_such_image(name: str) -> HutchError:
    hint = "Import, pull or commit it on the driver."
    return make("not_found", f"neither the driver nor any node has the image {name!r}", hint)


@dataclass
class Located:
    """An image, and the homes that have it. The driver's comes first."""

    image: Data
    homes: list[str]


class ClusterImages(EmbeddedImages):
    """Imports and pulls go to the driver's home. `nodes` gives the nodes that can run sessions."""

    def __init__(self, nodes: Callable[[], set[str]]) -> None:
        super().__init__()
        self._nodes = nodes

    def list_images(self) -> list[Data]:
        versions = self._survey()
        return [_newest(versions[name]).image for name in sorted(versions)]

    def show_image(self, name: str) -> Data:
        return self.locate(name).image

    def delete_image(self, name: str) -> None:
        def delete_in(home: str) -> None:
            # The driver may have the same home as a node.
            with contextlib.suppress(FileNotFoundError):
                if home == _DRIVER:
                    _node_images.delete_image(name)
                else:
                    _get(_delete.options(**_on(home)).remote(name))

        if not (versions := self._survey()[name]):
            raise _no_such_image(name)
        homes = [home for version in versions for home in version.homes]
        # If a session on a node uses the image, the driver keeps it too.
        try_each(delete_in, [home for home in homes if home != _DRIVER])
        if _DRIVER in homes:
            delete_in(_DRIVER)

    def locate(self, name: str, id: str | None = None) -> Located:
        """The image of that name that has the `id`, or else the newest."""
        if not (versions := self._survey()[name]):
            raise _no_such_image(name)
        if id is None:
            return _newest(versions)
        for version in versions:
            if version.image["id"] == id:
                return version
        hint = "Import, pull or commit the earlier one on the driver again."
        raise make("not_found", f"the image {name!r} has been replaced since it was used", hint)

    def supply(self, located: Located, nodes: Iterable[str]) -> None:
        """Sends the image to each of the nodes that lacks it, and adds them to its homes."""
        lacking = [node for node in nodes if node not in located.homes]
        given_up = threading.Event()
        with ThreadPoolExecutor(_TRANSFERS_AT_ONCE) as pool:
            try:
                sent = {node: pool.submit(self._send, located, node, given_up) for node in lacking}
                failures = {node: transfer.exception() for node, transfer in sent.items()}
            finally:
                given_up.set()
        located.homes += [node for node in lacking if failures[node] is None]
        for node, failure in failures.items():
            if failure is not None and node in self._nodes():
                raise failure

    def _send(self, located: Located, node: str, given_up: threading.Event) -> None:
        name, source = located.image["name"], located.homes[0]
        # Without this lock, each thread would start a process only to wait for its turn.
        with _turns[node], contextlib.ExitStack() as undo:
            if given_up.is_set() or _has(node, located.image):
                return
            receiver = _receiver.options(**_on(node)).remote()
            undo.callback(ray.kill, receiver)
            known = _get(receiver.begin.remote(name, located.image["id"]))
            if known is None:
                return
            if source == _DRIVER:
                pieces = _node_images.pieces_of(name, known)
                undo.callback(pieces.close)
            else:
                # These are references, so the bytes go from node to node and not through here.
                options = _on(source) | {"max_retries": 0, "_generator_backpressure_num_objects": 2}
                pieces = _pieces.options(**options).remote(name, known)
                undo.callback(ray.cancel, pieces)
            for piece in pieces:
                if given_up.is_set():
                    return
                _get(receiver.write.remote(piece))
            _get(receiver.finish.remote())
            if not _has(node, located.image):
                raise make("session_busy", f"the image {name!r} was replaced while it was sent")

    def _survey(self) -> defaultdict[str, list[Located]]:
        """Each name's distinct images."""
        asked = {node: _list.options(**_on(node)).remote() for node in sorted(self._nodes())}
        homes = {_DRIVER: super().list_images()}
        for node, answer in asked.items():
            with contextlib.suppress(ConnectionError):
                homes[node] = _get(answer)
        versions: defaultdict[str, list[Located]] = defaultdict(list)
        for home, images in homes.items():
            for image in images:
                known = versions[image["name"]]
                same = next((each for each in known if each.image["id"] == image["id"]), None)
                if same is None:
                    known.append(Located(image, [home]))
                else:
                    same.homes.append(home)
                    same.image = max(same.image, image, key=lambda each: each["created"])
        return versions


def _has(node: str, image: Data) -> bool:
    held = _get(_list.options(**_on(node)).remote())
    return any((each["name"], each["id"]) == (image["name"], image["id"]) for each in held)


def _newest(versions: list[Located]) -> Located:
    latest = max(version.image["created"] for version in versions)
    first, *others = [version for version in versions if version.image["created"] == latest]
    if others and first.homes[0] != _DRIVER:
        raise make(
            "session_busy",
            f"two nodes made different images called {first.image['name']!r} in the same second",
            "Make it again, or delete it.",
        )
    return first
