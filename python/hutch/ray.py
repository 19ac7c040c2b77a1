"""Sessions across a Ray cluster. Ray does the placing and the membership; this only keeps, in
Ray's own key-value store, which node has each session's files."""

import contextlib
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm import tqdm

from . import _node_copies, _records
from ._backend import CHUNK, Command, Labels, OnOutput, Reader, Writer, calling, try_each
from ._cluster_images import ClusterImages, Located
from ._embedded import doctor, image_of, memory_limit, require_extension
from ._images import Images
from ._locating import find, find_all, live_nodes, look_for, lost, on_node, with_marked_copy
from ._node import SessionActor, run_job
from ._policy import Paths, PolicyLike, toml_of
from ._records import NAMESPACE, Fate, Record
from ._results import Check, Data, Result
from ._session import Session
from .errors import HutchError, make

__all__ = ["Cluster"]

T = TypeVar("T")
R = TypeVar("R")

_PLACING_SECONDS = 60
_TURN_SECONDS = 600
_CALLS_AT_ONCE = 128

# A call to an actor that has died fails, so Ray is asked again whether it lives after this long.
_TRUST_ACTOR_SECONDS = 1

# An actor can be replaced, and only a named context can then tell that its variables are gone.
_SHARED_INTERPRETER: Data = {"context": "main"}

_actor: Any = ray.remote(SessionActor)
_job: Any = ray.remote(run_job)
_preflight: Any = ray.remote(doctor)


def _any_of(nodes: set[str]) -> dict[str, str]:
    return {"ray.io/node-id": f"in({','.join(sorted(nodes))})"}


def _exists(id: str) -> HutchError:
    return make("session_exists", f"the session {id!r} exists already")


@contextlib.contextmanager
def _own_errors(id: str) -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise lost(id) from error


def _options(name: str, policy: str | None) -> Data:
    return {
        "name": name,
        "namespace": NAMESPACE,
        "lifetime": "detached",
        "num_cpus": 0,
        "memory": memory_limit(policy or ""),
        "max_concurrency": _CALLS_AT_ONCE,
    }


def _running_actor(record: Record) -> Any:
    """None if it has died, or was never started."""
    with contextlib.suppress(ValueError):
        return ray.get_actor(record.actor, namespace=NAMESPACE)
    return None


def _node_of(id: str, actor: Any, problem: str) -> str:
    """Waits for Ray to find room for a new actor, and ends the actor if there is none."""
    node = actor.node.remote()
    if not ray.wait([node], timeout=_PLACING_SECONDS)[0]:
        ray.kill(actor)
        raise make("session_busy", problem, "Lower limits.memory, delete a session, or add a node.")
    with _own_errors(id):
        return str(ray.get(node))


def _start_actor(id: str, record: Record) -> Any:
    there = NodeAffinitySchedulingStrategy(record.node, soft=False)
    actor = _actor.options(
        **_options(record.actor, record.policy), scheduling_strategy=there, get_if_exists=True
    ).remote(id, record.actor)
    _node_of(id, actor, f"the node of session {id!r} has no memory left for it")
    return actor


def _kill_actor(record: Record) -> None:
    if actor := _running_actor(record):
        ray.kill(actor)


def _not_found(id: str) -> HutchError:
    return make("session_not_found", f"there is no session {id!r} in the cluster")


def _dispose(id: str, record: Record, if_away: Fate) -> None:
    """Deletes a copy that is not the session's current one, and ends its actor."""
    try:
        _kill_actor(record)
        on_node(record.node, _node_copies.dispose, id, record.placement, "deleted")
    except BaseException as error:
        _records.retire(id, record.placement, if_away)
        if not isinstance(error, ConnectionError):
            raise


def _publish(id: str, record: Record, actor: Any) -> bool:
    """Makes a new copy the session. False if another driver was first with another copy."""
    _records.store(id, record, overwrite=False)
    current = _records.load(id)
    if current and current.actor == record.actor:
        with _own_errors(id):
            ray.get(actor.claim.remote())
        return True
    if current and current.node == record.node:
        ray.kill(actor)
    else:
        _dispose(id, record, "deleted")
    return False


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

    def session(
        self, id: str | None = None, policy: PolicyLike = None, *, labels: Labels | None = None
    ) -> Session:
        """Finds a session, or has Ray place a new one on a node with enough memory for it.

        With no `id` it is deleted when it is closed. `labels` are given to a session that is new.
        """
        name, toml = id if id is not None else secrets.token_hex(8), toml_of(policy)
        if id is None or (_records.load(id) or look_for(id, adopts_unmarked=True)) is None:
            with self._placing(name, toml) as (record, actor):
                stated = ray.get(actor.create.remote(toml, dict(labels or {})))
            _publish(name, replace(record, policy=stated), actor)
        placed = _Placed(name, is_temporary=id is None)
        if toml is not None:
            with _own_errors(name):
                ray.get(placed.actor().open.remote(toml))
        return Session._on(placed)

    def import_from(self, id: str, archive: Paths, policy: PolicyLike = None) -> Session:
        """A new session with the files that `Session.export` wrote. `archive` is on the driver."""
        if find(id):
            raise _exists(id)
        toml = toml_of(policy)
        with open(archive, "rb") as file, self._placing(id, toml) as (record, actor):
            _spool(actor, "import", file.read)
            stated = ray.get(actor.import_spooled.remote("import", toml))
        if not _publish(id, replace(record, policy=stated), actor):
            raise _exists(id)
        return Session._on(_Placed(id))

    def sessions(self, *, labels: Labels | None = None) -> dict[str, str]:
        """Maps each session's ID to the ID of its node. With `labels`, only those that have all."""
        return {id: record.node for id, record in find_all(labels).items()}

    def delete_sessions(self, *ids: str) -> None:
        """Deletes sessions. It tries them all, and then raises the first failure."""
        try_each(lambda id: _Placed(id).delete(), ids)

    def nodes(self) -> dict[str, list[Check]]:
        """Returns `doctor`'s checks for each live node. They are run once."""
        live = live_nodes()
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
        """Saves the session's files and labels to shared storage, for `recover`."""
        with _own_errors(id):
            ray.get(_Placed(id).actor().export_to.remote(self._archive(id)))

    def recover(self, id: str) -> Session:
        """Brings back a session whose node is gone, or has lost its files.

        If the node has restarted, that is the session as it was. Otherwise it is the last export.
        """
        before = _records.load(id)
        with _records.turn(id, _TURN_SECONDS):
            if (record := look_for(id)) is None:
                raise _not_found(id)
            if record.node not in live_nodes() or not on_node(
                record.node, _node_copies.has_copy, id, record.placement
            ):
                self._restore(id, record, record.policy)
            elif record == before:
                message = f"the node of session {id!r} is alive, and has newer files"
                raise make("session_exists", message, "Open it with Cluster.session.")
        return self.session(id)

    def drain(self, node: str) -> list[str]:
        """Moves a node's sessions elsewhere, and gives it no more. Their sandboxes are stopped.

        Each keeps its snapshots, audit log and labels. One that cannot move stays as it was, and
        the first such failure is raised once all have been tried.
        """

        def move(id: str) -> None:
            with _records.turn(id, _TURN_SECONDS):
                if (record := _records.load(id)) and record.node == node:
                    self._move(id, record)

        _records.put(f"drained/{node}", "1")
        moved = [id for id, place in self.sessions().items() if place == node]
        try_each(move, moved)
        return moved

    def _move(self, id: str, record: Record) -> None:
        archive = self._archive(id)
        self._fit_nodes()
        old = replace(record, moving=True)
        try:
            _records.store(id, old)
            if actor := _running_actor(old):
                # Its running commands get their answer, before it ends.
                with _own_errors(id):
                    ray.get(actor.call.remote("drain", "call", "stop", {}))
                ray.kill(actor)
            policy = on_node(old.node, _node_copies.save_for_move, id, old.placement, archive)
            self._restore(id, old, policy)
        finally:
            _records.update(id, old, old.with_new_actor(old.node))
            _kill_actor(old)

    def _restore(self, id: str, old: Record, policy: str) -> None:
        """Replaces the copy `old` with one from shared storage. The caller has the turn."""
        archive = self._archive(id)
        with self._placing(id, policy, old.image) as (new, actor):
            try:
                stated = ray.get(actor.restore.remote(policy, archive, old.placement))
            except ray.exceptions.RayTaskError:
                raise
            except BaseException:
                _records.retire(id, new.placement, "superseded")
                raise
        if stated is None:
            # That node has the same home as the old one.
            ray.kill(actor)
            _records.update(id, old, old.with_new_actor(new.node))
            return
        if not _records.update(id, old, replace(new, policy=stated)):
            _dispose(id, new, "superseded")
            raise _records.moving(id)
        if old.moving and old.node in live_nodes():
            _dispose(id, old, "superseded")
        else:
            # It may have work that is newer than the export.
            _kill_actor(old)
            _records.retire(id, old.placement, "superseded")
        with contextlib.suppress(ray.exceptions.RayError):
            ray.get(actor.remove_history.remote(archive))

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
        fit = self._sound_nodes() - set(_records.names("drained/"))
        if not fit:
            faults = [f"{c.detail}. {c.fix}" for found in self._faults().values() for c in found]
            raise make("host_not_ready", "no node can take a session", faults[0] if faults else "")
        return fit

    def _locate_image(self, policy: str | None, id: str | None = None) -> Located | None:
        name = image_of(policy or "")
        return self._images.locate(name, id) if name else None

    @contextlib.contextmanager
    def _placing(
        self, id: str, policy: str | None, image_id: str | None = None
    ) -> Iterator[tuple[Record, Any]]:
        """Gives an actor for a new copy, on a node that has its image. A failure ends the actor.

        With an `image_id`, the node gets that very image, and not the newest of its name.
        """
        located = self._locate_image(policy, image_id)
        name = f"{id}/{_records.new_placement()}"
        options = _options(name, policy) | {
            "label_selector": _any_of(self._fit_nodes()),
            "scheduling_strategy": "SPREAD",
        }
        actor = _actor.options(**options).remote(id, name)
        try:
            node = _node_of(id, actor, "no node has memory for the session")
            with _own_errors(id):
                if located:
                    self._images.supply(located, [node])
                image = located.image["id"] if located else None
                yield Record(node, name, policy or "", image=image), actor
        except BaseException:
            ray.kill(actor)
            raise


class _Placed:
    def __init__(self, id: str, is_temporary: bool = False) -> None:
        self.id = id
        self._is_temporary = is_temporary
        self._known: tuple[Record, Any, float] | None = None

    def record(self) -> Record:
        if (record := _records.load(self.id) or look_for(self.id)) is None:
            raise _not_found(self.id)
        return record

    def _settled_record(self) -> Record:
        if (record := self.record()).moving:
            # The turn is free only if the driver that was moving the session has died.
            with _records.turn(self.id, 0):
                _kill_actor(record)
                _records.update(self.id, record, record.with_new_actor(record.node))
                return self.record()
        return record

    def actor(self) -> Any:
        """An actor that has died is started again where the files are."""
        record, known = self._settled_record(), self._known
        if known and known[0] == record and time.monotonic() < known[2]:
            return known[1]
        if (actor := _running_actor(record)) is None:
            if (found := find(self.id)) is None or found.node not in live_nodes():
                raise lost(self.id)
            record = with_marked_copy(self.id, found)
            actor = _start_actor(self.id, record)
        self._known = record, actor, time.monotonic() + _TRUST_ACTOR_SECONDS
        return actor

    @contextlib.contextmanager
    def _calling(self) -> Iterator[tuple[Any, str]]:
        actor, call = self.actor(), secrets.token_hex(8)
        calling.cancelled.interrupt = lambda: actor.cancel.remote(call)
        try:
            with _own_errors(self.id):
                yield actor, call
        except HutchError:
            self._known = None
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
            self._note_policy()
        return answer

    def set_policy(self, policy: str) -> None:
        self._invoke("set_policy", policy)
        self._note_policy()

    def _note_policy(self) -> None:
        """`recover` takes the policy from the record."""
        with self._calling() as (actor, _):
            policy = ray.get(actor.policy.remote())
        if not (record := self.record()).moving:
            _records.update(self.id, record, replace(record, policy=policy))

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
        if id is not None and find(id):
            raise _exists(id)
        with self._calling() as (actor, _):
            own = self.record()
            ray.get(actor.fork.remote(name, snapshot))
        child = replace(own, actor=f"{name}/{_records.new_placement()}", moving=False)
        on_node(child.node, _node_copies.mark, name, child.placement)
        _records.store(name, child, overwrite=False)
        if (current := _records.load(name)) and current.node != child.node:
            _dispose(name, child, "deleted")
            raise _exists(name)
        return _Placed(name, is_temporary=id is None)

    def delete(self) -> None:
        self._is_temporary = False
        if (record := find(self.id)) is None:
            raise _not_found(self.id)
        # Without this, the copy of a node that is away would come back as the session.
        _records.retire(self.id, record.placement, "deleted")
        _records.remove(self.id)
        with contextlib.suppress(ConnectionError):
            if actor := _running_actor(record):
                try:
                    with contextlib.suppress(LookupError), _own_errors(self.id):
                        ray.get(actor.call.remote("discard", "delete"))
                finally:
                    ray.kill(actor)
            else:
                on_node(record.node, _node_copies.dispose, self.id, record.placement, "deleted")
            _records.forget_retired(self.id, record.placement)

    def close(self) -> None:
        if self._is_temporary:
            self.delete()
