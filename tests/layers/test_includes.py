"""The build refuses an include from a folder that src/CMakeLists.txt does not name."""

import subprocess

import pytest
from harness import ROOT, write_files

# Three layers, in a project that is built with hutch's own CMake functions.
PROJECT = f"""cmake_minimum_required(VERSION 3.22)
project(layers CXX)
add_library(tl::expected INTERFACE IMPORTED)
function(hutch_use_precompiled)
endfunction()
include("{ROOT}/cmake/Folders.cmake")
hutch_folder(base/low)
hutch_folder(middle USES base/low)
hutch_folder(top USES ${{TOP_USES}})
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds the project with `line` in one file of its top layer."""
    source = tmp_path_factory.mktemp("layers")
    write_files(source, {
        "CMakeLists.txt": PROJECT,
        "cmake": ROOT / "cmake",
        "src/base/low/low.hpp": "",
        "src/middle/middle.hpp": '#include "base/low/low.hpp"\n',
    })  # fmt: skip

    def attempt(line, file="top.cpp", uses="middle"):
        write_files(source / "src/top", {"top.cpp": "", "top.hpp": "", file: line + "\n"})
        script = 'cmake -G Ninja -B build -DTOP_USES="$0" && cmake --build build --clean-first'
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["sh", "-c", script, uses], cwd=source, check=False, **options)
        return done.returncode, " ".join(done.stdout.split())

    return attempt


@pytest.mark.parametrize("file", ["top.cpp", "top.hpp"])
@pytest.mark.parametrize("line", ['#include "base/low/low.hpp"', " # include <base/low/low.hpp>"])
def test_a_folder_that_is_only_used_indirectly_has_to_be_named(build, line, file):
    status, output = build(line, file)
    assert status != 0 and "includes base/low/low.hpp, but top does not use that folder" in output
    status, output = build(line, file, uses="middle;base/low")
    assert status == 0, output


@pytest.mark.parametrize(
    "line",
    [
        '#include "../base/low/low.hpp"',
        '#include "middle/../base/low/low.hpp"',
        '#\tinclude\t"base/low/low.hpp"',
    ],
)
def test_another_spelling_is_no_way_round(build, line):
    status, output = build(line)
    assert status != 0 and "but top does not use that folder" in output


def test_a_folder_cannot_name_one_that_is_not_beneath_it(build):
    status, output = build("", uses="higher")
    assert status != 0 and "top cannot use higher" in output
