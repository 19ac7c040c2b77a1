"""Each way to install hutch, used from outside the checkout to run the document job."""

import os
import re
import sys

import pytest
from harness import ROOT
from installs import call, check_document_job, needed_libraries, prepare_tls_check

BUILD = ROOT / "build/release"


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
        "lib/systemd/system/hutch-sandboxes.service",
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


@pytest.mark.root
def test_the_wheel_is_self_contained(cli, tmp_path):
    # At a low priority, so as not to starve the guest that runs meanwhile.
    call("nice", ROOT / "scripts/build-wheel", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    report = call(sys.executable, "-m", "auditwheel", "show", wheel)
    assert re.search(
        r'consistent with the following platform tag: "manylinux_2_34_', " ".join(report.split())
    )
    assert "manylinux_2_34_" in wheel.name

    call("/usr/bin/python3", "-m", "venv", venv := tmp_path / "venv")
    call(venv / "bin/pip", "install", "-q", "--no-index", wheel)
    (package,) = venv.glob("lib/*/site-packages/hutch")
    for program in [*package.glob("bin/*"), *package.glob("*.so")]:
        for library in needed_libraries(program):
            assert library.startswith(("libc.so", "libm.so", "libgcc_s.so", "ld-linux")), program

    check_document_job(venv / "bin/hutch", tmp_path / "job")
    code = "import hutch; print(hutch.Session().python('6 * 7').text)"
    assert call(venv / "bin/python", "-c", code, cwd="/") == "42\n"
    assert call("unshare", "--mount", prepare_tls_check(tmp_path), venv / "bin/hutch") == "200\n"
