"""A whole build with Ubuntu 22.04's toolchain. `./dev test toolchains` runs it."""

import os
import sys

from harness import ROOT
from installs import call, check_document_job, needed_libraries


def test_ubuntu_22_04s_toolchain_builds_programs_that_work(cli, tmp_path):
    call(ROOT / "scripts/old-toolchain", build := ROOT / "build/old", "-DCMAKE_BUILD_TYPE=Release")
    call("ninja", "-C", build)
    assert "GCC: (Debian 11." in call("readelf", "--string-dump=.comment", build / "bin/hutch")
    assert needed_libraries(build / "bin/hutch") == set()
    call(build / "bin/hutch", "verify")
    check_document_job(build / "bin/hutch", tmp_path / "job")

    # Boost parses all HTTP, in the proxy and in the server.
    env = {**os.environ, "HUTCH_TEST_BIN": str(build / "bin")}
    suites = ["tests/network/test_rules.py", "tests/server/test_http.py"]
    plugins = ["-p", "pytest_asyncio.plugin"]
    call(sys.executable, "-m", "pytest", "-q", *plugins, *suites, cwd=ROOT, env=env)
