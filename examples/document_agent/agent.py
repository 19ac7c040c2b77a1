"""The loop between the model and the sandbox."""

import posixpath
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

import hutch

from .models import Call, Model, Turn

MAX_STEPS = 40
MAX_READ = 20_000
FULL = "The disk is full. Delete some files, and try again."

Event = dict[str, Any]


def workspace_path(path: str) -> str:
    """An outer check that gives a good message. The sandbox holds the line without it."""
    inside = posixpath.normpath(posixpath.join("/workspace", path))
    if not inside.startswith("/workspace/"):
        raise PermissionError("only files in /workspace can be used")
    return inside


def explain(error: Exception) -> str:
    return FULL if getattr(error, "code", "") == "no_space" else str(error)


async def perform(session: hutch.AsyncSession, call: Call) -> Event:
    """Fills in the call's result for the model, and gives an event for the page."""
    given = str(call.arguments.get("command" if call.tool == "run_command" else "path", ""))
    event: Event = {"tool": call.tool, "input": given, "blocked": []}
    try:
        if call.tool == "run_command":
            result = await session.run(given)
            call.result = result.for_model()
            return event | {
                "output": (result.stdout + result.stderr)[-4000:],
                "exit_code": result.exit_code,
                "blocked": list(map(asdict, result.blocked)),
            }
        path = workspace_path(given)
        if (await session.files.stat(path)).size > MAX_READ:
            raise ValueError("the file is too large to read whole; use head or grep")
        call.result = (await session.files.read(path)).decode(errors="replace") or "(empty)"
    except (hutch.HutchError, PermissionError, ValueError) as error:
        call.result = explain(error)
        if isinstance(error, PermissionError):
            event["blocked"] = [
                {"layer": "path check", "action": "read", "target": given, "hint": call.result}
            ]
    return event | {"output": call.result}


async def converse(
    model: Model, session: hutch.AsyncSession, turns: list[Turn], message: str
) -> AsyncIterator[Event]:
    """Adds to `turns` until the model has answered `message`."""
    turns.append(Turn("user", message))
    for _ in range(MAX_STEPS):
        turn = await model.respond(turns)
        if turn.text:
            yield {"text": turn.text}
        for call in turn.calls:
            yield await perform(session, call)
        turns.append(turn)
        if not turn.calls:
            return
    yield {"text": f"I stopped after {MAX_STEPS} steps."}
