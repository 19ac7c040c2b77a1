"""Checks that each operation on a session copes with files that only another user inside can read."""

from callers import NOBODY
from harness import blocked


def describe(cli, session, directory):
    """The names, owners, modes and contents beneath a directory."""
    line = f"""cd {directory} && find . | sort | xargs stat -c '%n %u:%g %a' &&
        find . -type f | sort | xargs md5sum"""
    return cli.ok("run", "-s", session, line)


def check_copies(cli, session, image, directory):
    """Gives the sessions that it made: a fork, an import, and one on a template."""
    before = describe(cli, session, directory)
    assert " 0:0 " not in before and f" {NOBODY}:" not in before and " 700\n" in before

    cli.ok("session", "snapshot", session, "saved")
    cli.ok("run", "-s", session, f"chown -R 7:7 {directory} && mkdir -m 700 {directory}/later")
    assert describe(cli, session, directory) != before
    cli.ok("session", "restore", session, "saved")

    archive = cli.scratch / f"{session}.tar"
    cli.ok("session", "fork", session, "forked")
    cli.ok("session", "export", session, archive)
    cli.ok("session", "import", "imported", archive, "--image", image)
    cli.ok("session", "commit", session, "prepared")
    cli.ok("session", "create", "started", "--image", "prepared")
    copies = ["forked", "imported", "started"]
    for name in [session, *copies]:
        assert describe(cli, name, directory) == before, name
    return copies


def check_file_api(cli, session, path, owner):
    """`path` is a file of `owner`'s in a directory that is closed to others."""
    directory, name = path.rsplit("/", 1)
    content = cli.ok("run", "-s", session, f"cat {path}")
    assert content and cli.ok("files", "get", session, path, "-") == content
    assert name in cli.ok("files", "ls", session, directory).split()
    cli.ok("files", "put", session, "-", f"{directory}/added", input=b"added")
    changed = cli.run("-s", session, "--user", owner, "--changes", f"echo >{directory}/theirs")
    assert changed["changes"] == [{"path": f"{directory}/theirs", "kind": "created"}]
    assert cli.ok("run", "-s", session, f"cat {directory}/added") == "added"
    for made in "added", "theirs":
        cli.ok("files", "rm", session, f"{directory}/{made}")
        assert made not in cli.ok("files", "ls", session, directory).split()


def check_watchdog(cli, image, user):
    policy = cli.policy('limits = { disk = "8MiB", disk_enforcement = "watchdog" }')
    line = """umask 077; mkdir /var/tmp/closed; head -c 16777216 /dev/zero >/var/tmp/closed/big
        sleep 60"""
    result = cli.run("-p", policy, "--image", image, "--user", user, "--timeout", "50s", line)
    assert (result["exit_code"], blocked(result)) == (137, [("limit", "disk", "8MiB")]), result
