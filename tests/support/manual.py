"""Reads the examples in the docs, and follows them as a reader would."""

import re
import sys

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL, RECIPES = WALKTHROUGHS = [ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"]


def code_blocks(text):
    """The language and the content of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M)


def check_transcript(call, text):
    """Runs each `$` line. It must print what follows it, where `...` stands for any text."""
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M)
    assert steps, text
    for command, expected in steps:
        done = call("bash", "-c", command)
        pattern = ".*".join(map(re.escape, expected.split("...")))
        assert re.fullmatch(pattern, done.stdout, re.S), f"$ {command}\n{done.stdout}"
        assert expected or done.returncode == 0, command


def follow(call, directory, text):
    """Runs the blocks in order. One whose first line is `# NAME.EXT` is saved as that file."""
    for language, block in code_blocks(text):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            (directory / named[1]).write_text(block)
        elif language == "console":
            check_transcript(call, block)
        elif language not in ("sh", "json"):  # CI builds, and an MCP setting has its own test.
            program = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
            assert (done := call(*program, block)).returncode == 0, done.stdout
