"""One visitor: their session, their conversation, and the work that is going on for them."""

import asyncio
import time
from pathlib import Path

from pydantic_ai.models import Model

import hutch

from .agent import converse
from .conversation import Conversation, Event

MAX_LISTED = 500


def open_session(id: str, policy: Path) -> hutch.Session:
    """A visitor who comes back after the policy file has changed is moved to the new policy."""
    try:
        return hutch.Session(id, policy)
    except hutch.HutchError as error:
        if error.code != "policy_conflict":
            raise
    session = hutch.Session(id)
    session.set_policy(policy)
    return session


class Visitor:
    def __init__(self, id: str, policy: Path, data: Path) -> None:
        self.session = hutch.AsyncSession.wrap(open_session(id, policy))
        self.talk = Conversation.load(data / f"{id}.json")
        self._work: asyncio.Task[None] | None = None
        self._began = 0.0

    @property
    def is_busy(self) -> bool:
        return self._work is not None and not self._work.done()

    def begin(self, model: Model, message: str) -> None:
        """The work belongs to no request, so it goes on when the page is reloaded."""
        self.talk.doing, self._began = "Starting", time.monotonic()
        self.talk.add(user=message)
        self._work = asyncio.create_task(converse(model, self.session, self.talk, message))
        self._work.add_done_callback(self._end)

    def _end(self, work: asyncio.Task[None]) -> None:
        self.talk.doing = ""
        if work.cancelled():
            self.talk.add(notice="Stopped.")
        self.talk.save()

    async def stop(self) -> None:
        if self._work and self._work.cancel():
            await asyncio.wait([self._work])

    def progress(self, after: int) -> Event:
        seconds = int(time.monotonic() - self._began)
        return {"events": self.talk.after(after), "doing": self.talk.doing, "seconds": seconds}

    async def files(self) -> Event:
        """The uploads by name, and the results with the newest first."""
        listed = [f for f in await self.session.files.list(recursive=True) if f.type == "file"]
        # A file's time is in whole seconds, so the order of the commands breaks ties.
        order = {
            path: event["id"] for event in self.talk.events for path in event.get("changed", [])
        }
        newest = sorted(listed, key=lambda f: (f.modified, order.get(f.name, 0)), reverse=True)
        uploads = [f.name.removeprefix("uploads/") for f in listed if f.name.startswith("uploads/")]
        results = [
            f.name for f in newest if not f.name.startswith("uploads/") and "/." not in f"/{f.name}"
        ]
        # A report at the top must not make way for a folder of many newer files.
        kept = set(sorted(results, key=lambda name: name.count("/"))[:MAX_LISTED])
        return {
            "uploads": uploads,
            "results": [name for name in results if name in kept],
            "unlisted": len(results[MAX_LISTED:]),
        }
