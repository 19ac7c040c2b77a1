"""Labels: a program's own notes on a session."""

import pytest


def flags(labels):
    return [word for key, value in labels.items() for word in ("--label", f"{key}={value}")]


def listed(cli, **labels):
    return [found["id"] for found in cli.json("session", "list", *flags(labels))["sessions"]]


def test_a_list_has_the_sessions_with_every_label_asked_for(cli):
    cli.ok("session", "create", "a", *flags({"user": "ann", "plan": "free"}))
    cli.ok("session", "create", "b", *flags({"user": "bob", "plan": "free"}))
    cli.ok("session", "create", "c")
    assert listed(cli) == ["a", "b", "c"]
    assert listed(cli, plan="free") == ["a", "b"]
    assert listed(cli, plan="free", user="bob") == ["b"]
    assert listed(cli, plan="") == listed(cli, other="free") == []
    assert "plan=free user=ann" in cli.ok("session", "list")


def test_labels_are_any_text_and_a_fork_keeps_them(cli):
    labels = {"é 1\n": "a=b\n3 c\n", "empty": "", "clear": "\x1b[2J\u202e"}
    labels |= {f"large-{number}": "x" * 4096 for number in range(64)}
    cli.ok("session", "create", "s", *flags(labels))
    cli.ok("session", "fork", "s", "child")
    assert cli.json("session", "show", "child")["labels"] == labels
    for text in cli.ok("session", "list"), cli.ok("session", "show", "s"):
        assert "clear=\\x1b[2J" in text
        assert "\x1b" not in text and "\u202e" not in text


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["plain"], "not a label"),
        (["=value"], "not a label"),
        (["a=1", "a=2"], "twice"),
        (["a=\udcff"], "not UTF-8"),
        (["k" * 1025 + "=v"], "too long"),
        ([f"{number}=v" for number in range(257)], "too many"),
        ([f"{number}={'v' * 110_000}" for number in range(5)], "too large"),
    ],
)
def test_bad_labels_make_no_session(cli, labels, cause):
    error = cli.error("session", "create", "s", *[f"--label={label}" for label in labels])
    assert error["code"] == "invalid_argument" and cause in error["message"]
    assert listed(cli) == []


def test_damaged_labels_do_not_hide_their_session(cli):
    cli.ok("session", "create", "s", "--label", "a=b")
    for text in "format 1\n9 a\n", "format 1\n1 a\n", "format 2\n", "":
        (cli.home / "sessions/s/labels").write_text(text)
        (found,) = cli.json("session", "list")["sessions"]
        assert (found["id"], found["labels"]) == ("s", {})
    assert cli.run("-s", "s", "echo works")["stdout"] == "works\n"
