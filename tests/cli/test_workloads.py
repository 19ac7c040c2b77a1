"""Ordinary work just works, and even the closest watching has nothing to say about it."""

import pytest
from harness import ROOT

WORKLOADS = sorted((ROOT / "tests/workloads").glob("*.sh"))
STRICT = ["pandas-xlsx", "calc-recalc", "docx-pdf-text", "node-fs-crypto", "numpy-matmul"]


@pytest.mark.parametrize("level", ["standard", "full"])
@pytest.mark.parametrize("script", WORKLOADS, ids=lambda path: path.stem)
def test_default_profile(cli, script, level):
    result = cli.run("-p", cli.policy(f'[audit]\nlevel = "{level}"'), script.read_text())
    assert (result["exit_code"], result["blocked"]) == (0, []), result


@pytest.mark.parametrize("name", STRICT)
def test_strict_profile(cli, name):
    script = (ROOT / f"tests/workloads/{name}.sh").read_text()
    result = cli.run("-p", cli.policy('profile = "strict"\n[audit]\nlevel = "full"'), script)
    assert (result["exit_code"], result["blocked"]) == (0, []), result
