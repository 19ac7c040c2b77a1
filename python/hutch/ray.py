"""Sessions across a Ray cluster. Ray does the placing and the membership; this only keeps, in
Ray's own key-value store, which node has each session's files."""

import contextlib
import json
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, BinaryIO, TypeVar

import ray
from ray.experimental import internal_kv
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm import tqdm

from ._backend import CHUNK, Command, OnOutput, Reader, Writer, calling, delete_each
from ._cluster_images import ClusterImages, Located
from ._embedded import doctor, image_of, memory_limit, require_extension
from ._images import Images
from ._node import SessionActor, run_job
from ._policy import Paths, PolicyLike, toml_of
from ._results import Check, Data, Result
from ._session import Session
from .errors import HutchError, make

__all__ = ["Cluster"]

T = TypeVar("T")
R = TypeVar("R")

_NAMESPACE = "hutch"
_PLACING_SECONDS = 60
_CALLS_AT_ONCE = 128

# An actor can be replaced, and only a named context can then tell that its variables are gone.
_SHARED_INTERPRETER: Data = {"context": "main"}

_actor: Any = ray.remote(SessionActor)
_job: Any = ray.remote(run_job)
_preflight: Any = ray.remote(doctor)


@dataclass
class _Record:
    node: str
    actor: str
    policy: str
    moving: bool = False
    format: int = 1
    image: str | None = None  # The ID of the session's image, whose name is in the policy.


def _load(id: str) -> _Record | None:
    stored = internal_kv._internal_kv_get(f"session/{id}", namespace=_NAMESPACE)
    return _Record(**json.loads(stored)) if stored else None


def _store(id: str, record: _Record, overwrite: bool = True) -> bool:
    """False if there was one already."""
    # Drivers of earlier releases can read the record of a session that has no image.
    text = json.dumps({name: value for name, value in asdict(record).items() if value is not None})
    return not internal_kv._internal_kv_put(f"session/{id}", text, overwrite, namespace=_NAMESPACE)


def _names(prefix: str) -> list[str]:
    return sorted(
        key.decode().removeprefix(prefix)
        for key in internal_kv._internal_kv_list(prefix, namespace=_NAMESPACE)
    )


def _live_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


def _any_of(nodes: set[str]) -> dict[str, str]:
    return {"ray.io/node-id": f"in({','.join(sorted(nodes))})"}


def _exists(id: str) -> HutchError:
    return make("session_exists", f"the session {id!r} exists already")


def _lost(id: str) -> HutchError:
    hint = (
        "Nothing was run again. If the node is gone, Cluster.recover brings back the last export."
    )
    return make("node_lost", f"the node or process that held session {id!r} was lost", hint)


@contextlib.contextmanager
def _own_errors(id: str) -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise _lost(id) from error


def _options(name: str, policy: str | None) -> Data:
    return {
        "name": name,
        "namespace": _NAMESPACE,
        "lifetime": "detached",
        "num_cpus": 0,
        "memory": memory_limit(policy or ""),
        "max_concurrency": _CALLS_AT_ONCE,
    }


def _actor_of(id: str, record: _Record) -> Any:
    """An actor that has died is started again where the files are."""
    with contextlib.suppress(ValueError):
        return ray.get_actor(record.actor, namespace=_NAMESPACE)
    if record.node not in _live_nodes():
        raise _lost(id)
    there = NodeAffinitySchedulingStrategy(record.node, soft=False)
    return _actor.options(
        **_options(record.actor, record.policy), scheduling_strategy=there, get_if_exists=True
    ).remote(id)


def _spool(actor: Any, call: str, read: Reader) -> None:
    """Sends a call's input to the actor, a piece at a time."""
    try:
        for piece in iter(lambda: read(4 * CHUNK), b""):
            ray.get(actor.spool.remote(call, piece))
    except BaseException:
        actor.drop_spool.remote(call)
        raise


class Cluster:
    """Sessions spread over a Ray cluster.

    `storage` is a directory that every node can reach, for `drain`, `export` and `recover`.
    """

    def __init__(self, address: str | None = None, *, storage: Paths | None = None) -> None:
        require_extension()
        if not ray.is_initialized():
            ray.init(address)
        self._storage = storage
        self._checks: dict[str, list[Check]] = {}
        self._images = ClusterImages(self._sound_nodes)

    @property
    def images(self) -> Images:
        """The images and templates of the driver and of every node.

        An import or a pull goes to the driver. A node is sent an image when it first needs it.
        """
        return Images._on(self._images)

    def session(self, id: str | None = None, policy: PolicyLike = None) -> Session:
        """Finds a session, or has Ray place a new one on a node with enough memory for it.

        With no `id` it is deleted when it is closed.
        """
        name, toml = id if id is not None else secrets.token_hex(8), toml_of(policy)
        if _load(name) is None:
            record, actor = self._place(name, toml)
            if not _store(name, record, overwrite=False):
                _discard(name, record, actor)
        placed = _Placed(name, is_temporary=id is None)
        if toml is not None:
            with _own_errors(name):
                ray.get(placed.actor().open.remote(toml))
        return Session._on(placed)

    def import_from(self, id: str, archive: Paths, policy: PolicyLike = None) -> Session:
        """A new session with the files that `Session.export` wrote. `archive` is on the driver."""
        if _load(id):
            raise _exists(id)
        with open(archive, "rb") as file:
            record, actor = self._place(id, toml_of(policy), file.read)
        if not _store(id, record, overwrite=False):
            _discard(id, record, actor)
            raise _exists(id)
        return Session._on(_Placed(id))

    def sessions(self) -> dict[str, str]:
        """Maps each session's ID to the ID of its node."""
        return {id: record.node for id in _names("session/") if (record := _load(id))}

    def delete_sessions(self, *ids: str) -> None:
        """Deletes sessions. It tries them all, and then raises the first failure."""
        delete_each(lambda id: _Placed(id).delete(), ids)

    def nodes(self) -> dict[str, list[Check]]:
        """Returns `doctor`'s checks for each live node. They are run once."""
        live = _live_nodes()
        asked = {
            node: _preflight.options(
                num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)
            ).remote()
            for node in live - self._checks.keys()
        }
        for node, checks in asked.items():
            try:
                self._checks[node] = ray.get(checks)
            except ray.exceptions.RayError as error:
                self._checks[node] = [
                    Check("preflight", False, str(error), "Install hutch on this node.")
                ]
        return {node: self._checks[node] for node in live}

    def map(
        self,
        work: Callable[[Session, T], R],
        items: Iterable[T],
        *,
        policy: PolicyLike = None,
        concurrency: int = 16,
        progress: bool = True,
    ) -> list[R | Exception]:
        """Calls `work(session, item)` for each item, on a node, in a throwaway session of its own.

        The results are in order. A job that fails gives its exception, and is not run again.
        If `policy` names an image or a template, each node is first sent the layers that it lacks.
        """
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        toml, jobs, shared = toml_of(policy), list(items), ray.put(work)
        located = self._locate_image(toml)
        offered = self._fit_nodes() if located else set()
        if located and jobs:
            self._images.supply(located, offered)
        results: dict[int, R | Exception] = {}
        pending: dict[Any, int] = {}
        with (
            tqdm(total=len(jobs), disable=not progress, unit="job") as bar,
            contextlib.ExitStack() as undo,
        ):
            undo.callback(lambda: [ray.cancel(task) for task in pending])
            while len(results) < len(jobs):
                for index in range(
                    len(results) + len(pending), min(len(jobs), len(results) + concurrency)
                ):
                    nodes = self._fit_nodes()
                    if located:
                        # A node that joins and cannot take the image gets no job, and the map goes on.
                        with contextlib.suppress(HutchError):
                            self._images.supply(located, nodes - offered)
                        offered |= nodes
                        nodes = nodes.intersection(located.homes) or nodes
                    job = _job.options(max_retries=0, label_selector=_any_of(nodes))
                    image = located.image if located else None
                    pending[job.remote(shared, jobs[index], toml, image)] = index
                for task in ray.wait(list(pending))[0]:
                    index = pending.pop(task)
                    try:
                        with _own_errors(f"job {index}"):
                            results[index] = ray.get(task)
                    except Exception as error:
                        results[index] = error
                    bar.update()
        return [results[index] for index in range(len(jobs))]

    def export(self, id: str) -> None:
        """Saves the session's files to shared storage, for `recover`."""
        with _own_errors(id):
            ray.get(_Placed(id).actor().export_to.remote(self._archive(id)))

    def recover(self, id: str) -> Session:
        """Brings a session whose node is gone back from its last export."""
        record = _Placed(id).record()
        if record.node in _live_nodes():
            raise make(
                "session_exists", f"the node of session {id!r} is alive, and has newer files"
            )
        _store(id, self._place(id, record.policy, self._archive(id), record.image)[0])
        return self.session(id)

    def drain(self, node: str) -> list[str]:
        """Moves a node's sessions elsewhere, and gives it no more. Their sandboxes are stopped."""
        internal_kv._internal_kv_put(f"drained/{node}", "1", namespace=_NAMESPACE)
        moved = [id for id, place in self.sessions().items() if place == node]
        for id in moved:
            self._move(id, _Placed(id).record())
        return moved

    def _move(self, id: str, old: _Record) -> None:
        archive = self._archive(id)
        _store(id, replace(old, moving=True))
        try:
            with _own_errors(id):
                actor = _actor_of(id, old)
                ray.get(actor.call.remote("drain", "call", "stop", {}))
                ray.get(actor.export_to.remote(archive))
            new = self._place(id, old.policy, archive, old.image)[0]
        except BaseException:
            _store(id, replace(old, moving=False))
            raise
        _store(id, new)
        _discard(id, old, actor)

    def _archive(self, id: str) -> str:
        if self._storage is None:
            raise make(
                "invalid_argument", "this takes shared storage", "Pass Cluster(storage=DIRECTORY)."
            )
        return os.path.join(self._storage, f"{id}.tar")

    def _faults(self) -> dict[str, list[Check]]:
        # A cluster's sessions never work in a directory of the node.
        return {
            node: [check for check in checks if not check.ok and check.name != "workspace"]
            for node, checks in self.nodes().items()
        }

    def _sound_nodes(self) -> set[str]:
        return {node for node, faults in self._faults().items() if not faults}

    def _fit_nodes(self) -> set[str]:
        fit = self._sound_nodes() - set(_names("drained/"))
        if not fit:
            faults = [f"{c.detail}. {c.fix}" for found in self._faults().values() for c in found]
            raise make("host_not_ready", "no node can take a session", faults[0] if faults else "")
        return fit

    def _locate_image(self, policy: str | None, id: str | None = None) -> Located | None:
        name = image_of(policy or "")
        return self._images.locate(name, id) if name else None

    def _place(
        self,
        id: str,
        policy: str | None,
        archive: str | Reader | None = None,
        image_id: str | None = None,
    ) -> tuple[_Record, Any]:
        """`archive` is a path in shared storage, or reads an archive that is on the driver.

        With an `image_id`, the session gets that very image, and not the newest of its name.
        """
        located = self._locate_image(policy, image_id)
        name = f"{id}/{secrets.token_hex(4)}"
        options = _options(name, policy) | {
            "label_selector": _any_of(self._fit_nodes()),
            "scheduling_strategy": "SPREAD",
        }
        actor = _actor.options(**options).remote(id)
        try:
            node = actor.node.remote()
            if not ray.wait([node], timeout=_PLACING_SECONDS)[0]:
                raise make(
                    "session_busy",
                    "no node has memory for the session",
                    "Lower limits.memory, or add a node.",
                )
            with _own_errors(id):
                if located:
                    self._images.supply(located, [ray.get(node)])
                if callable(archive):
                    _spool(actor, "import", archive)
                    opened = actor.import_spooled.remote("import", policy)
                else:
                    opened = actor.open.remote(policy, archive)
                image = located.image["id"] if located else None
                return _Record(ray.get(node), name, ray.get(opened), image=image), actor
        except BaseException:
            ray.kill(actor)
            raise


def _discard(id: str, record: _Record, actor: Any) -> None:
    """Ends an actor that no longer has the session, with its files unless the new one has them."""
    current = _load(id)
    if current is None or current.node != record.node:
        with _own_errors(id):
            ray.get(actor.call.remote("discard", "delete"))
    ray.kill(actor)


class _Placed:
    def __init__(self, id: str, is_temporary: bool = False) -> None:
        self.id = id
        self._is_temporary = is_temporary
        self._known: tuple[str, Any] = ("", None)

    def record(self) -> _Record:
        if (record := _load(self.id)) is None:
            raise make("session_not_found", f"there is no session {self.id!r} in the cluster")
        return record

    def actor(self) -> Any:
        record = self.record()
        if record.moving:
            raise make(
                "session_busy",
                f"session {self.id!r} is moving to another node",
                "Try again shortly.",
            )
        if self._known[0] != record.actor:
            self._known = record.actor, _actor_of(self.id, record)
        return self._known[1]

    @contextlib.contextmanager
    def _calling(self) -> Iterator[tuple[Any, str]]:
        actor, call = self.actor(), secrets.token_hex(8)
        calling.cancelled.interrupt = lambda: actor.cancel.remote(call)
        try:
            with _own_errors(self.id):
                yield actor, call
        except HutchError:
            self._known = ("", None)
            raise
        except BaseException:
            actor.cancel.remote(call)
            raise
        finally:
            calling.cancelled.interrupt = None

    def _invoke(self, method: str, *arguments: object) -> Any:
        with self._calling() as (actor, call):
            return ray.get(actor.call.remote(call, method, *arguments))

    def _stream(self, method: str, first: object, callback: Callable[..., object]) -> Any:
        with self._calling() as (actor, call):
            for reference in actor.stream.options(_generator_backpressure_num_objects=8).remote(
                call, method, first
            ):
                ended, item = ray.get(reference)
                if not ended:
                    callback(*item)
                elif isinstance(item, Exception):
                    raise item
                else:
                    return item
        raise make("session_busy", "the call was cancelled")

    def call(self, operation: str, arguments: Data) -> Data:
        if operation in ("run_python", "restart_python"):
            arguments = _SHARED_INTERPRETER | arguments
        answer: Data = self._invoke("call", operation, arguments)
        if operation == "tighten":
            with self._calling() as (actor, _):
                _store(self.id, replace(self.record(), policy=ray.get(actor.policy.remote())))
        return answer

    def run(self, command: Command, on_output: OnOutput | None) -> Result:
        result: Result = (
            self._stream("run", command, on_output)
            if on_output
            else self._invoke("run", command, None)
        )
        return result

    def stream_cell(self, arguments: Data, on_output: OnOutput) -> Data:
        return dict(self._stream("stream_cell", _SHARED_INTERPRETER | arguments, on_output))

    def read(self, path: bytes, write: Writer) -> None:
        self._stream("read", path, write)

    def _send(self, method: str, first: bytes, read: Reader, *more: object) -> None:
        with self._calling() as (actor, call):
            _spool(actor, call, read)
            ray.get(actor.call_spooled.remote(call, method, first, *more))

    def write(self, path: bytes, read: Reader, executable: bool) -> None:
        self._send("write", path, read, executable)

    def upload(self, name: bytes, read: Reader, executable: bool) -> None:
        self._send("upload", name, read, executable)

    def read_folder(self, path: bytes, write: Writer) -> None:
        self._stream("read_folder", path, write)

    def write_folder(self, path: bytes, read: Reader) -> None:
        self._send("write_folder", path, read)

    def upload_folder(self, name: bytes, read: Reader) -> None:
        self._send("upload_folder", name, read)

    def export(self, file: BinaryIO) -> None:
        with self._calling() as (actor, _):
            for piece in actor.export.options(_generator_backpressure_num_objects=8).remote():
                file.write(ray.get(piece))

    def fork(self, id: str | None, snapshot: str | None) -> "_Placed":
        name = id if id is not None else secrets.token_hex(8)
        if _load(name):
            raise _exists(name)
        own = self.record()
        with self._calling() as (actor, _):
            ray.get(actor.fork.remote(name, snapshot))
        _store(name, replace(own, actor=f"{name}/{secrets.token_hex(4)}"), overwrite=False)
        return _Placed(name, is_temporary=id is None)

    def delete(self) -> None:
        self._is_temporary = False
        record = self.record()
        internal_kv._internal_kv_del(f"session/{self.id}", namespace=_NAMESPACE)
        if record.node in _live_nodes():
            _discard(self.id, record, _actor_of(self.id, record))

    def close(self) -> None:
        if self._is_temporary:
            self.delete()
