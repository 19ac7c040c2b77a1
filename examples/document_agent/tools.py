"""What the model can do in the sandbox."""

import posixpath
from dataclasses import asdict

from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

import hutch

from .conversation import Event, well_formed

MAX_READ = 20_000
FULL = "The disk is full. Delete some files, and try again."

_ARGUMENTS = {"run_command": "command", "read_file": "path"}
_DESCRIPTIONS = {
    "run_command": "Run a shell command.",
    "read_file": "Read a text file in the workspace.",
}
TOOLS = [
    ToolDefinition(
        name=name,
        description=_DESCRIPTIONS[name],
        parameters_json_schema={
            "type": "object",
            "properties": {argument: {"type": "string"}},
            "required": [argument],
        },
    )
    for name, argument in _ARGUMENTS.items()
]


class OutsideWorkspace(PermissionError):
    pass


def workspace_path(path: str) -> str:
    """An outer check that gives a good message. The sandbox holds the line without it."""
    inside = posixpath.normpath(posixpath.join("/workspace", path))
    if not f"{inside}/".startswith("/workspace/"):
        raise OutsideWorkspace("only files in /workspace can be used")
    return inside


def explain(error: Exception) -> str:
    return FULL if getattr(error, "code", "") == "no_space" else str(error)


def argument_of(call: ToolCallPart) -> str:
    """It is empty if the model named no such tool, or sent arguments that make no sense."""
    try:
        given = call.args_as_dict()[_ARGUMENTS[call.tool_name]]
    except (ValueError, KeyError):
        return ""
    return str(well_formed(given)) if isinstance(given, str) else ""


def unfinished(call: ToolCallPart) -> Event:
    """What the page shows of a call that has no result."""
    given = argument_of(call)
    return {"tool": call.tool_name, "input": given, "output": "", "blocked": [], "failed": True}


async def perform(session: hutch.AsyncSession, call: ToolCallPart) -> tuple[str, Event]:
    """Gives the result for the model, and an event for the page."""
    given, event = argument_of(call), unfinished(call)
    try:
        if not given:
            raise ValueError("use run_command with a command, or read_file with a path")
        if call.tool_name == "run_command":
            result = await session.run(given, changes=True)
            return result.for_model(), event | {
                "output": (result.stdout + result.stderr)[-4000:],
                "exit_code": result.exit_code,
                "failed": result.exit_code != 0,
                "blocked": list(map(asdict, result.blocked)),
                "changed": [change.path for change in (result.changes or [])[:100]],
            }
        path = workspace_path(given)
        if (await session.files.stat(path)).size > MAX_READ:
            raise ValueError("the file is too large to read whole; use head or grep")
        text = (await session.files.read(path)).decode(errors="replace") or "(empty)"
        return text, event | {"output": text[:4000], "failed": False}
    except OutsideWorkspace as error:
        denial = {"layer": "path check", "action": "read", "target": given, "hint": str(error)}
        await session.record_denial(**denial)
        return str(error), event | {"blocked": [denial]}
    except (hutch.HutchError, ValueError) as error:
        return explain(error), event | {"output": explain(error)}
