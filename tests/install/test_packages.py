"""Each way to install hutch, used from outside the checkout to run the document job."""

import os
import re
import subprocess

import pytest
from harness import ROOT

BUILD = ROOT / "build/release"


def call(*command, **options):
    return subprocess.check_output(
        list(map(str, command)), text=True, stdin=subprocess.DEVNULL, **options
    )


def check_document_job(program, directory):
    assert "Total: 57,000" in call(ROOT / "examples/demo/run", program, directory, cwd="/")
    assert (directory / "report.pdf").read_bytes().startswith(b"%PDF")


def test_cmake_install_and_find_package(cli, tmp_path):
    call("cmake", "--install", BUILD, "--prefix", prefix := tmp_path / "prefix")
    check_document_job(prefix / "bin/hutch", tmp_path / "job")

    (source := tmp_path / "consumer").mkdir()
    for block in re.findall(
        r"```(cpp|cmake)\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S
    ):
        (source / {"cpp": "main.cpp", "cmake": "CMakeLists.txt"}[block[0]]).write_text(block[1])
    call("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", source / "build")
    env = {**os.environ, "HUTCH_HELPERS": str(prefix / "libexec/hutch")}
    assert call(source / "build/example", env=env) == "2 uploads/sales.csv\n"


@pytest.mark.root
@pytest.mark.downloads
def test_the_deb_installs_in_a_bare_tree(cli, tmp_path):
    call("cpack", "-B", tmp_path, cwd=BUILD)
    (deb,) = tmp_path.glob("*.deb")
    call("dpkg-deb", "--extract", deb, root := tmp_path / "root")
    check_document_job(root / "usr/bin/hutch", tmp_path / "job")
    for part in (
        "share/hutch/apparmor",
        "lib/systemd/system/hutch.service",
        "share/man/man1/hutch-run.1.gz",
    ):
        assert (root / "usr" / part).is_file()
    complete = (
        'source $0; COMP_WORDS=(hutch session sn); COMP_CWORD=2; _hutch; echo "${COMPREPLY[@]}"'
    )
    env = {"PATH": f"{root}/usr/bin:/usr/bin"}
    assert (
        call("bash", "-c", complete, root / "usr/share/bash-completion/completions/hutch", env=env)
        == "snapshot\n"
    )

    script = f"apt-get update -qq; apt-get install -y -qq /mnt/{deb.name} >&2; hutch verify >&2; hutch run whoami"
    assert call(ROOT / "scripts/in-bare-tree", tmp_path, script) == "agent\n"


@pytest.mark.downloads
def test_pip_installs_from_a_git_url(cli, tmp_path):
    call("/usr/bin/python3", "-m", "venv", venv := tmp_path / "venv")
    # Unoptimised, since only the packaging is on trial here.
    quick = "--config-settings=cmake.build-type=None"
    # At a low priority, so as not to starve the guests that run meanwhile.
    call("nice", venv / "bin/pip", "wheel", "-q", quick, "-w", tmp_path, f"git+file://{ROOT}")
    call(venv / "bin/pip", "install", "-q", *tmp_path.glob("*.whl"))
    check_document_job(venv / "bin/hutch", tmp_path / "job")
    assert (
        call(
            venv / "bin/python",
            "-c",
            "import hutch; print(hutch.Session().python('6 * 7').text)",
            cwd="/",
        )
        == "42\n"
    )
