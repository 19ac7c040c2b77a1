"""The audit report claims only what the log shows, and stays readable when the log is long."""

import pytest
from browsing import PHONE, browser, fits_the_width
from harness import ROOT, write_files
from playwright.sync_api import expect

import hutch

LOOK_UP = "getent hosts collector.invalid"
PROXIED = '[[network.allow]]\nhost = "a.test"\n'


def headlines(cli):
    return cli.ok("audit", "s").partition("\n\n")[0]


@pytest.mark.parametrize("level", ["standard", "full"])
def test_it_lists_every_upload_that_was_used_and_blames_none(cli, tmp_path, level):
    write_files(
        tmp_path, dict.fromkeys(names := ["sheet.csv", "letter.txt", "unread", "later"], "")
    )
    cli.ok("session", "create", "s", "-p", cli.policy(f'audit.level = "{level}"'))
    cli.ok("upload", "s", *(tmp_path / name for name in names))
    cli.ok("run", "-s", "s", "cat uploads/sheet.csv")
    cli.ok("files", "get", "s", "uploads/letter.txt", "-")
    for line in ["true", "strace true", *["true"] * 8, "strace true; true", "cat uploads/later"]:
        cli.run("-s", "s", line)
    first, second, last = headlines(cli).splitlines()
    assert first.endswith("to make a forbidden system call (ptrace) were stopped.")
    read = "uploads/sheet.csv, uploads/letter.txt" if level == "full" else "uploads/letter.txt"
    assert f": {read}. It cannot show whether" in second
    assert last.startswith("13 commands, of which 2 tried something that was stopped and 0 failed")
    assert ("does not show which files commands read" in last) == (level != "full")
    assert "the filter leaves it out" in cli.ok("audit", "s", "--layer", "network")


def test_reads_count_by_when_they_happened_and_not_by_how(cli, tmp_path):
    write_files(tmp_path, dict.fromkeys(["before", "after"], ""))
    cli.ok("session", "create", "s", "-p", cli.policy('audit.level = "full"'))
    cli.ok("upload", "s", tmp_path / "before", tmp_path / "after")
    cli.run("-s", "s", "-e", "F=uploads/before", "cat $F; chroot / true; cat uploads/after")
    assert "by then: uploads/before. " in headlines(cli)
    cli.ok("files", "get", "s", "uploads", tmp_path / "copy")
    cli.run("-s", "s", LOOK_UP)
    assert "the whole of uploads/" in headlines(cli)


def test_nothing_was_blocked_only_if_no_layer_blocked_anything(cli):
    cli.run("-s", "s", "false")
    assert headlines(cli).startswith("1 command, of which 1 failed. Nothing was blocked.")
    cli.ok(
        "session", "record-denial", "s", "path check", "read", "/etc/shadow", "--hint", "Outside."
    )
    assert "(/etc/shadow) was stopped" in headlines(cli) and "Nothing" not in headlines(cli)
    (record,) = cli.json("audit", "s", "--layer", "application")["records"]
    assert (record["layer"], record["blocked"][0]["hint"]) == ("path check", "Outside.")
    assert cli.json("audit", "s", "--check")["ok"]


def test_a_refused_request_counts_once_even_before_its_command_ends(cli):
    line = "curl -s http://b.test/ https://c.test/; echo >done; read"
    job = cli.ok("run", "-s", "s", "-p", cli.policy(PROXIED), "--background", line).strip()
    cli.ok("run", "-s", "s", "until [ -e done ]; do sleep 0.01; done")
    expected = "2 attempts to reach the network (b.test:80, c.test:443) were stopped."
    assert headlines(cli).startswith(expected) and "no end for 1 command" in headlines(cli)
    cli.ok("session", "kill", "s", job)
    cli("session", "wait", "s", job)
    assert headlines(cli).startswith(expected) and "no end" not in headlines(cli)


def test_a_variable_cannot_hide_a_target(cli):
    policy = cli.policy(
        'audit.level = "full"\nenvironment = { NODE_ENV = "production", H = "one.invalid" }'
    )
    cli.run("-s", "s", "-p", policy, "rm -r production; getent hosts one.invalid")
    given = ["-e", "HOST=two.invalid", "-e", "FILE=/etc/shadow", "-e", "TOKEN=Real-Secret"]
    cli.run("-s", "s", *given, "getent hosts $HOST $TOKEN.$HOST; cat $FILE; : Real-Secret")
    account = cli.ok("audit", "s")
    targets = [
        "rm -r production",
        "resolve one.invalid",
        "resolve two.invalid",
        "[secret].two.invalid",
        "read /etc/shadow",
    ]
    assert all(target in account for target in targets) and "real-secret" not in account.lower()


def test_a_long_log_is_readable_on_a_phone(cli, tmp_path):
    with hutch.Session("s", cli.policy(PROXIED)) as box:
        for number in range(200):
            box.run(f"echo {number}" + " long" * (number % 50) + "x" * 200)
            box.files.write("note", "text")
            if number == 100:
                box.run("curl -s 'http://b.test/[1-100]'")
    cli.ok("audit", "s", "--html", tmp_path / "report.html")
    with browser(tmp_path / "profile") as page:
        page.set_viewport_size(PHONE)
        page.goto(f"file://{tmp_path}/report.html")
        shown = page.locator(".entry:visible")
        expect(shown).to_have_count(3)
        expect(shown.last).to_contain_text("100 requests while it ran, 100 of them refused")
        assert page.evaluate("document.body.scrollHeight") < 3 * PHONE["height"]
        page.screenshot(path=ROOT / "build/audit-report.png", full_page=True)
        for name, count in {"Blocked": 1, "Commands": 201, "Files": 200, "Network": 1}.items():
            page.get_by_label(name, exact=True).check()
            expect(shown).to_have_count(count)
            assert fits_the_width(page)
