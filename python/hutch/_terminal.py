"""Output as it would end up on a screen. src/session/terminal_text.cpp does the same."""

import re

_TOKEN = re.compile(
    r"(?P<end>\r?\n)|(?P<start>\r)|(?P<back>\x08)"
    r"|\x1b\[(?P<parameters>[ -?]*)(?P<action>[@-~])?"
    r"|\x1b\][^\x07\x1b\n]*\x07?|\x1b[ -/]*[0-~]?"
    r"|(?P<text>[^\r\n\x08\x1b]+)"
)
_NUMBER = re.compile("[0-9]{1,6}")


def without_redraws(output: str) -> str:
    """Removes colour codes, and keeps only the last version of a line that was redrawn."""
    if not re.search("[\r\x08\x1b]", output):
        return output
    lines: list[list[str]] = [[]]
    row, at_start = 0, True
    for token in _TOKEN.finditer(output):
        if token["text"]:
            if at_start:
                lines[row].clear()
            lines[row] += token["text"]
            at_start = False
        elif token["end"]:
            if token["end"] == "\r\n" and not at_start:
                lines[row].append("\r")
            row, at_start = row + 1, True
            if row == len(lines):
                lines.append([])
        elif token["start"]:
            at_start = True
        elif token["back"] and not at_start:
            del lines[row][-1:]
        elif action := token["action"]:
            number = int(token["parameters"]) if _NUMBER.fullmatch(token["parameters"]) else 0
            steps = max(number, 1)
            if action in "AF":
                row = max(row - steps, 0)
            if action in "BE":
                row = min(row + steps, len(lines) - 1)
            at_start = at_start or action in "ABEF" or (action, steps) == ("G", 1)
            if action == "K" and (at_start or number > 0):
                lines[row].clear()
    return "\n".join(map("".join, lines))
