"""Off Linux, or on request, pip builds a wheel with nothing compiled in it."""

import os
import sys
import zipfile

import pytest
from harness import ROOT, Server
from installs import call

BUILD = "import os, platform, sys; from scikit_build_core import build; {}; build.build_wheel(sys.argv[1])"


@pytest.mark.parametrize(
    "reason",
    [
        "sys.platform = 'darwin'; platform.mac_ver = lambda: ('14.0', (), 'arm64')",
        "os.environ['HUTCH_CLIENT_ONLY'] = '1'",
    ],
    ids=["macos", "asked"],
)
def test_the_client_installs_with_no_compiler(cli, tmp_path, reason):
    # With an empty PATH, neither CMake nor a compiler can be found.
    call(sys.executable, "-c", BUILD.format(reason), tmp_path, cwd=ROOT, env={"PATH": ""})
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    code = (
        "import hutch, sys; print(hutch.connect(sys.argv[1]).session('a').run('seq 2').for_model())"
    )
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "HUTCH_TOKEN": ""}
    with Server(cli.home) as server:
        assert call(sys.executable, "-S", "-c", code, server.url, env=env).split() == ["1", "2"]
