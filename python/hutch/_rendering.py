"""Results as text for a model.

This gives the same text as `hutch::render` in C++, which a test checks. It is written in Python
because a client of a server may not have the native extension.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ._terminal import without_redraws

if TYPE_CHECKING:
    from ._results import Blocked, Cell, Change, Result

_MOST_CHANGES = 40

# Control characters, and those that break a line or change the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def render_result(result: "Result", budget: int) -> str:
    notes = []
    if result.outcome != "exited":
        notes.append(f"{result.outcome}, exit status {result.exit_code}")
    elif result.exit_code != 0:
        notes.append(f"exit status {result.exit_code}")
    if result.truncated:
        notes.append("the output was too long, and its middle was dropped")
    for file in filter(None, (result.stdout_file, result.stderr_file)):
        notes.append(f"more of the output is in {file}")
    if result.job is not None:
        notes.append(f"what it left running is job {result.job}")
    elif result.leftovers > 0:
        notes.append(f"killed what it left running ({result.leftovers})")
        notes.append("to keep a server or a watcher running, start it as a background job")
    notes += result.hints
    out, err = without_redraws(result.stdout), without_redraws(result.stderr)
    return _compose(out, f"[stderr]\n{err}" if err else "", notes, result.blocked, budget)


def render_cell(cell: "Cell", budget: int) -> str:
    notes = []
    if cell.timed_out:
        notes.append("timeout")
    if cell.truncated:
        notes.append("some output was dropped")
    if cell.images:
        notes.append(f"images: {len(cell.images)}")
    notes += [*(f"figure: {path}" for path in cell.figures), *_changes(cell.changes), *cell.hints]
    out, err = without_redraws(cell.text), without_redraws(cell.error or "")
    return _compose(out, err, notes, cell.blocked, budget)


def _changes(changes: "list[Change] | None") -> list[str]:
    if changes is None:
        return []
    named = [f"{c.kind} {_UNPRINTABLE.sub(_escape, c.path)}" for c in changes[:_MOST_CHANGES]]
    if len(changes) > _MOST_CHANGES:
        named.append(f"and {len(changes) - _MOST_CHANGES} more")
    return [f"changes: {', '.join(named) or 'none'}"]


def _compose(
    out: str, err: str, notes: list[str], blocked: Sequence["Blocked"], budget: int
) -> str:
    """The notes get their share of the budget first, then the errors, and then the output."""
    if budget < 0:
        raise ValueError("the budget cannot be negative")
    notes = [note for note in notes if all(note != entry.hint for entry in blocked)]
    all_notes = "".join(f"[{note}]\n" for note in [*notes, *map(_describe, blocked)])
    ending = _fit(all_notes, budget // 2 if out or err else budget)
    room = budget - len(ending)
    errors = _fit(_with_newline(err), max(room // 2, room - len(out.encode()) - 1))
    whole = _fit(_with_newline(out), room - len(errors)) + errors + ending
    return (whole or _fit("[no output]\n", budget)).decode()


def _describe(blocked: "Blocked") -> str:
    line = f"blocked: {blocked.layer} {blocked.action}"
    if blocked.target:
        line += f" {blocked.target}"
    if blocked.count > 1:
        line += f" ({blocked.count} times)"
    return _UNPRINTABLE.sub(_escape, f"{line}. {blocked.hint}")


def _escape(match: re.Match[str]) -> str:
    named = {"\n": r"\n", "\t": r"\t"}
    return named.get(match[0]) or "".join(rf"\x{byte:02x}" for byte in match[0].encode())


def _with_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"


def _fit(text: str, budget: int) -> bytes:
    """At most `budget` bytes of UTF-8, with the middle left out if need be."""
    encoded = text.encode()
    if len(encoded) <= budget:
        return encoded
    gap = f"\n[... {len(encoded) - budget} or more bytes left out ...]\n".encode()
    if len(gap) > budget:
        gap = b""
    kept = (budget - len(gap)) // 2
    # Decoding drops the part of a character that is left on either side of the cut.
    parts = (encoded[:kept], encoded[len(encoded) - kept :])
    return gap.join(part.decode(errors="ignore").encode() for part in parts)
