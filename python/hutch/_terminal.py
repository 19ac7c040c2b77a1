"""Output as it would end up on a screen. src/session/terminal_text.cpp does the same."""

import re

_TOKEN = re.compile(
    r"(?P<end>\r?\n)|(?P<start>\r)|(?P<back>\x08)"
    r"|(?P<save>\x1b7|\x1b\[[ -?]*s)|(?P<restore>\x1b8|\x1b\[[ -?]*u)"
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
    row = column = 0
    saved, top = (0, 0), None
    for token in _TOKEN.finditer(output):
        if token["text"]:
            lines[row][column:] = token["text"]
            column = len(lines[row])
        elif token["end"]:
            if token["end"] == "\r\n" and column:
                lines[row].append("\r")
            row, column = row + 1, 0
            if row == len(lines):
                lines.append([])
        elif token["start"]:
            column = 0
        elif token["back"] and column:
            column -= 1
            del lines[row][column:]
        elif token["save"]:
            saved = row, column
        elif token["restore"]:
            row = min(saved[0], len(lines) - 1)
            column = min(saved[1], len(lines[row]))
        elif action := token["action"]:
            number = int(token["parameters"]) if _NUMBER.fullmatch(token["parameters"]) else 0
            steps = max(number, 1)
            if action in "AF":
                row = max(row - steps, 0)
            if action in "BE":
                row = min(row + steps, len(lines) - 1)
            if action in "ABEF" or (action, steps) == ("G", 1) or (action == "K" and number):
                column = 0
            if action == "D":
                column = max(column - steps, 0)
            if action == "K":
                del lines[row][column:]
            if (action, number) == ("J", 2):
                # What came before the first clear stays. Each later one drops a screenful.
                top = len(lines) - (not lines[-1]) if top is None else top
                lines[top:] = [[]]
                row, column = top, 0
    return "\n".join(map("".join, lines))
