"""Building with fewer libraries than this machine has."""

import subprocess

import pytest
from harness import ROOT
from installs import call, needed_libraries

START_PATH = ["hutch", "hutch-keeper", "hutch-init"]


def without(*libraries):
    """A wrapper for a command, which finds these static libraries empty."""
    paths = [call("c++", f"-print-file-name={library}").strip() for library in libraries]
    binds = "".join(f"mount --bind /dev/null {path}; " for path in paths)
    return ["unshare", "--mount", "sh", "-ec", binds + 'exec "$@"', "sh"]


def configure(directory):
    return ["cmake", "-S", ROOT, "--preset", "release", "-B", directory, "-DHUTCH_TESTS=OFF"]


@pytest.mark.parametrize("program", [*START_PATH, "hutch-enter", "hutch-probe"])
def test_the_programs_of_a_start_are_static(program):
    assert needed_libraries(ROOT / "build/release/bin" / program) == set()


@pytest.mark.root
def test_it_builds_and_runs_without_static_libarchive_and_libmd(cli):
    # Beside the release build, so that ccache has every object.
    build, wrapper = ROOT / "build/no-static", without("libarchive.a", "libmd.a")
    (build / "CMakeCache.txt").unlink(missing_ok=True)
    call(*wrapper, *configure(build))
    call(*wrapper, "nice", "cmake", "--build", build, "--target", *START_PATH)
    assert any("libarchive" in library for library in needed_libraries(build / "bin/hutch"))
    assert needed_libraries(build / "bin/hutch-init") == set()

    cli.program = str(build / "bin/hutch")
    cli.ok("session", "create", "kept")
    assert cli.run("--session", "kept", "whoami")["stdout"] == "agent\n"


@pytest.mark.root
@pytest.mark.parametrize("library", ["libc.a", "libstdc++.a"])
def test_the_build_names_the_static_library_that_init_needs(tmp_path, library):
    command = [*without(library), *configure(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "dnf install glibc-static libstdc++-static" in done.stderr
    # Once it is installed, the same directory configures.
    call(*configure(tmp_path))
