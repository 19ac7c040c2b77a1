"""Finding a cluster's sessions when their records are missing or out of date.

A node that restarts gets a new ID, and a head that restarts forgets every record. The nodes' homes
still have the sessions, so the homes are asked.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import _node_copies, _records
from ._backend import Labels, has_labels
from ._node_copies import Copy
from ._records import Record, is_copy_of
from .errors import HutchError, make

P = ParamSpec("P")
T = TypeVar("T")

_SURVEY_SECONDS = 120

# Each copy, with the node that has it.
Found = list[tuple[str, Copy]]


def live_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


def lost(id: str) -> HutchError:
    hint = (
        "Nothing was run again. If the node comes back with its HUTCH_HOME, the session is found "
        "again. If it is gone for good, Cluster.recover brings back the last export."
    )
    return make("node_lost", f"the node or process that held session {id!r} was lost", hint)


@functools.cache
def _task(function: Callable[..., object]) -> Any:
    return ray.remote(function)


def _start(node: str, function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> Any:
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    task = _task(function).options(num_cpus=0, scheduling_strategy=there)
    return task.remote(*arguments, **options)


def on_node(node: str, function: Callable[..., T], id: str, *arguments: object) -> T:
    """Calls `function(id, *arguments)` there."""
    try:
        answer: T = ray.get(_start(node, function, id, *arguments))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise lost(id) from error
    return answer


def survey(id: str | None, with_labels: bool = False) -> dict[str, list[Copy]]:
    """It leaves out a node that cannot answer, such as one without hutch."""
    asked = {_start(node, _node_copies.copies, id, with_labels): node for node in live_nodes()}
    if late := ray.wait(list(asked), num_returns=len(asked), timeout=_SURVEY_SECONDS)[1]:
        message = f"the node {asked[late[0]]} has not said which sessions it has"
        raise make("session_busy", message, "Try again, or take that node out of the cluster.")
    answers = {}
    for answer, node in asked.items():
        with contextlib.suppress(ray.exceptions.RayError):
            answers[node] = ray.get(answer)
    return answers


def _by_session(answers: dict[str, list[Copy]]) -> dict[str, Found]:
    found: defaultdict[str, Found] = defaultdict(list)
    for node, copies in sorted(answers.items()):
        for copy in copies:
            found[copy.id].append((node, copy))
    return found


def _without_retired(id: str, found: Found, record: Record | None) -> Found:
    """Deals with the copies that were deleted or replaced while their node was away."""
    for placement, fate in _records.retired(id).items():
        if record and record.placement == placement:
            continue
        for node, copy in list(found):
            if is_copy_of(placement, copy.mark) and not (
                record and record.node == node and not copy.mark
            ):
                # With no mark, it is not certain to be the one that was deleted.
                on_node(
                    node, _node_copies.dispose, id, placement, fate if copy.mark else "superseded"
                )
                _records.forget_retired(id, placement)
                found = [each for each in found if each != (node, copy)]
    return found


def _newest(found: Found) -> tuple[str, Copy]:
    return max(found, key=lambda each: each[1].last_used)


def _adopt(id: str, found: Found) -> None:
    """Makes a record for the copy that was used last. Any other is set aside."""
    node, copy = _newest(found)
    placement = copy.mark or _records.new_placement()
    policy, image = on_node(node, _node_copies.describe, id)
    if not _records.store(id, Record(node, f"{id}/{placement}", policy, image=image), False):
        return
    if not copy.mark:
        on_node(node, _node_copies.mark, id, placement)
    for other_node, other in found:
        if other.mark and other.mark != placement:
            on_node(other_node, _node_copies.dispose, id, other.mark, "superseded")


def look_for(id: str, adopts_unmarked: bool = False) -> Record | None:
    """Brings the session's record up to date with what the homes have, and gives it.

    With no record, a copy that has no mark may be a local session that was never the cluster's.
    """
    record = _records.load(id)
    found = _without_retired(id, _by_session(survey(id)).get(id, []), _records.load(id))
    if record is None:
        if found := [each for each in found if each[1].mark or adopts_unmarked]:
            _adopt(id, found)
    elif record.node not in live_nodes():
        own = [each for each in found if is_copy_of(record.placement, each[1].mark)]
        if own := [each for each in own if each[1].mark] or own:
            _records.update(id, record, replace(record, node=_newest(own)[0]))
    return _records.load(id)


def with_marked_copy(id: str, record: Record) -> Record:
    """Gives an earlier release's record and its copy a placement that no stale copy can pass for.

    The record's node is alive, and its actor is not.
    """
    if record.moving or not record.admits_unmarked:
        return record
    placement = _records.renewed(record.placement)
    if on_node(record.node, _node_copies.mark_if_copy, id, record.placement, placement):
        _records.update(id, record, replace(record, actor=f"{id}/{placement}"))
    return _records.load(id) or record


def find(id: str) -> Record | None:
    """It asks the homes only if there is no record, or the record's node has gone."""
    record = _records.load(id)
    return record if record and record.node in live_nodes() else look_for(id)


def _is_unaccounted(id: str, found: Found, live: set[str]) -> bool:
    record = _records.load(id)
    if record is None:
        # A copy with no mark may be a local session of a driver that shares the home.
        return any(copy.mark for _, copy in found)
    is_elsewhere = any(not is_copy_of(record.placement, copy.mark) for _, copy in found)
    return record.node not in live or (
        (is_elsewhere or len(found) > 1) and bool(_records.retired(id))
    )


def find_all(labels: Labels | None) -> dict[str, Record]:
    """A session whose node is away has no labels to match."""
    looked_for: set[str] = set()
    while True:
        live, found = live_nodes(), _by_session(survey(None, bool(labels)))
        due = [id for id in found.keys() - looked_for if _is_unaccounted(id, found[id], live)]
        if not due:
            break
        # That can set a copy aside under a new ID, which the next pass finds.
        for id in due:
            with contextlib.suppress(HutchError):
                look_for(id)
        looked_for.update(due)
    records = {id: record for id in _records.names("session/") if (record := _records.load(id))}
    if not labels:
        return records
    return {
        id: record
        for id, record in records.items()
        if any(
            node == record.node and has_labels(copy.labels, labels)
            for node, copy in found.get(id, [])
        )
    }
