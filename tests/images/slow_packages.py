"""Debian's packages install in an image, from a repository that the test serves."""

import shutil
import subprocess
import tarfile

import owned_files
import pytest
from callers import KINDS, ONE_ID, RANGE, ROOT, SERVER, calling_as
from images import debian_tar
from upstreams import upstream

pytestmark = [pytest.mark.root, pytest.mark.downloads]

AS_TYPED = "apt-get update && apt-get install -y jq"
WITH_A_RANGE = pytest.mark.parametrize("caller", [ROOT, RANGE], indirect=True)


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """Where a repository is served. It has three packages, and what they need beyond the image."""
    site = tmp_path_factory.mktemp("repository")
    with tarfile.open(debian_tar()) as tar:
        (site / "status").write_bytes(tar.extractfile("./var/lib/dpkg/status").read())
    (site / "partial").mkdir()
    options = [f"Dir::State::status={site}/status", f"Dir::Cache::archives={site}"]
    options += ["Dir::Cache::pkgcache=", "Dir::Cache::srcpkgcache=", "APT::Sandbox::User=root"]
    options += ["Debug::NoLocking=true", "DPkg::Post-Invoke=", "APT::Install-Recommends=false"]
    download = ["apt-get", "install", "-qq", "--download-only", *(f"-o{o}" for o in options)]
    subprocess.run([*download, "jq", "postgresql", "sudo"], check=True)
    for package in site.glob("*%*.deb"):
        package.rename(site / package.name.replace("%", ""))
    (site / "Packages").write_bytes(subprocess.check_output(["dpkg-scanpackages", "."], cwd=site))
    with upstream(site) as server:
        yield server.port


@pytest.fixture(scope="module", params=KINDS)
def caller(request, port):
    with calling_as(request.param) as cli:
        tar = shutil.copy(debian_tar(), cli.scratch)
        (sources := cli.scratch / "sources.list").write_text(
            f"deb [trusted=yes] http://{SERVER}:{port} ./\n"
        )
        with tarfile.open(tar, "a") as archive:
            archive.add(sources, "./etc/apt/sources.list")
        cli.ok("image", "import", "debian", tar)
        yield cli


@pytest.fixture
def cli(caller, port):
    """The caller, with a session `box` on Debian that may reach the repository."""
    rule = f'[[network.allow]]\nhost = "{SERVER}"\nports = [{port}]\nprivate = true\n'
    policy = caller.policy(f'limits.timeout = "10m"\n{rule}')
    caller.ok("session", "create", "box", "-p", policy, "--image", "debian")
    yield caller
    caller.delete_sessions()


def run(cli, line, *options, session="box"):
    result = cli.run("-s", session, *options, line, timeout=660)
    assert result["exit_code"] == 0, result["stdout"] + result["stderr"]
    assert [entry for entry in result["blocked"] if entry["layer"] == "seccomp"] == []
    return result["stdout"]


@pytest.mark.parametrize("line", [AS_TYPED, AS_TYPED.replace("apt-get", "sudo apt-get")])
def test_jq_installs(cli, line):
    run(cli, line)
    cli.ok("session", "stop", "box")
    assert run(cli, "jq -n 6*7; dpkg --audit") == "42\n"
    assert cli.run("--image", "debian", "command -v jq")["stdout"] == ""


def test_without_a_network_rule_nothing_installs(cli):
    result = cli.run("--image", "debian", AS_TYPED)
    assert result["exit_code"] == 100 and "Unable to locate package jq" in result["stderr"]


def test_every_row_holds(cli):
    report = cli.json("verify", "--image", "debian")
    assert report.get("ok"), report


@WITH_A_RANGE
def test_another_user_can_use_packages_but_not_install_them(cli):
    run(cli, "useradd --create-home builder && apt-get update && apt-get install -y sudo")
    # Debian's own sudo is there now, and could not work without its set-uid bit.
    run(cli, "sudo apt-get install -y jq")
    assert run(cli, "id -un; echo $HOME; jq -n 1", "--user", "builder") == (
        "builder\n/home/builder\n1\n"
    )
    assert cli.run("-s", "box", "--user", "builder", AS_TYPED)["exit_code"] == 100
    assert "--user root" in cli.run("-s", "box", "--user", "builder", "sudo id")["stderr"]
    assert cli.run("-s", "box", "--user", "builder", "/usr/bin/sudo id")["exit_code"] == 1


@pytest.mark.parametrize("caller", [ONE_ID], indirect=True)
def test_with_one_id_postgresql_installs_but_there_is_no_other_user(cli):
    run(cli, "apt-get update && apt-get install -y postgresql && psql --version")
    error = cli.error("run", "-s", "box", "--user", "postgres", "id")
    assert "only root" in error["message"] and "hutch doctor" in error["hint"]


@WITH_A_RANGE
def test_postgresql_answers_and_its_files_can_be_copied(cli):
    def with_server(line, session="box"):
        start, stop = "service postgresql start >&2", "service postgresql stop >&2"
        return run(cli, f"{start} && {line} && {stop}", session=session)

    run(cli, "apt-get update && apt-get install -y postgresql")
    table = "create table answers as select 42 as answer"
    query = "psql -Atc 'select current_user, answer from answers'"
    line = f"su - postgres -c \"psql -qc '{table}'\" && sudo -u postgres {query}"
    assert with_server(line) == "postgres|42\n"
    as_postgres = f"pg_ctlcluster 15 main start && {query} && pg_ctlcluster 15 main stop"
    assert run(cli, as_postgres, "--user", "postgres") == "postgres|42\n"

    data = "/var/lib/postgresql/15/main"
    owned_files.check_file_api(cli, "box", f"{data}/PG_VERSION", "postgres")
    for session in ["box", *owned_files.check_copies(cli, "box", "debian", data)]:
        assert with_server(f"sudo -u postgres {query}", session) == "postgres|42\n"
    owned_files.check_watchdog(cli, "prepared", "postgres")
    report = cli.json("verify", "--image", "prepared")
    assert report.get("ok"), report
