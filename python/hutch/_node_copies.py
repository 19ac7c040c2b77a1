"""The copies of sessions in a Ray node's home, and their exports. All of this runs on the node."""

import contextlib
import fcntl
import json
import os
import secrets
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ._embedded import (
    Embedded,
    EmbeddedImages,
    delete_sessions,
    image_of,
    rename_session,
    save_history,
    session_infos,
)
from ._folders import replacing
from ._records import Fate, is_copy_of, new_placement
from .errors import make

_MARK = "placement"
_MARK_FORMAT = "hutch-placement-1"
_ACTOR_EXIT_SECONDS = 60


@dataclass(frozen=True)
class Copy:
    id: str
    mark: str | None
    last_used: int  # In nanoseconds.
    labels: dict[str, str]


def _sessions() -> Path:
    return Path(EmbeddedImages().home(), "sessions")


def ids() -> list[str]:
    return os.listdir(_sessions()) if _sessions().is_dir() else []


def mark_of(id: str) -> str | None:
    try:
        format, _, placement = (_sessions() / id / _MARK).read_text().partition(" ")
    except (FileNotFoundError, NotADirectoryError):
        return None
    return placement.strip() if format == _MARK_FORMAT else None


def _write_durably(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())


def mark(id: str, placement: str) -> None:
    if mark_of(id) != placement:
        _write_durably(_sessions() / id / _MARK, f"{_MARK_FORMAT} {placement}\n")


def has_copy(id: str, placement: str) -> bool:
    return id in ids() and is_copy_of(placement, mark_of(id))


def mark_if_copy(id: str, placement: str, new_mark: str) -> bool:
    """False, with nothing marked, unless this home has that placement's copy."""
    if is_there := has_copy(id, placement):
        mark(id, new_mark)
    return is_there


def copies(id: str | None, with_labels: bool) -> list[Copy]:
    """Those of one session, or of all."""
    labels = {info["id"]: info["labels"] for info in session_infos()} if with_labels else {}
    found = []
    for name in ids():
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if id in (None, name):
                last_used = (_sessions() / name / "audit.jsonl").stat().st_mtime_ns
                found.append(Copy(name, mark_of(name), last_used, labels.get(name, {})))
    return found


def open_copy(id: str) -> Embedded:
    if id not in ids():
        hint = "Cluster.recover brings back the last export."
        raise make("session_not_found", f"the files of session {id!r} are gone from its node", hint)
    return Embedded.open(id, None)


def describe(id: str) -> tuple[str, str | None]:
    """The copy's policy, and the ID of its image."""
    with contextlib.closing(open_copy(id)) as session:
        policy = session.native.policy()
    name = image_of(policy)
    return policy, EmbeddedImages().show_image(name)["id"] if name else None


def set_aside(id: str) -> None:
    """Makes a copy a session of its own, since it may have work that no other copy has."""
    new_id = f"{id[:100]}.old-{secrets.token_hex(4)}"
    rename_session(id, new_id)
    mark(new_id, new_placement())


def dispose(id: str, placement: str, fate: Fate) -> None:
    """It touches no copy but that placement's."""
    # Another driver may be doing the same.
    with contextlib.suppress(LookupError):
        if has_copy(id, placement):
            (delete_sessions if fate == "deleted" else set_aside)(id)


def lock(id: str, operation: int) -> IO[str]:
    """Each actor of a session holds this lock, shared, until its process ends."""
    file = (_sessions() / id / "actor.lock").open("a")
    deadline = time.monotonic() + _ACTOR_EXIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, operation | fcntl.LOCK_NB)
            return file
        time.sleep(0.05)
    file.close()
    raise make("session_busy", f"another process still holds session {id!r}", "Try again shortly.")


class Export:
    """A session's last export in shared storage: ID.tar, and beside it the session's labels.

    A drain adds the session's history, and removes that once the session has moved.
    """

    def __init__(self, archive: str) -> None:
        self._archive = Path(archive)
        self._labels = self._archive.with_suffix(".labels")
        self._history = self._archive.with_suffix(".history")
        # The library writes this file last.
        self._whole = self._history / "history"

    def save(self, session: Embedded) -> None:
        with replacing(self._archive) as file:
            session.export(file)
            os.fsync(file.fileno())
            self.remove_history()
        labels = {"format": 1, "labels": session.call("describe", {})["labels"]}
        _write_durably(self._labels, json.dumps(labels))

    def save_history(self, id: str) -> None:
        self._history.mkdir()
        save_history(id, os.fspath(self._history))

    def remove_history(self) -> None:
        self._whole.unlink(missing_ok=True)
        shutil.rmtree(self._history, ignore_errors=True)

    def open(self, id: str) -> IO[bytes]:
        try:
            return self._archive.open("rb")
        except FileNotFoundError:
            message = f"session {id!r} has no export at {self._archive}"
            hint = "Start its node again with the same HUTCH_HOME, and the session will be found."
            raise make("not_found", message, hint) from None

    def load(self, id: str, policy: str, archive: IO[bytes]) -> Embedded:
        if self._whole.exists():
            return Embedded.with_history(id, policy, archive.fileno(), os.fspath(self._history))
        labels = json.loads(self._labels.read_bytes())["labels"] if self._labels.exists() else {}
        return Embedded.open(id, policy, archive=archive.fileno(), labels=labels)


def save_for_move(id: str, placement: str, archive: str) -> str:
    """Gives the policy. It waits for the session's actor to end, so that no write is left out."""
    with contextlib.closing(open_copy(id)) as session, lock(id, fcntl.LOCK_EX):
        session.call("stop", {})
        # By this, a node that shares the home can tell the copy from a stale one of its own.
        mark(id, placement)
        export = Export(archive)
        export.save(session)
        export.save_history(id)
        return session.native.policy()
