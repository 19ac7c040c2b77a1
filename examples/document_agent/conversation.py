"""A visitor's conversation. It is stored outside the sandbox, where the model cannot change it."""

import json
from pathlib import Path
from typing import Any, Literal

from markdown_it import MarkdownIt
from pydantic import BaseModel, Field
from pydantic_ai.messages import ModelMessage

Event = dict[str, Any]

MAX_EVENTS = 500

# The model may be working for a poisoned document. An image or a link could carry data away.
_MARKDOWN = MarkdownIt("js-default").disable(["image", "link", "autolink", "reference"])


def well_formed(value: Any) -> Any:
    """A copy of some JSON data, with "?" for each lone surrogate in it."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


class Conversation(BaseModel):
    format: Literal[1] = 1
    messages: list[ModelMessage] = Field(default_factory=list)  # What the model remembers.
    events: list[Event] = Field(default_factory=list)  # What the page shows.
    doing: str = ""  # What is going on now, or nothing.
    path: Path | None = None

    @classmethod
    def load(cls, path: Path) -> "Conversation":
        stored = cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        stored.path = path
        if stored.doing:
            stored.doing = ""
            stored.add(error="The service was restarted, which ended that work.")
        return stored

    def save(self) -> None:
        if self.path:
            draft = self.path.with_suffix(".draft")
            draft.write_text(self.model_dump_json(exclude={"path"}), encoding="utf-8")
            draft.replace(self.path)

    @property
    def last_id(self) -> int:
        return int(self.events[-1]["id"]) if self.events else 0

    def add(self, **event: Any) -> None:
        event = well_formed(event)
        if "text" in event:
            event["html"] = _MARKDOWN.render(event["text"])
        self.events = [*self.events[1 - MAX_EVENTS :], {"id": self.last_id + 1, **event}]
        self.save()

    def after(self, id: int) -> list[Event]:
        return [event for event in self.events if event["id"] > id]
