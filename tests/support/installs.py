"""What the tests of building and installing share."""

import shutil
import subprocess

import pytest
import trustme
from harness import ROOT

needs_micromamba = pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")


def call(*command, **options):
    return subprocess.check_output(
        list(map(str, command)), text=True, stdin=subprocess.DEVNULL, **options
    )


def check_document_job(program, directory):
    assert "Total: 57,000" in call(ROOT / "examples/demo/run", program, directory, cwd="/")
    assert (directory / "report.pdf").read_bytes().startswith(b"%PDF")


def needed_libraries(program):
    lines = call("readelf", "--dynamic", program).splitlines()
    return {line.split("[")[1].rstrip("]") for line in lines if "(NEEDED)" in line}


def prepare_tls_check(directory):
    """Puts check-tls in `directory`, with the certificates that it expects beside it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    return shutil.copy(ROOT / "tests/install/check-tls", directory)
