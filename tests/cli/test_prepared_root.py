"""What a sandbox gets of /etc, /var and /opt is derived from the packages, and holds no secret."""

import concurrent.futures
import fnmatch
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import python, write_files

SECRET = "canary-4f1c9a"

# Where a symlink under /usr may lead on the host and not in a sandbox, and why.
UNREACHABLE = {
    "/etc/environment": "It holds the host's variables.",
    "/etc/ssl/private*": "It holds the host's keys.",
    "/etc/systemd/*": "Nothing boots in a sandbox.",
    "/var/spool/*": "Queues hold other users' work.",
    "/var/log/*": "Logs tell of the host.",
    "/run/*": "It holds the state and the sockets of the host's services.",
    "/root/*": "Home directories are private.",
    "/home/*": "Home directories are private.",
    "/opt/*": "What no package installed may have settings in it. A policy can mount it.",
}


def test_symlinks_under_usr_resolve_inside(cli):
    found = subprocess.run(
        ["find", "/usr", "-type", "l", "!", "-xtype", "l", "-print0"],
        capture_output=True,
        check=False,
    ).stdout
    assert found.count(b"\0") > 100
    job = """import os, sys
for link in sys.stdin.buffer.read().split(b"\\0")[:-1]:
    if not os.path.exists(link): print(os.fsdecode(link))"""
    broken = cli.ok("run", *python(job), input=found).splitlines()
    # An administrator's own file in /etc may hold a secret, and dpkg knows of no such file.
    unexplained = {
        link: target
        for link in broken
        if not any(fnmatch.fnmatch(target := os.path.realpath(link), p) for p in UNREACHABLE)
        and not (target.startswith("/etc/") and not is_owned(link) and not is_owned(target))
        and is_public(link)
    }
    assert unexplained == {}


def is_owned(path):
    return subprocess.run(["dpkg", "-S", path], capture_output=True, check=False).returncode == 0


def is_public(path):
    return all(parent.stat().st_mode & 0o001 for parent in Path(path).parents)


@pytest.mark.everywhere
def test_root_has_a_name(cli):
    assert cli.ok("run", "id -nu 0; getent group 0; whoami") == "root\nroot:x:0:\nagent\n"


PACKAGE = {
    "etc/tide/tide.conf": "unit = feet\n",
    "etc/tide/edited.conf": "password =\n",
    "etc/tide/link.conf": Path("tide.conf"),
    # What an organisation's own package might hold.
    **dict.fromkeys(["etc/pip.conf", "etc/npmrc", "etc/maven/settings.xml"], f"{SECRET}-shipped"),
    **dict.fromkeys(["etc/apt/apt.conf.d/01proxy", "etc/mysql/conf.d/a.cnf"], f"{SECRET}-shipped"),
    "usr/share/tide/template.ini": "extension=moon\n",
    "usr/share/tide/tables": Path("../../../var/lib/tide-data/tables/made"),
    "usr/share/tide/state": Path("/var/lib/tide-service/state"),
    "usr/bin/tide": Path("/opt/tide/tide"),
    "usr/bin/ebb": Path("/opt/ebb/ebb"),
    "opt/tide/tide": "a program\n",
    "opt/tide/conf/tide.conf": "password =\n",
    "opt/ebb/ebb": "a program\n",
}


def install_with_dpkg(root, payload, scratch):
    subprocess.run(
        "mkdir DEBIAN; find etc -type f | sed 's|^|/|' >DEBIAN/conffiles;"
        "find usr opt -type f | xargs md5sum >DEBIAN/md5sums",
        shell=True, cwd=payload, check=True,
    )  # fmt: skip
    control = (
        "Package: tide\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: a test\n"
    )
    write_files(payload, {"DEBIAN/control": control})
    write_files(root, {"var/lib/dpkg/status": ""})
    deb = scratch / "tide.deb"
    subprocess.run(["dpkg-deb", "--build", payload, deb], check=True)
    subprocess.run(["dpkg", f"--root={root}", "--log=/dev/null", "--install", deb], check=True)


def install_with_rpm(root, payload, scratch):
    files = "\n".join(f"{'%config ' * name.startswith('etc/')}/{name}" for name in PACKAGE)
    (spec := scratch / "tide.spec").write_text(
        "Name: tide\nVersion: 1\nRelease: 1\nSummary: a test\nLicense: MIT\nBuildArch: noarch\n"
        f"%description\n%install\ncp -a {payload}/. %{{buildroot}}\n%files\n{files}\n"
    )
    subprocess.run(["rpmbuild", "--quiet", "-D", f"_topdir {scratch}", "-bb", spec], check=True)
    (package,) = scratch.glob("RPMS/*/*.rpm")
    database = ["--root", root, "--dbpath", "/usr/lib/sysimage/rpm"]
    subprocess.run(["rpm", *database, "--install", "--nodeps", package], check=True)


@pytest.fixture
def system(cli, tmp_path):
    """A small system whose one real program is BusyBox, and a way to run a line on it."""
    root = tmp_path / "system"
    write_files(root, {"bin": Path("usr/bin"), "etc/fonts/local.conf": "first\n"})
    (root / "usr/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "usr/bin")
    for name in "sh", "cat", "grep", "ls":
        (root / "usr/bin" / name).symlink_to("busybox")
    return root


def on(cli, system):
    return ["-p", cli.policy(f'filesystem.root = "{system}"')]


@pytest.fixture(params=[install_with_dpkg, install_with_rpm], ids=["dpkg", "rpm"])
def install(request, system, tmp_path):
    write_files(payload := tmp_path / "payload", PACKAGE)
    return lambda: request.param(system, payload, tmp_path)


@pytest.mark.root
def test_a_packages_settings_and_data_come_in(cli, system, install):
    line = "cat /etc/tide/link.conf /etc/tide/conf.d/moon.ini /usr/share/tide/tables /usr/bin/tide"
    assert cli.run(*on(cli, system), line)["stdout"] == ""
    install()
    # What a package's scripts would make.
    write_files(system, {
        "etc/tide/available/moon.ini": PACKAGE["usr/share/tide/template.ini"],
        "etc/tide/conf.d/moon.ini": Path("/etc/tide/available/moon.ini"),
        "var/lib/tide-data/tables/made": "high at noon\n",
    })  # fmt: skip
    expected = "unit = feet\nextension=moon\nhigh at noon\na program\n"
    assert cli.ok("run", *on(cli, system), line) == expected


USUAL_PLACES = """etc/xdg/pip/pip.conf usr/pip.conf usr/local/etc/pip.conf etc/npmrc usr/etc/npmrc
    usr/local/etc/npmrc etc/maven/settings.xml usr/share/maven/conf/settings.xml etc/gitconfig
    usr/local/etc/gitconfig etc/apt/auth.conf etc/apt/auth.conf.d/a.conf etc/apt/apt.conf.d/proxy
    etc/apt/sources.list etc/yum.repos.d/a.repo etc/mysql/my.cnf etc/mysql/debian.cnf etc/odbc.ini
    etc/postgresql-common/pg_service.conf etc/redis/redis.conf etc/environment etc/R/Renviron.site
    etc/java-17-openjdk/net.properties etc/tide/edited.conf etc/tide/own.conf opt/ebb/licence
    var/lib/dpkg/info/tide.postinst var/cache/debconf/passwords.dat
    opt/own/settings var/lib/own/settings var/lib/tide-service/state var/lib/tide-data/private"""


@pytest.mark.root
def test_no_secret_comes_in(cli, system, install):
    install()
    edited = set(USUAL_PLACES.split()) - {"etc/npmrc", "etc/maven/settings.xml"}
    write_files(system, dict.fromkeys(edited, SECRET))
    write_files(system, {
        "etc/ssl/certs/server.pem": f"-----BEGIN EC PRIVATE KEY-----\n{SECRET}\n",
        "etc/fonts/private.conf": SECRET,
        "usr/local/bin/own": Path("/opt/own/settings"),
        "usr/local/share/own": Path("/var/lib/own/settings"),
        "usr/local/share/npmrc": Path("/etc/npmrc"),
        "usr/local/maven": Path("maven-3"),
        "usr/local/maven-3/conf/settings.xml": SECRET,
        "usr/share/control": SECRET,
    })  # fmt: skip
    for private in "etc/fonts/private.conf", "var/lib/tide-data/private":
        (system / private).chmod(0o600)
    os.chown(system / "var/lib/tide-service/state", 123, 123)
    found = cli.run(
        *on(cli, system), f"grep -rls {SECRET} /etc /usr /var /opt /run; cat /etc/tide/*"
    )
    assert found["stdout"] == "/usr/share/control\n" + "unit = feet\n" * 2
    copied = subprocess.run(["grep", "-r", SECRET, cli.home / "roots"], check=False)
    assert copied.returncode == 1


@pytest.mark.root
@pytest.mark.parametrize(
    "path", ["opt/tide/conf/tide.conf", "opt/tide/conf/licence", "var/lib/tide-data/tables/state"]
)
def test_a_secret_that_is_added_later_stays_out(cli, system, install, path):
    install()
    write_files(system, {"var/lib/tide-data/tables/made": "high\n"})
    assert cli.ok("run", *on(cli, system), "cat /usr/bin/tide /usr/share/tide/tables")
    write_files(system, {path: SECRET})
    os.utime(system / path, (0, 0))
    if path.startswith("var"):
        os.chown(system / path, 123, 123)
    assert cli.run(*on(cli, system), f"cat /{path}")["stdout"] == ""


@pytest.mark.root
def test_what_is_private_is_hidden_and_the_rest_is_shared(cli, system):
    private = ["var/lib/ghostscript/file", "var/lib/ghostscript/dir/file", "usr/local/etc/npmrc"]
    write_files(system, {"var/lib/ghostscript/map": "seen\n", **dict.fromkeys(private, SECRET)})
    for path in "var/lib/ghostscript/file", "var/lib/ghostscript/dir", "usr/local/etc":
        (system / path).chmod(0o750)
    line = "cat /var/lib/ghostscript/map /var/lib/ghostscript/file; ls /var/lib/ghostscript/dir"
    assert cli.ok("run", *on(cli, system), line) == "seen\n"


def test_a_trees_symlinks_do_not_lead_to_the_hosts_files(cli, system, workspace):
    write_files(workspace, {"status": SECRET})
    write_files(system, {"var/lib/dpkg": workspace})
    assert cli.run(*on(cli, system), "cat /var/lib/dpkg/status")["stdout"] == ""


def test_npm_keeps_a_prefix_that_the_user_chose(cli):
    line = "npm prefix -g; npm config set prefix /workspace/own; npm prefix -g"
    assert cli.ok("run", line) == "/home/agent/.local\n/workspace/own\n"


@pytest.mark.everywhere
def test_a_policy_can_mount_at_run(cli, workspace):
    write_files(workspace, {"file": "mine\n"})
    policy = cli.policy(f'filesystem.mounts = [{{ source = "{workspace}", target = "/run" }}]')
    assert cli.ok("run", "-p", policy, "cat /run/file") == "mine\n"


@pytest.mark.root
def test_no_secret_of_this_host_comes_in(cli, tmp_path):
    """The canaries go in an overlay on /etc that only this test's processes see."""
    names = [name[4:] for name in USUAL_PLACES.split() if name.startswith("etc/")]
    write_files(upper := tmp_path / "upper", dict.fromkeys([*names, "fonts/control"], SECRET))
    (tmp_path / "overlay").mkdir()
    mount = f"mount -t overlay -o lowerdir=/etc,upperdir={upper},workdir={tmp_path}/overlay x /etc"
    wrapper = ["unshare", "--mount", "sh", "-ec", f'{mount}; exec "$@"', "sh"]
    result = cli.run(f"grep -rls {SECRET} /etc", wrapper=wrapper)
    assert result["stdout"] == "/etc/fonts/control\n"


@pytest.mark.everywhere
def test_a_changed_setting_shows_at_the_next_start_and_running_sandboxes_keep_theirs(cli, system):
    read = "cat /etc/fonts/*"
    cli.ok("session", "create", "old", *on(cli, system))
    cli.ok("session", "start", "old")
    for files, expected in [
        ({"etc/fonts/local.conf": "other\n"}, "other\n"),
        ({"etc/fonts/more.conf": "more\n"}, "other\nmore\n"),
    ]:
        write_files(system, files)
        assert cli.ok("run", *on(cli, system), read) == expected
    assert cli.ok("run", "-s", "old", read) == "first\n"

    def copies():
        return len(list(cli.home.glob("roots/*-*/etc/fonts/local.conf")))

    before = copies()
    cli.ok("session", "stop", "old")
    write_files(system, {"etc/timezone": "Etc/UTC\n"})
    assert cli.ok("run", *on(cli, system), "cat /etc/timezone") == "Etc/UTC\n"
    assert copies() == before - 1


def test_starts_that_come_together_prepare_one_root(cli, system):
    before = set(cli.home.glob("roots/*-*"))
    policy = on(cli, system)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        said = set(pool.map(lambda _: cli.ok("run", *policy, "cat /etc/fonts/*"), range(8)))
    assert said == {"first\n"}
    assert len(set(cli.home.glob("roots/*-*")) - before) == 1


def test_a_damaged_root_is_prepared_again(cli, system):
    before = set(cli.home.glob("roots/*-*"))
    cli.ok("run", *on(cli, system), "ls")
    (root,) = set(cli.home.glob("roots/*-*")) - before
    (root / "manifest").write_bytes((root / "manifest").read_bytes()[:-3])
    shutil.rmtree(root / "etc/fonts")
    assert cli.ok("run", *on(cli, system), "cat /etc/fonts/*") == "first\n"


def test_a_policy_can_mount_where_the_prepared_root_has_nothing_or_something_else(cli, workspace):
    write_files(workspace, {"file": "mine\n"})
    files = ["/etc/pip.conf", "/etc/localtime", "/etc/hosts", "/etc/fonts/new/file"]
    folders = ["/etc/new/folder", "/var/cache/fontconfig/own", "/sys/fs/cgroup/own"]
    mounts = [(workspace / "file", target) for target in files] + [(workspace, t) for t in folders]
    toml = "".join(f'[[filesystem.mounts]]\nsource = "{s}"\ntarget = "{t}"\n' for s, t in mounts)
    line = "cat " + " ".join([*files, *(f"{folder}/file" for folder in folders)])
    assert cli.ok("run", "-p", cli.policy(toml), line) == "mine\n" * len(mounts)
    assert "No such file" in cli.run("ls /etc/new")["stderr"]


def test_a_login_shell_keeps_the_policys_path(cli):
    policy = cli.policy('environment.PATH = "/opt/venv/bin:/usr/bin"')
    assert cli.ok("run", "-p", policy, "bash -lc 'echo $PATH'") == "/opt/venv/bin:/usr/bin\n"


def test_the_callers_umask_hides_nothing(cli, system):
    line = "cat /etc/fonts/*; grep -r . /sys/fs/cgroup/ 2>&1 | grep -c '/: Permission'"
    assert cli.run(*on(cli, system), line, umask=0o077)["stdout"] == "first\n0\n"
