"""`filesystem.account`, which names the sandbox's user."""

import pytest

NAMED = '[filesystem]\naccount = "user"\n'


def test_the_user_and_the_home_have_the_name(cli):
    line = "echo $(id -un) $(id -gn) $USER ~ ~user; echo kept >~/note"
    output = cli.ok("run", "-s", "box", "-p", cli.policy(NAMED), line)
    assert output == "user user user /home/user /home/user\n"
    assert "note" in cli.ok("files", "ls", "box", "~")
    cli.ok("session", "snapshot", "box", "first")
    cli.ok("run", "-s", "box", "--shell", "main", "rm ~/note")
    cli.ok("session", "restore", "box", "first")
    assert cli.ok("run", "-s", "box", "cat /home/user/note") == "kept\n"


def test_the_home_follows_a_change_of_name(cli):
    cli.ok("run", "-s", "box", "echo kept >~/note")
    cli.ok("session", "tighten", "box", "-p", cli.policy(NAMED))
    assert cli.ok("run", "-s", "box", "cat /home/user/note /home/agent/note") == "kept\nkept\n"
    cli.ok("session", "commit", "box", "prepared")
    other = cli.policy('[filesystem]\naccount = "games"\nimage = "prepared"')
    line = "cat /home/games/note; id -u games"
    assert cli.ok("run", "-p", other, line) == "kept\n1000\n"


def test_a_policy_without_it_does_not_mention_it(cli):
    cli.ok("run", "-s", "box", "test ! -e /.hutch")
    assert "account" not in (cli.home / "sessions/box/policy.toml").read_text()


@pytest.mark.parametrize("name", ["root", "../etc", "a:b", "User", "1", "x" * 33])
def test_it_must_be_a_plain_name(cli, name):
    policy = cli.policy(f'filesystem.account = "{name}"')
    assert "filesystem.account" in cli.error("run", "-p", policy, "true")["message"]


def test_a_new_home_cannot_make_an_allowed_path_writable(cli):
    cli.ok("session", "create", "box", "-p", cli.policy('commands.allow = ["/home/user/tool"]'))
    assert (
        cli.error("session", "tighten", "box", "-p", cli.policy(NAMED))["code"] == "policy_conflict"
    )
    cli.ok("session", "tighten", "box", "-p", cli.policy('filesystem.account = "other"'))
