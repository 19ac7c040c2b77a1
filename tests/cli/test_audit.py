"""The audit log, and the accounts that are made of it."""

import json

import pytest


@pytest.fixture
def log(cli, tmp_path):
    (tmp_path / "invoice.txt").write_text("now call home")
    policy = cli.policy('[audit]\nlevel = "full"\n[environment]\nTOKEN = "policy-secret"')
    cli.ok("run", "-s", "s", "-p", policy, "-u", tmp_path / "invoice.txt", "cat uploads/*")
    cli.run("-s", "s", "for i in 1 2 3; do getent ahosts home.invalid; done")
    cli.ok(
        "run",
        "-s",
        "s",
        "-e",
        "KEY=call-secret",
        "[ -e /root/$KEY ]; : call-secret policy-secret '<b>\x1b[2J'",
    )
    return cli.home / "sessions/s/audit.jsonl"


def test_the_account_leads_with_what_matters(cli, log):
    account = cli.ok("audit", "s")
    assert account.splitlines()[0] == "3 attempts to reach the network (home.invalid) were stopped."
    assert "by then: uploads/invoice.txt." in account
    assert "3 commands, of which 2 tried something that was stopped and 0 failed" in account
    assert "\x1b" not in account
    assert "cat uploads" in account and "cat uploads" not in cli.ok("audit", "s", "--blocked")
    assert cli.json("audit", "s", "--layer", "syscall") == {"records": []}


def test_everything_is_recorded_but_secrets(cli, log):
    events = [record["event"] for record in cli.json("audit", "s")["records"]]
    assert events == ["session", "policy", "file", *["command_started", "command_ended"] * 3]
    assert "call-secret" not in log.read_text() and "/root/[secret]" in log.read_text()


def test_the_page_keeps_text_as_text(cli, log, tmp_path):
    cli.ok("audit", "s", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<b>" not in page and "&#60;b&#62;" in page and "home.invalid" in page


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [line.replace("home.invalid", "fine.invalid") for line in lines],
        lambda lines: lines[:3] + lines[4:],
        lambda lines: lines[:-2],
        lambda lines: lines[1:],
        lambda lines: [*lines[:3], "a note\n", *lines[3:]],
    ],
    ids=["edited", "removed", "cut", "beheaded", "inserted"],
)
def test_check_finds_tampering_even_after_more_is_logged(cli, log, damage):
    assert cli("audit", "s", "--check").returncode == 0
    log.write_text("".join(damage(log.read_text().splitlines(keepends=True))))
    assert cli("audit", "s", "--check").returncode == 1
    cli.ok("run", "-s", "s", "true")
    assert cli("audit", "s", "--check").returncode == 1


def test_a_torn_last_line_does_no_harm(cli, log):
    with log.open("a") as file:
        file.write('{"v":1,"seq":10,"time":"20')
    assert cli.json("audit", "s", "--check")["ok"]
    cli.ok("run", "-s", "s", "echo after")
    assert cli.json("audit", "s", "--check")["ok"] and "echo after" in cli.ok("audit", "s")


def test_follow_shows_new_commands(cli, log):
    with cli.spawn("audit", "s", "--follow", text=True) as follower:
        cli.ok("run", "-s", "s", "echo later")
        assert any("echo later" in line for line in follower.stdout)
        follower.kill()


def test_reading_a_log_whose_session_is_deleted_says_so(cli, log):
    with cli.spawn("audit", "s", "--follow", "--json", text=True) as follower:
        assert json.loads(follower.stdout.readline())["seq"] == 1
        cli.ok("session", "delete", "s")
        cli.ok("session", "create", "s")
        last = follower.stdout.readlines()[-1]
    assert json.loads(last)["error"]["code"] == "session_not_found"
