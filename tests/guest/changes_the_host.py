"""Tests that change the whole host. scripts/test-hosts runs them as root, in a guest with systemd."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from guest import EXPECTED, LIMITS, as_tester, disturbances, limits_on, process_of, shell
from harness import BIN, ROOT, Hutch, eventually, running

pytestmark = pytest.mark.usefixtures("only_in_a_guest")

INSTALLED = Path("/usr/libexec/hutch")
PROFILES = Path("/etc/apparmor.d")


@pytest.fixture(scope="module")
def only_in_a_guest():
    assert "guest_init=systemd" in Path("/proc/cmdline").read_text()


def test_root_under_systemd_needs_no_scope(cli):
    assert [check for check in cli.json("verify")["checks"] if not check["ok"]] == []
    assert ".scope" not in cli.ok("run", "cat /proc/self/cgroup")


def scopes():
    """The pids of the processes that hold the scopes of logins."""
    found = subprocess.run(["pgrep", "-x", "hutch-scope"], capture_output=True, check=False)
    return found.stdout.split()


def test_starts_from_a_login_share_a_scope_while_it_is_in_use():
    shell("loginctl enable-linger tester")
    where = "hutch run 'echo $(cat /proc/self/cgroup) $(nice)'"
    started = as_tester(f"""set -e; for i in 1 2 3; do {where} & done; wait; {where}
        nice -n 5 {where}
        scope=$({where} | grep -o '/.*[.]scope')
        kill $(cat /sys/fs/cgroup$scope/main/cgroup.procs); {where}""")
    assert started.returncode == 0, started
    scope, sandbox, nice = zip(*re.findall(r"(.*)\.scope/(.*) (\d+)", started.stdout), strict=True)
    assert len(set(sandbox)) == 6 and len(set(scope[:4])) == 1
    # A caller with other settings gets a new scope, and so does one that finds the last one dead.
    assert len(set(scope)) == 3 and nice == ("0", "0", "0", "0", "5", "0")
    eventually(lambda: not scopes())
    eventually(lambda: not list(Path("/sys/fs/cgroup").glob("user.slice/**/run-*.scope")))


def test_a_sandbox_in_a_shared_scope_ends_with_its_caller():
    shell("loginctl enable-linger tester")
    ended = as_tester("""hutch run 'sleep 899' </dev/null >/dev/null 2>&1 &
        until pgrep -xf 'sleep 899'; do sleep 0.2; done; kill -KILL $!""")
    assert ended.returncode == 0, ended
    eventually(lambda: not running("sleep 899"))


def test_setup_shows_its_changes_and_then_mends_the_host(cli):
    Path("/proc/sys/kernel/unprivileged_userns_clone").write_text("0")
    refused = as_tester("hutch run true")
    assert refused.returncode == 125 and "hutch setup" in refused.stderr
    unconfirmed = cli("setup")
    assert unconfirmed.returncode == 125 and b"unprivileged_userns_clone = 1" in unconfirmed.stdout
    assert as_tester("hutch run true").returncode == 125
    cli.ok("setup", "--yes")
    assert as_tester("hutch run true").returncode == 0
    assert cli.json("setup")["changes"] == []


def test_prepared_volumes_give_a_user_a_hard_cap(cli):
    # The guest's root is an overlay in memory, which cannot back a loop device.
    Path("/scratch/images").mkdir()
    Path("/var/lib/hutch-volumes").symlink_to("/scratch/images")
    options = "--yes --user tester --volumes 1 --volume-size 32M --home /scratch/tester-home"
    cli.ok("setup", *options.split())
    result = json.loads(
        as_tester("hutch run -s a --disk 16M --json 'head -c 20M /dev/zero >f; wc -c <f'").stdout
    )
    assert (
        result["blocked"][0]["action"] == "disk" and 15 << 20 <= int(result["stdout"]) <= 16 << 20
    )
    assert "no prepared volume" in as_tester("hutch run --disk 16M true").stderr
    assert as_tester("hutch session delete a && hutch run --disk 16M ls").stdout == "uploads\n"


@pytest.fixture(scope="module")
def installed(only_in_a_guest):
    """The files of the .deb, before its scripts have run."""
    shutil.copytree(BIN, INSTALLED)
    Path("/usr/bin/hutch").symlink_to(INSTALLED / "hutch")
    for name in "hutch.service", "hutch-sandboxes.service":
        shutil.copy(ROOT / "packaging" / name, "/etc/systemd/system")
    shell(f"""install -D {ROOT}/packaging/apparmor /usr/share/hutch/apparmor
        cp {ROOT}/packaging/sysusers.conf /usr/lib/sysusers.d/hutch.conf; systemd-sysusers hutch.conf""")


def server_on(path):
    """Waits for a server, and gives a function that posts to its sessions."""
    curl = ["curl", "-sS", "--noproxy", "*", "--unix-socket", path]
    health = [*curl, "--fail", "http://localhost/health"]
    eventually(lambda: subprocess.run(health, capture_output=True, check=False).returncode == 0, 60)

    def post(route, body):
        url = f"http://localhost/v1/sessions{route}"
        return json.loads(subprocess.check_output([*curl, "-d", json.dumps(body), url]))

    return post


@pytest.fixture
def unit(installed):
    """Posts to a service with Delegate=yes, whose cgroup has only the mark that systemd 249 sets."""
    cgroup = "/sys/fs/cgroup/system.slice/delegated.service"
    unmark = f"import os; os.removexattr('{cgroup}', 'user.delegate')"
    Path("/etc/systemd/system/delegated.service").write_text(f"""[Service]
        User=hutch
        Delegate=yes
        KillMode=mixed
        StateDirectory=delegated
        StateDirectoryMode=0700
        Environment=HUTCH_HOME=/var/lib/delegated
        ExecStartPre=+/usr/bin/python3 -Sc "{unmark}"
        ExecStart=/usr/bin/hutch serve {LIMITS}
        """)
    shell("systemctl start delegated")
    post = server_on("/var/lib/delegated/serve.sock")
    assert "user.delegate" not in os.listxattr(cgroup)
    yield post
    shell("systemctl stop delegated")


def test_jobs_outlast_a_restart_of_the_shipped_service_but_not_a_stop(installed):
    listening = "/run/hutch/serve.sock"
    Path("/etc/hutch").mkdir(exist_ok=True)
    Path("/etc/hutch/serve.env").write_text(f"HUTCH_OPTIONS=--listen {listening} {LIMITS}\n")
    shell("systemctl start hutch")
    post = server_on(listening)
    post("", {"id": "s"})
    post("/s/start_job", {"command": "sleep 899"})
    pid = process_of("sleep 899")

    def server():
        return shell("systemctl show --value -p MainPID hutch").strip()

    shell("systemctl reload hutch")
    for line in "systemctl restart hutch", "systemctl kill --kill-who=main -s KILL hutch":
        before = server()
        shell(line)
        eventually(lambda: server() not in ("0", before), 60)  # noqa: B023
        assert server_on(listening)("/s/run_command", {"command": "echo ran"})["stdout"] == "ran\n"
        assert process_of("sleep 899") == pid and limits_on(pid) == EXPECTED, line
    for line in disturbances():
        shell(line)
        assert limits_on(pid) == EXPECTED, line

    shell("systemctl stop hutch")
    eventually(lambda: not running("sleep 899") and not running("/var/lib/hutch-serve"), 60)
    assert "failed" not in shell("systemctl show -p ActiveState hutch hutch-sandboxes")


def test_limits_outlast_whatever_systemd_does(cli, unit):
    # Each sandbox is in a different kind of cgroup, whose path has this text in it.
    places = [
        "/system.slice/hutch-",
        "/delegated.service/hutch-",
        ".scope/hutch-",
        "/app.slice/hutch-",
    ]
    commands = [f"sleep {900 + number}" for number in range(len(places))]
    cli.ok("run", "-s", "root", *LIMITS.split(), "--background", commands[0])
    unit("", {"id": "s"})
    unit("/s/start_job", {"command": commands[1]})
    shell("loginctl enable-linger tester")
    on_the_desktop = "systemd-run --user --scope --quiet"
    started = as_tester(f"""hutch run -s login {LIMITS} --background '{commands[2]}' &&
        {on_the_desktop} hutch run -s desktop {LIMITS} --background '{commands[3]}'""")
    assert started.returncode == 0, started
    pids = list(map(process_of, commands))
    for pid, place in zip(pids, places, strict=True):
        assert place in Path(f"/proc/{pid}/cgroup").read_text()

    user = "setpriv --reuid tester env XDG_RUNTIME_DIR=/run/user/$(id -u tester)"
    of_the_user = disturbances(f"{user} systemctl --user", f"{user} systemd-run --user")
    for line in *disturbances(), *of_the_user:
        shell(line)
        assert list(map(limits_on, pids)) == [EXPECTED] * len(pids), line

    cli.ok("run", "-s", "root", "true")
    assert unit("/s/run_command", {"command": "echo ran"})["stdout"] == "ran\n"
    ended = as_tester(
        "set -e; for s in login desktop; do hutch run -s $s true; hutch session delete $s; done"
    )
    assert ended.returncode == 0, ended


@pytest.fixture
def apparmor(installed):
    """This kernel attaches profiles as Ubuntu's does, but has no rule or setting for namespaces."""
    package = Path(os.environ["HUTCH_TEST_APPARMOR"])
    shell(
        f"mkdir -p {PROFILES}/abi; touch {PROFILES}/abi/4.0; cp {package}/usr/bin/aa-enabled /usr/bin"
    )
    parser = Path("/usr/sbin/apparmor_parser")
    parser.write_text(f"""#!/bin/sh
        sed '/^abi /d; /userns,/d' $2 | {package}/sbin/apparmor_parser --skip-cache $1""")
    parser.chmod(0o755)


def set_up(cli, directory, *options):
    """The changes of the `hutch setup` in `directory`, where AppArmor restricts namespaces."""
    setting = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
    script = f'mount -t tmpfs none /proc/sys/kernel; echo 1 >{setting}; exec "$@"'
    hutch = Hutch(cli.home, cli.scratch)
    hutch.program = str(directory / "hutch")
    wrapper = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    return json.loads(hutch.ok("setup", "--yes", "--json", *options, wrapper=wrapper))["changes"]


def profile_of(directory):
    """The profile that the kernel attaches to the hutch-init in `directory`."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = ["sh", "-c", 'exec "$0" 3<&0', directory / "hutch-init"]
    with theirs, subprocess.Popen(command, stdin=theirs) as init, ours:
        ours.recv(4096)
        return Path(f"/proc/{init.pid}/attr/apparmor/current").read_text().split()[0]


@pytest.mark.usefixtures("apparmor")
def test_the_package_and_setup_leave_one_profile_in_either_order(cli):
    postinst = f"sh {ROOT}/packaging/postinst configure"
    (change,) = set_up(cli, INSTALLED)
    assert "Warning" not in change and profile_of(INSTALLED).startswith("hutch.usr.libexec")
    shell(postinst)
    assert profile_of(INSTALLED) == "hutch-init"
    assert set_up(cli, INSTALLED) == []

    # Release 0.1.0 added this one beside the package's.
    name = "hutch.usr.libexec.hutch.hutch.init"
    (PROFILES / name).write_text(
        f'profile {name} "{INSTALLED}/hutch-init" flags=(unconfined) {{\n}}\n'
    )
    shell(f"apparmor_parser --replace {PROFILES / name}")
    assert profile_of(INSTALLED) == "unconfined"
    set_up(cli, INSTALLED)
    assert profile_of(INSTALLED) == "hutch-init" and not (PROFILES / name).exists()

    shell(f"apparmor_parser --remove {PROFILES}/hutch-init")
    set_up(cli, INSTALLED)
    assert profile_of(INSTALLED) == "hutch-init"
    shell(f"sh {ROOT}/packaging/postrm remove")
    assert profile_of(INSTALLED) == "unconfined"


def copy_programs(directory):
    directory.mkdir(parents=True)
    for name in "hutch", "hutch-init":
        shutil.copy(INSTALLED / name, directory)
    return directory


@pytest.mark.usefixtures("apparmor")
def test_a_profile_is_for_one_path_whatever_its_characters(cli):
    odd = copy_programs(Path('/opt/a "b" {c,d} [e]? @{HOME} \\x41\\ ^#é\n*'))
    star, other = copy_programs(Path("/opt/x*")), copy_programs(Path("/opt/x-"))
    for directory in odd, star:
        set_up(cli, directory)
        assert profile_of(directory).startswith("hutch.opt.") and set_up(cli, directory) == []
    assert profile_of(other) == "unconfined"
    set_up(cli, other)
    assert len({profile_of(star), profile_of(other), "unconfined"}) == 3


@pytest.mark.usefixtures("apparmor")
def test_setup_says_what_a_profile_for_a_writable_path_grants(cli):
    programs = copy_programs(Path("/opt/above/programs"))
    for opening, part in [
        ("chmod 1777", programs.parent),
        ("chown tester", programs),
        ("chmod g+w", programs / "hutch-init"),
    ]:
        shell(f"{opening} {part}")
        (change,) = set_up(cli, programs, "--dry-run")
        assert f"can write to {part}.\n" in change and "lifts AppArmor's restriction" in change
