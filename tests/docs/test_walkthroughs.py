"""The tutorial and each recipe, followed from top to bottom as they are printed."""

import json
import os
import re

import pytest
import trustme
from manual import RECIPES, TUTORIAL, code_blocks, follow
from proxy_launcher import ProxyLauncher
from tiny_registry import write_registry
from upstreams import upstream

REGISTRY_HOST, REGISTRY_PORT = "packages.example.com", "8443"
SECTIONS = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", RECIPES.read_text(), re.M))


@pytest.fixture
def registry_port(tmp_path, monkeypatch):
    """A registry on loopback. The proxy resolves the recipe's host name to it, and no other name."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")):
            monkeypatch.delenv(name)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    proxy = ProxyLauncher(tmp_path / "helpers", [REGISTRY_HOST])
    monkeypatch.setenv("HUTCH_HELPERS", str(proxy.directory))
    with upstream(tmp_path / "site", authority.issue_cert(REGISTRY_HOST)) as server:
        write_registry(tmp_path / "site", f"https://{REGISTRY_HOST}:{server.port}")
        yield str(server.port)


def test_the_tutorial(cli, call, workspace):
    follow(call, workspace, TUTORIAL.read_text())
    assert "<html" in (workspace / "audit.html").read_text()
    assert cli.json("session", "list")["sessions"] == []


@pytest.mark.parametrize("title", SECTIONS)
def test_a_recipe(request, call, workspace, title):
    text = SECTIONS[title]
    assert "```console" in text, "A recipe has to show its result."
    if REGISTRY_HOST in text:
        text = text.replace(REGISTRY_PORT, request.getfixturevalue("registry_port"))
    follow(call, workspace, text)


def test_the_editors_configuration_reaches_the_project(call, workspace):
    blocks = dict(code_blocks(SECTIONS["An editor on your own project"]))
    (workspace / "hutch.toml").write_text(blocks["toml"])
    server = json.loads(blocks["json"])["mcpServers"]["hutch"]
    tool = {"name": "run_command", "arguments": {"command": "pwd >where"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
    done = call(server["command"], *server["args"], input=json.dumps(message) + "\n")
    assert (workspace / "where").read_text() == f"{workspace}\n", done.stdout


def test_a_wrong_transcript_fails(call, workspace):
    with pytest.raises(AssertionError):
        follow(call, workspace, "```console\n$ echo one\none\n$ echo two\nthree\n```\n")
