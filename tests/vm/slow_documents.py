"""LibreOffice takes minutes in an emulated guest."""

from harness import ROOT
from machines import in_vm


def test_a_word_file_becomes_a_pdf_with_the_same_text(cli):
    policy = cli.policy(in_vm('limits.timeout = "12m"'))
    script = (ROOT / "tests/workloads/docx-pdf-text.sh").read_text()
    result = cli.run("-p", policy, script, timeout=800)
    assert (result["exit_code"], result["blocked"]) == (0, []), result
