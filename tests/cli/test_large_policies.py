"""A policy that was accepted can be opened again, however large its stored form."""

import pytest

RULE = '[[network.allow]]\nhost = "127.0.0.9"\n'

# A tab takes six bytes when it is stored, and a list may be stored on one line.
GROWS = "[audit]\nsensitive = [" + ",".join(f"'/{n}{chr(9) * 250}'" for n in range(900)) + "]"
DOTTED = RULE + "paths = [" + ",\n".join(f'"/{n}.json"' for n in range(1500)) + "]"


@pytest.mark.parametrize("toml", [GROWS, DOTTED], ids=["grows", "dotted"])
def test_every_way_of_storing_one(cli, tmp_path, toml):
    large = cli.policy(toml)
    cli.ok("session", "create", "made", "-p", large)
    cli.ok("session", "fork", "made", "forked")
    cli.ok("session", "export", "made", tmp_path / "export.tar")
    cli.ok("session", "import", "imported", tmp_path / "export.tar", "-p", large)
    cli.ok("session", "create", "tightened", "-p", cli.policy(RULE))
    cli.ok("session", "tighten", "tightened", "-p", large)
    for name in ("made", "forked", "imported", "tightened"):
        assert cli.ok("run", "-s", name, "echo ran") == "ran\n"
        assert cli.json("session", "show", name)["policy"]["profile"] == "default"


def test_one_that_an_earlier_release_stored_past_the_limits(cli):
    cli.ok("session", "create", "s")
    paths = ", ".join(f'"/{n}.{"a" * 1000}"' for n in range(1100))
    with (cli.home / "sessions/s/policy.toml").open("a") as stored:
        stored.write(f"{RULE}paths = [{paths}]\n")
    assert cli.ok("run", "-s", "s", "echo ran") == "ran\n"
    cli.ok("session", "tighten", "s", "-p", cli.policy("[network]\nallow = []"))
