"""Root of a user namespace, which has few IDs to give to sessions and cannot map a mount's."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BIN, ROOT, eventually, remove_tree, running
from user_namespaces import OUTSIDE, Namespaces

pytestmark = pytest.mark.root

WHOLE = [(0, OUTSIDE, 65536)]
ONE = [(0, OUTSIDE, 1)]
IDS = "cat /proc/self/uid_map /proc/self/gid_map"
NETWORK = '[[network.allow]]\nhost = "files.invalid"\n'


@pytest.fixture
def spaces():
    directory = Path(tempfile.mkdtemp(prefix="hutch-namespaces-", dir="/var/tmp"))
    os.chown(directory, OUTSIDE, OUTSIDE)
    directory.chmod(0o755)
    (directory / "bin").mkdir()
    for program in BIN.glob("hutch*"):
        shutil.copy(program, directory / "bin")
    with contextlib.ExitStack() as stack:
        stack.callback(remove_tree, directory)
        yield Namespaces(directory, stack)


def ids_of(cli, *arguments):
    """The sandbox's uid and gid, as the namespace around it numbers them."""
    _, uid, _, _, gid, _ = cli.ok("run", *arguments, IDS).split()
    return int(uid), int(gid)


def mounting(cli, source, writable=True):
    mount = f'source = "{source}", target = "/data", writable = {str(writable).lower()}'
    return cli.policy(f"filesystem.mounts = [{{ {mount} }}]")


@pytest.mark.parametrize(
    ("uids", "setgroups"),
    [(WHOLE, "allow"), (WHOLE, "deny"), (ONE, "deny")],
    ids=["range", "range-without-setgroups", "one-id"],
)
def test_every_row_holds(spaces, uids, setgroups):
    report = spaces.enter(uids, setgroups=setgroups).json("verify")
    assert report.get("ok"), report


def test_ids_come_from_every_range_of_both_maps(spaces):
    uids = [*ONE, (20000, OUTSIDE + 1, 1), (30000, OUTSIDE + 2, 1)]
    cli = spaces.enter(uids, [*ONE, (40000, OUTSIDE + 1, 1)])
    assert ids_of(cli, "-s", "kept") == (20000, 40000)
    assert ids_of(cli, "-s", "kept") == (20000, 40000)
    assert ids_of(cli) == (30000, 40000)


def test_no_session_has_an_accounts_id(spaces):
    # Four IDs that have accounts, and one that is free.
    cli = spaces.enter([(0, OUTSIDE, 4), (987, OUTSIDE + 4, 1)])
    for name in "passwd", "group":
        lines = [f"user{id}:x:{id}:{id}\n" for id in range(4)]
        (spaces.directory / name).write_text("".join(lines))
    binds = "".join(f"mount --bind {spaces.directory}/{n} /etc/{n}; " for n in ("passwd", "group"))
    cli.wrapper += ["unshare", "--mount", "sh", "-ec", binds + 'exec "$@"', "sh"]
    assert {ids_of(cli, "-s", f"s{n}") for n in range(4)} | {ids_of(cli)} == {(987, 987)}


def test_sessions_share_a_uid_only_when_there_are_too_few(spaces):
    cli = spaces.enter([*ONE, (20000, OUTSIDE + 1, 16)])
    creations = [cli.spawn("session", "create", f"s{n}") for n in range(8)]
    assert [creation.wait() for creation in creations] == [0] * 8
    kept = [ids_of(cli, "-s", f"s{n}")[0] for n in range(8)]
    runs = [cli.spawn("run", f"{IDS}; cat", stdin=subprocess.PIPE) for _ in range(8)]
    temporary = [int(run.stdout.readline().split()[1]) for run in runs]
    one_more = ids_of(cli)[0]
    for run in runs:
        run.communicate()
    assert sorted(kept + temporary) == list(range(20000, 20016))
    assert one_more in temporary

    cli.ok("session", "delete", "s3")
    assert ids_of(cli, "-s", "next")[0] == kept[3]


@pytest.mark.parametrize("uid", [0, 1000])
def test_the_real_root_under_another_name_is_refused(spaces, uid):
    cli = spaces.enter([(uid, 0, 1)], setgroups="deny", root=0)
    cli.wrapper[-1] = f"HUTCH_HOME={spaces.make_directory('roots', owner=0)}"
    for wrapper in [], ["unshare", "--map-root-user"]:
        cli.wrapper += wrapper
        error = cli.error("run", "true")
        assert "real root" in error["message"] and "range" in error["hint"]


def test_supplementary_groups_that_cannot_be_dropped_are_refused(spaces):
    assert spaces.enter(WHOLE, groups=[OUTSIDE + 6]).ok("run", "id -G") == "1000\n"
    cli = spaces.enter(WHOLE, setgroups="deny", groups=[OUTSIDE + 6])
    assert "setpriv --clear-groups" in cli.error("run", "true")["hint"]


def test_the_file_api_has_none_of_roots_capabilities(spaces):
    cli = spaces.enter(ONE, setgroups="deny", groups=[6])
    cli.ok("run", "-s", "s", "echo open >open; echo closed >closed; chmod 0 closed")
    assert cli.ok("files", "get", "s", "open", "-") == "open\n"
    assert b"Permission denied" in cli("files", "get", "s", "closed", "-").stderr


@pytest.mark.parametrize(
    ("uids", "setgroups", "expected"),
    [(WHOLE, "allow", 65534), ([(0, OUTSIDE, 20000)], "deny", 19999), (ONE, "deny", 0)],
    ids=["nobody", "nobody-is-not-mapped", "one-id"],
)
def test_the_proxy_gives_up_what_it_can(spaces, uids, setgroups, expected):
    cli = spaces.enter(uids, setgroups=setgroups)
    run = cli.spawn("run", "-p", cli.policy(NETWORK), "echo; cat", stdin=subprocess.PIPE)
    assert run.stdout.readline()
    (proxy,) = eventually(lambda: running(f"{spaces.directory}/bin/hutch-proxy"))
    status = Path(f"/proc/{proxy}/status").read_text()
    run.communicate()
    assert re.search(r"Uid:(.*)", status)[1].split() == [str(OUTSIDE + expected)] * 4
    assert re.findall(r"Cap(?:Prm|Eff):\t(.*)", status) == ["0" * 16] * 2


@pytest.mark.parametrize("owner", [0, 1000])
def test_a_sandbox_runs_as_the_owner_of_what_it_writes_to(spaces, owner):
    cli = spaces.enter(WHOLE)
    work = spaces.make_directory("work", OUTSIDE + owner, 0o700)
    (upload := spaces.directory / "given").write_text("upload")
    line = "cp uploads/given made && ! touch uploads/new && grep CapEff /proc/self/status"
    assert cli.ok("run", "-w", work, "-u", upload, line).split()[1] == "0" * 16
    cli.ok("run", "-p", mounting(cli, work), "touch /data/temporary ~/own")
    cli.ok("run", "-s", "s", "-p", mounting(cli, work), "touch /data/kept own")
    cli.ok("run", "-s", "s", "touch /data/again own")
    assert sorted(path.name for path in work.iterdir()) == ["again", "kept", "made", "temporary"]
    assert {path.stat().st_uid for path in (work, *work.iterdir())} == {OUTSIDE + owner}


def test_what_cannot_be_shared_is_refused_with_its_cause(spaces):
    cli = spaces.enter(WHOLE)
    foreign = spaces.make_directory("foreign", owner=0)
    assert (
        "does not exist in this user namespace" in cli.error("run", "-w", foreign, "true")["hint"]
    )

    first, second = (spaces.make_directory(f"of-{uid}", OUTSIDE + uid) for uid in (1000, 1001))
    assert "one owner" in cli.error("run", "-w", first, "-p", mounting(cli, second), "true")["hint"]

    policy = mounting(cli, spaces.make_directory("private", mode=0o700), writable=False)
    fix = re.search("`(.*)`", cli.error("run", "-p", policy, "ls /data")["hint"])[1]
    subprocess.run(fix, shell=True, check=True)
    cli.ok("run", "-p", policy, "ls /data")


def test_the_real_roots_directory_without_cap_sys_admin(cli, tmp_path):
    """Docker's default. No user namespace is involved, but no mount can be mapped either."""
    cli.wrapper = ["setpriv", "--bounding-set=-sys_admin"]
    (work := tmp_path / "it's mine").mkdir()
    error = cli.error("run", "-w", work, "touch made")
    assert "CAP_SYS_ADMIN" in error["message"] and "--cap-add SYS_ADMIN" in error["hint"]
    assert work.stat().st_uid == 0 and not list(work.iterdir())
    subprocess.run(re.search("`(.*)`", error["hint"])[1], shell=True, check=True)
    assert ids_of(cli, "-w", work) == (1000, 1000)


def test_an_ordinary_users_session_opens_where_that_user_is_root(spaces):
    outside, one, whole = spaces.outside(), spaces.enter(ONE, setgroups="deny"), spaces.enter(WHOLE)
    outside.ok("run", "-s", "theirs", "echo 1 >count")
    one.ok("run", "-s", "roots", "echo 1 >count")
    for session in "theirs", "roots":
        for cli in one, whole, outside:
            cli.ok("run", "-s", session, "echo 1 >>count")
        assert one.ok("files", "get", session, "count", "-") == "1\n" * 4


def test_a_session_whose_user_is_not_mapped_is_refused_and_can_be_moved(spaces):
    there, here = spaces.enter(WHOLE), spaces.enter([*ONE, (70000, OUTSIDE + 70000, 10)])
    there.ok("run", "-s", "old", "echo kept >file")
    assert [session["id"] for session in here.json("session", "list")["sessions"]] == ["old"]
    assert "does not map" in here.error("session", "delete", "old")["message"]
    hint = here.error("run", "-s", "old", "true")["hint"]
    hint = hint.replace("FILE", f"{spaces.directory}/old.tar").replace("NEW_ID", "new")
    for cli, command in zip((there, here), re.findall("`hutch (.*?)`", hint), strict=True):
        cli.ok(*command.split())
    assert here.ok("run", "-s", "new", "cat file") == "kept\n"


def test_a_record_cannot_make_a_sandbox_the_real_root(cli):
    (cli.home / "sessions").mkdir(parents=True, mode=0o700)
    stored = ROOT / "tests/compat/session-1.tar.gz"
    subprocess.run(
        ["tar", "-xf", stored, "--no-same-owner", "-C", cli.home / "sessions"], check=True
    )
    (cli.home / "sessions/stored/session").write_text("format 1\nuser 0\ncreated 1\n")
    assert cli.error("run", "-s", "stored", "true")["code"] == "session_damaged"
