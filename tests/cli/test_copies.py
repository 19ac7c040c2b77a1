"""Snapshots, forks and exports: their limits, their races, and what they keep."""

import io
import os
import subprocess
import tarfile

import pytest
from harness import eventually, python

MIB = 1 << 20
WATCHDOG = '[limits]\ndisk = "16M"\ndisk_enforcement = "watchdog"'

# Each time that a copy opens the data, this moves it to the directory that will be read next.
MOVE_AHEAD = """
import ctypes, os
libc = ctypes.CDLL(None)
for number in range(60): os.makedirs(f'd/{number:02}')
open('d/00/data', 'wb').write(b'x' * (12 << 20))
events = libc.inotify_init(); libc.inotify_add_watch(events, b'd/00/data', 0x20)
print('ready', flush=True)
for number in range(1, 60):
    os.read(events, 4096); os.rename(f'd/{number - 1:02}/data', f'd/{number:02}/data')
"""


def stored(path):
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0])


def start_moving_ahead(cli, *options):
    job = cli.ok("run", "-s", "s", *options, "--background", *python(MOVE_AHEAD)).strip()
    eventually(lambda: "ready" in cli.ok("session", "logs", "s", job))


@pytest.fixture(params=["watchdog", pytest.param("hard", marks=pytest.mark.root)])
def small_disk(request, cli):
    return ["--disk", "16M"] if request.param == "hard" else ["-p", cli.policy(WATCHDOG)]


@pytest.mark.parametrize("verb", ["snapshot", "fork"])
def test_a_copy_that_races_a_rename_fits_or_fails(cli, small_disk, verb):
    start_moving_ahead(cli, *small_disk)
    done = cli("session", verb, "s", "copy")
    copy = cli.home / ("sessions/copy" if verb == "fork" else "sessions/s/snapshots/copy")
    if done.returncode != 0:
        assert b"limits.disk" in done.stderr and not copy.exists()
        return
    assert stored(copy) < 24 * MIB
    if verb == "snapshot":
        cli.ok("session", "restore", "s", "copy")


def export_while_moving(cli):
    """Keeps the data ahead of an export, which cannot run on while its pipe is full."""
    root = cli.home / "sessions/s/data/workspace"
    cli.ok("run", "-s", "s", "mkdir $(seq 10 99); head -c 12M /dev/zero >10/data")
    archive = bytearray()
    with cli.spawn("session", "export", "s", "-", stderr=subprocess.PIPE) as export:
        for number in range(11, 100):
            archive += export.stdout.read(MIB)
            (root / f"{number - 1}/data").rename(root / f"{number}/data")
            archive += export.stdout.read(11 * MIB)
        archive += export.stdout.read()
        message = export.stderr.read()
    assert export.returncode == 125
    assert cli.error("session", "import", "new", "-", input=archive)["code"] == "invalid_archive"
    return len(archive), message


def test_an_export_that_races_a_rename_stops_at_the_disk_limit(cli):
    cli.ok("session", "create", "s", "-p", cli.policy(WATCHDOG))
    size, message = export_while_moving(cli)
    assert size < 16 * MIB and b"limits.disk" in message


def test_an_export_that_races_a_rename_ends_without_a_disk_limit(cli):
    size, message = export_while_moving(cli)
    assert size < 300 * MIB and b"kept moving" in message


@pytest.mark.root
@pytest.mark.parametrize(
    "fill", ["cat /dev/zero >a", "seq 5000 | xargs mkdir", "yes | split -b 30000 -a 4"]
)
def test_a_full_session_can_be_copied_and_restored(cli, tmp_path, fill):
    assert cli.run("-s", "s", "--disk", "16M", fill)["exit_code"] != 0
    look = "find -type f -printf '%p %s\\n' -o -print | sort | cksum"
    before = cli.ok("run", "-s", "s", look)
    cli.ok("session", "snapshot", "s", "full")
    cli.ok("session", "restore", "s", "full")
    cli.ok("session", "fork", "s", "forked")
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    cli.ok("session", "import", "imported", tmp_path / "s.tar", "--disk", "16M")
    for name in "s", "forked", "imported":
        assert cli.ok("run", "-s", name, look) == before


def test_no_snapshot_is_taken_of_more_than_could_be_restored(cli):
    cli.ok("session", "create", "s", "-p", cli.policy(WATCHDOG))
    (cli.home / "sessions/s/data/workspace/large").write_bytes(bytes(17 * MIB))
    assert cli.error("session", "snapshot", "s", "over")["code"] == "no_space"


def create_with_room_for_two(cli):
    policy = cli.policy('limits.snapshots = "10M"')
    cli.ok("run", "-s", "s", "-p", policy, "head -c 4M /dev/zero >data")
    return cli.home / "sessions/s/snapshots"


def test_snapshots_share_one_limit_and_a_replaced_one_does_not_count(cli):
    snapshots = create_with_room_for_two(cli)
    for name in "a", "b", "b":
        cli.ok("session", "snapshot", "s", name)
    error = cli.error("session", "snapshot", "s", "c")
    assert error["code"] == "no_space" and "limits.snapshots" in error["message"]
    cli.ok("run", "-s", "s", "head -c 3M /dev/zero >more")
    assert cli.error("session", "snapshot", "s", "b")["code"] == "no_space"
    cli.ok("session", "restore", "s", "b")
    assert cli.ok("run", "-s", "s", "ls") == "data\nuploads\n"
    cli.ok("session", "snapshot", "s", "a", "--delete")
    cli.ok("session", "snapshot", "s", "c")
    assert sorted(os.listdir(snapshots)) == ["b", "c"]


def test_snapshots_taken_at_once_stay_within_the_limit(cli):
    snapshots = create_with_room_for_two(cli)
    takers = [cli.spawn("session", "snapshot", "s", name, stdout=None) for name in "abcdef"]
    assert sorted(taker.wait() for taker in takers) == [0, 0, 125, 125, 125, 125]
    assert stored(snapshots) <= 10 * MIB


def test_a_tightened_limit_keeps_old_snapshots_and_binds_new_ones(cli):
    cli.ok("run", "-s", "s", "head -c 4M /dev/zero >data")
    cli.ok("session", "snapshot", "s", "old")
    cli.ok("session", "tighten", "s", "-p", cli.policy('limits.snapshots = "2M"'))
    cli.ok("run", "-s", "s", "rm data")
    assert cli.error("session", "snapshot", "s", "new")["code"] == "no_space"
    cli.ok("session", "restore", "s", "old")
    cli.ok("run", "-s", "s", "rm data")
    cli.ok("session", "snapshot", "s", "old")


def edit_header(archive, name, field, value):
    """Changes a field of a member's header, and mends the header's own checksum."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        start = tar.getmember(name).offset_data - 512
    header = bytearray(archive[start : start + 512])
    header[field : field + len(value)] = value
    header[148:156] = b" " * 8
    header[148:156] = b"%06o\0 " % sum(header)
    return archive[:start] + header + archive[start + 512 :]


def test_any_change_to_an_export_is_refused_even_as_format_1(cli):
    line = """truncate -s 8M db; echo record | dd of=db bs=1M seek=2 conv=notrunc
        echo text >file; ln file twin; ln -s file link; mkdir dir; touch -d @1234567890.25 dir"""
    cli.ok("run", "-s", "s", line)
    whole = cli("session", "export", "s", "-").stdout
    mode, kind, target = 100, 156, 157
    changed = [
        whole.replace(b"\n2097152\n", b"\n3097152\n"),
        whole.replace(b"realsize=8388608", b"realsize=8388609"),
        whole.replace(b"=1234567890.25", b"=1234567891.25"),
        whole.replace(b"=1234567890.25", b"=1234567890.26"),
        edit_header(whole, "workspace/file", mode, b"000777"),
        edit_header(whole, "workspace/dir", mode, b"000777"),
        edit_header(whole, "workspace/link", target, b"twin"),
        edit_header(whole, "workspace/twin", kind, tarfile.SYMTYPE),
    ]
    assert whole not in changed
    with tarfile.open(fileobj=io.BytesIO(whole)) as tar:
        end = tar.getmember("hutch-export.sha256").offset_data + 512
        version = tar.getmember("hutch-export.version").offset_data
    assert whole[version : version + 2] == b"2\n"
    changed.append(whole[:end] + tarfile.TarInfo("workspace/added").tobuf() + whole[end:])
    downgraded = [old[:version] + b"1" + old[version + 1 :] for old in (whole, *changed)]
    for archive in changed + downgraded:
        error = cli.error("session", "import", "new", "-", input=archive)
        assert error["code"] == "invalid_archive"
    cli.ok("session", "import", "new", "-", input=whole)


def look_at_every_copy(cli, look):
    archive = cli.scratch / "s.tar"
    expected = cli.ok("run", "-s", "s", look)
    cli.ok("session", "snapshot", "s", "saved")
    cli.ok("session", "fork", "s", "forked")
    cli.ok("session", "export", "s", archive)
    cli.ok("session", "import", "imported", archive)
    cli.ok("session", "restore", "s", "saved")
    for name in "s", "forked", "imported":
        assert cli.ok("run", "-s", name, look) == expected, name
    return expected


def test_every_copy_keeps_exact_times_and_every_kind_of_hard_link(cli):
    line = """mkdir dir; echo 1 >file; ln -s file link; mkfifo fifo; touch old far
        ln file file2; ln -P link link2; ln fifo fifo2
        touch -h -d @1700000000.000000123 . dir file link fifo
        touch -d @-86400.75 old; touch -d @9000000000.5 far"""
    cli.ok("run", "-s", "s", line)
    found = look_at_every_copy(cli, r"find . ~ -printf '%p %y %n %T@\n' | sort")
    assert "./link2 l 2 1700000000.000000123" in found


def test_deep_hard_links_are_kept(cli):
    dig = """import os
for _ in range(1500): os.mkdir('deep'); os.chdir('deep')
open('file', 'w').write('shared')
for number in range(50): os.link('file', f'/workspace/link{number}')
os.chmod('/workspace/deep', 0)"""
    cli.ok("run", "-s", "s", *python(dig))
    assert look_at_every_copy(cli, "stat -c %h link*").split() == ["51"] * 50
    saved = os.listdir(cli.home / "sessions/s/snapshots/saved")
    assert sorted(saved) == ["home", "tmp", "uploads", "workspace"]


def test_a_link_takes_no_more_system_calls_for_being_deep(cli, tmp_path):
    dig = """import os
for _ in range(300): os.mkdir('d'); os.chdir('d')
open('file', 'w')
for number in range(300): os.link('file', f'link{number}')"""
    cli.ok("run", "-s", "s", *python(dig))
    cli.ok("session", "export", "s", tmp_path / "s.tar")
    trace = tmp_path / "trace"
    for arguments in ["snapshot", "s", "deep"], ["import", "copy", tmp_path / "s.tar"]:
        cli.ok("session", *arguments, wrapper=["strace", "-o", trace, "-e", "trace=openat2"])
        assert 600 < trace.read_text().count("\n") < 6000


def test_a_stalled_export_ends_with_an_error_when_its_session_goes(cli):
    cli.ok("run", "-s", "s", "head -c 4M /dev/urandom >data")
    with cli.spawn("session", "export", "s", "-", stderr=subprocess.PIPE) as export:
        archive = export.stdout.read(1)
        (cli.home / "sessions/s").rename(cli.scratch / "gone")
        eventually(lambda: export.poll() is not None)
        archive += export.stdout.read()
        assert export.returncode == 125 and b"no session" in export.stderr.read()
    assert cli.error("session", "import", "new", "-", input=archive)["code"] == "invalid_archive"


@pytest.mark.parametrize("verb", ["snapshot", "fork"])
def test_a_copy_ends_with_an_error_when_its_session_goes(cli, tmp_path, verb):
    cli.ok("run", "-s", "s", "for number in $(seq 3000); do echo >$number; done")
    # The tracer writes to a pipe, so the copy stands still whenever that is not read.
    tracer = ["strace", "-e", "trace=sendfile", cli.program, "session", verb, "s", "copy", "--json"]
    with subprocess.Popen(tracer, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as copy:
        assert b"sendfile" in copy.stderr.readline()
        (cli.home / "sessions/s").rename(tmp_path / "gone")
        assert b"session_not_found" in copy.communicate()[0]
    assert not list(cli.home.glob("sessions/*")) and not list(tmp_path.glob("gone/snapshots/*"))
