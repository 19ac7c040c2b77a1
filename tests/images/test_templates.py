"""Templates that are made from sessions with no image, and many sessions on one template."""

from concurrent.futures import ThreadPoolExecutor

import pytest

PREPARE = """git init -q .; mkdir src; echo one >src/a; echo home >~/note; echo var >/var/tmp/v
    head -c 3000000 /dev/urandom >big"""


@pytest.fixture
def template(cli, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/task").write_text("task\n")
    cli.ok("run", "-s", "prepared", "-u", tmp_path / "data", PREPARE)
    cli.ok("run", "-s", "prepared", "--shell", "main", "cd src; export STAGE=ready")
    cli.ok("session", "commit", "prepared", "task")
    cli.ok("session", "delete", "prepared")
    return "task"


def test_a_template_has_the_files_and_the_hosts_programs(cli, template):
    line = "id -u; cat src/a ~/note /var/tmp/v uploads/data/task; git status -s src; ls"
    assert cli.ok("run", "--image", template, line) == (
        "1000\none\nhome\nvar\ntask\n?? src/\nbig\nsrc\nuploads\n"
    )
    for kept in [], ["-s", "s"]:
        shell = cli.ok("run", *kept, "--image", template, "--shell", "main", "echo $PWD $STAGE")
        assert shell == "/workspace/src ready\n"
    assert cli.run("-s", "s", "touch /usr/x || echo >uploads/data/task")["exit_code"] != 0
    assert cli.json("session", "show", "s")["disk"]["used_bytes"] < 256 << 10


def test_a_template_of_a_template_keeps_its_own_changes_and_uploads(cli, template, tmp_path):
    result = cli.run(
        "-s", "s", "--image", template, "--changes", "rm big; echo two >src/a; echo >~/x"
    )
    assert result["changes"] == [
        {"path": "big", "kind": "deleted"},
        {"path": "src/a", "kind": "modified"},
    ]
    cli.ok("upload", "s", "--remove", "data")
    (tmp_path / "other").write_text("other\n")
    cli.ok("upload", "s", tmp_path / "other")
    cli.ok("session", "commit", "s", "second")
    assert (
        cli.ok("run", "--image", "second", "ls; cat src/a uploads/*")
        == "src\nuploads\ntwo\nother\n"
    )
    assert cli.ok("run", "--image", template, "cat src/a uploads/*/*") == "one\ntask\n"


def test_no_rollout_sees_anothers_writes(cli, template):
    def roll_out(number):
        cli.ok(
            "run",
            "-s",
            f"r{number}",
            "--image",
            template,
            f"echo {number} >>src/a; echo >~/{number}",
        )
        return cli.ok("run", "-s", f"r{number}", "cat src/a; ls ~")

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(roll_out, range(12)))
    assert seen == [f"one\n{number}\n{number}\nnote\n" for number in range(12)]


def test_a_fork_of_a_plain_session_can_start_from_a_snapshot(cli):
    cli.ok("run", "-s", "s", "echo early >f")
    cli.ok("session", "snapshot", "s", "early")
    cli.ok("run", "-s", "s", "echo late >f")
    cli.ok("session", "fork", "s", "t", "--snapshot", "early")
    assert cli.ok("run", "-s", "t", "cat f") == "early\n"
    assert cli.error("session", "fork", "s", "u", "--snapshot", "none")["code"] == "not_found"
