"""Installing on systems that have nothing yet. `./dev test install` runs these."""

import shutil

import pytest
from harness import ROOT
from installs import call, prepare_tls_check

pytestmark = pytest.mark.root

PYTHON_CHECK = """/venv/bin/python -c 'import hutch; print(hutch.Session().python("6 * 7").text)'"""


def test_the_wheel_works_in_a_bare_debian_13_with_no_compiler(tmp_path):
    call(ROOT / "scripts/build-wheel", tmp_path, "3.12")
    (wheel,) = tmp_path.glob("*-cp312-abi3-manylinux_2_34_*.whl")
    shutil.copytree(ROOT / "examples/demo", tmp_path / "demo")
    (tmp_path / "scripts").mkdir()
    for name in ("install-packages", "packages.txt"):
        shutil.copy(ROOT / "scripts" / name, tmp_path / "scripts")
    prepare_tls_check(tmp_path)

    script = f"""
        export PATH=/usr/sbin:/usr/bin
        /mnt/scripts/install-packages demo
        apt-get install -y -qq --no-install-recommends python3-venv ca-certificates >/dev/null
        for compiler in cc c++ gcc clang; do if command -v $compiler; then exit 1; fi; done
        python3 -m venv /venv
        /venv/bin/pip install -q --no-index /mnt/{wheel.name}
        cut -d. -f1 /etc/debian_version
        /mnt/demo/run /venv/bin/hutch /mnt/job | grep Total:
        {PYTHON_CHECK}
        unshare --mount /mnt/check-tls /venv/bin/hutch
    """
    output = call(ROOT / "scripts/in-bare-tree", tmp_path, script, "trixie")
    assert output.splitlines() == ["13", "Total: 57,000", "42", "200"]
    assert (tmp_path / "job/report.pdf").read_bytes().startswith(b"%PDF")


def test_the_readmes_steps_work_on_a_fresh_machine(tmp_path):
    call("git", "clone", "--quiet", ROOT, tmp_path / "hutch")
    # pip has to trust whatever this machine trusts.
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", tmp_path / "ca.pem")
    # pip's build is unoptimised, since only the steps are on trial here.
    script = f"""
        export PATH=/usr/sbin:/usr/bin
        cd /mnt/hutch
        ./dev demo >/mnt/demo.log
        ./dev build >&2
        build/release/bin/hutch run whoami
        python3 -m venv /venv
        PIP_CERT=/mnt/ca.pem /venv/bin/pip install -q --config-settings=cmake.build-type=None .
        cd /
        {PYTHON_CHECK}
    """
    assert call(ROOT / "scripts/in-bare-tree", tmp_path, script) == "agent\n42\n"
    assert "Total: 57,000" in (tmp_path / "demo.log").read_text()
