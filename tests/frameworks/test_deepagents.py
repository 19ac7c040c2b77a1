"""LangChain's own conformance suite for sandboxes."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from hutch.integrations.deepagents import HutchSandbox

# These disagree with code that every sandbox inherits from deepagents' own BaseSandbox.
DISAGREEMENTS = {
    "test_write_existing_file_fails": "its write overwrites",
    "test_glob_with_directories": "its glob leaves directories out",
    **dict.fromkeys(
        [
            "test_glob",
            "test_glob_basic_pattern",
            "test_glob_hidden_files_explicitly",
            "test_glob_with_character_class",
            "test_glob_with_question_mark",
        ],
        "its glob gives absolute paths",
    ),
}


class TestHutchSandbox(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def expect_disagreements(self, request):
        if reason := DISAGREEMENTS.get(request.node.originalname):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))

    @pytest.fixture(scope="class")
    def sandbox(self, tmp_path_factory):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HUTCH_HOME", str(tmp_path_factory.mktemp("home")))
            with HutchSandbox() as backend:
                yield backend


def test_a_server_started_in_one_call_is_there_in_the_next(cli):
    with HutchSandbox() as backend:
        backend.execute("echo page >index.html; python3 -m http.server 8000 &")
        fetch = "curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8000"
        assert backend.execute(fetch).output == "page\n"
