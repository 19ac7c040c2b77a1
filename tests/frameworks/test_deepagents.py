"""LangChain's own conformance suite for sandboxes."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from hutch.integrations.deepagents import HutchSandbox


class TestHutchSandbox(SandboxIntegrationTests):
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
