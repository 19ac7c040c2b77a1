"""Every example in the docs. C++ is run by tests/install, and `sh` blocks, which build, by CI itself."""

import json
import re
import sys

import pytest
from harness import ROOT, Server
from manual import PAGES, WALKTHROUGHS, check_transcript, code_blocks


def blocks(language):
    """Each block that stands alone. test_walkthroughs.py runs those that build on one another."""
    found = [
        pytest.param(text, id=page.stem)
        for page in PAGES
        for kind, text in code_blocks(page.read_text())
        if kind == language and page not in WALKTHROUGHS
    ]
    return pytest.mark.parametrize("text", found)


@blocks("bash")
def test_shell(call, text):
    assert (done := call("bash", "-ec", text)).returncode == 0, done.stdout


@blocks("console")
def test_transcript(call, text):
    check_transcript(call, text)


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
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_worked_operation_is_the_real_one():
    page = (ROOT / "docs/developing.md").read_text()
    quoted = re.findall(r"^ +\| `([\w/.]+\.(?:py|ts))` \| `(.*)` \|$", page, re.M)
    assert quoted
    quoted.append(("src/service/api/file_rows.cpp", re.search(r"```cpp\n(.*?)```", page, re.S)[1]))
    for path, code in quoted:
        assert " ".join(code.split()) in " ".join((ROOT / path).read_text().split()), path
