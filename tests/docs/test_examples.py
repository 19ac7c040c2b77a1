"""Every example in the docs. C++ is run by tests/install, and `sh` blocks, which build, by CI itself."""

import json
import os
import re
import subprocess
import sys

import pytest
from harness import BIN, ROOT, Server

PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = [
        (page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)) for page in PAGES
    ]
    return pytest.mark.parametrize(
        "text", [pytest.param(t, id=page.stem) for page, texts in found for t in texts]
    )


@pytest.fixture
def call(cli, workspace):
    def run(*command, input="", **variables):
        env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", **variables}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=workspace, env=env, input=input, check=False, **options)

    return run


@blocks("bash")
def test_shell(call, text):
    assert (done := call("bash", "-ec", text)).returncode == 0, done.stdout


@blocks("console")
def test_transcript(call, text):
    command, output = text.removeprefix("$ ").split("\n", 1)
    assert call("bash", "-c", command).stdout == output


@blocks("python")
def test_python(call, text):
    assert (done := call(sys.executable, "-c", text)).returncode == 0, done.stdout


@blocks("toml")
def test_policy(cli, text):
    assert cli.run("-p", cli.policy(text), "true", env={"API_TOKEN": "unused"})["exit_code"] == 0


@blocks("json")
def test_mcp_configuration(call, text):
    server = json.loads(text)["mcpServers"]["hutch"]
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    assert json.loads(call(server["command"], *server["args"], input=ping).stdout)["result"] == {}


@blocks("js")
def test_javascript(cli, call, workspace, text):
    (workspace / "node_modules").mkdir()
    (workspace / "node_modules/hutch").symlink_to(ROOT / "typescript")
    with Server(cli.home) as server:
        assert call(
            "node", "--input-type=module", "-e", text, HUTCH_URL=server.url
        ).stdout.startswith("2 ")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
