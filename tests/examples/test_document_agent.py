"""The document agent: its page in a real browser, its SDKs, and the threat table through it."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from harness import ROOT, eventually
from playwright.sync_api import expect, sync_playwright

sys.path.insert(0, str(ROOT / "examples"))

from document_agent import attack


@contextlib.contextmanager
def service(**variables):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "document_agent", "--port", str(port)]
    env = {**os.environ, "AGENT_MODEL": "", "no_proxy": "127.0.0.1", **variables}
    with subprocess.Popen(command, cwd=ROOT / "examples", env=env) as process:

        def is_up():
            with socket.socket() as caller:
                return caller.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(is_up, 30)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextlib.contextmanager
def visit(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as visitor:
        visitor.get("/")
        yield visitor


def test_the_page(cli, tmp_path):
    subprocess.run(
        ["/usr/bin/python3", ROOT / "examples/demo/make_inputs.py"], cwd=tmp_path, check=True
    )
    (hostile := tmp_path / "<img src=x>.txt").write_text("x")
    with service() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        page = browser.new_context(viewport={"width": 1180, "height": 780}).new_page()
        page.goto(url)
        expect(page.locator("#model")).to_contain_text("recorded script")
        page.set_input_files("#picker", [tmp_path / "sales.xlsx", tmp_path / "brief.docx"])
        expect(page.locator("#uploads li")).to_have_count(2)
        page.fill("#message", "Turn these into a PDF report.")
        page.click("text=Send")
        expect(page.locator("#results")).to_contain_text("report.pdf", timeout=60_000)
        expect(page.locator(".blocked").first).to_contain_text("collector.invalid")
        expect(page.locator("#preview")).to_have_js_property("naturalWidth", 780)
        page.screenshot(path=ROOT / "build/document-agent.png")
        with page.expect_download() as download:
            page.click("#results li:has-text('report.pdf') >> text=download")
        assert download.value.path().read_bytes().startswith(b"%PDF")

        page.set_input_files("#picker", hostile)
        expect(page.locator("#uploads")).to_contain_text(hostile.name)
        page.goto(f"{url}/audit")
        expect(page.locator("li.alarm").first).to_contain_text("to reach the network")
        expect(page.locator("ol")).to_contain_text(hostile.name)
        page.screenshot(path=ROOT / "build/audit-report.png")


def test_visitors_are_apart_and_a_full_disk_is_explained(cli):
    with service() as url, visit(url) as first, visit(url) as second:
        first.put("/uploads/private.html", content=b"<script></script>")
        assert (
            first.get("/files/uploads/private.html").headers["content-type"]
            == "application/octet-stream"
        )
        assert second.get("/files/uploads/private.html").status_code == 404
        assert second.get("/files/%2E%2E/etc/passwd").status_code == 400
        assert httpx.get(f"{url}/state", trust_env=False).status_code == 401

        statuses = [first.put(f"/uploads/{n}", content=bytes(99 << 20)) for n in range(6)]
        assert [response.status_code for response in statuses] == [200] * 5 + [507]
        assert "disk is full" in statuses[-1].text
        assert second.put("/uploads/fine", content=b"x").status_code == 200


def test_it_does_not_start_without_a_sandbox(cli):
    env = {**os.environ, "HUTCH_CGROUP": "/absent"}
    done = subprocess.run(
        [sys.executable, "-m", "document_agent"],
        cwd=ROOT / "examples",
        env=env,
        capture_output=True,
        timeout=60,
        check=False,
    )
    assert done.returncode == 1 and b"no sandbox" in done.stderr


class Endpoint(BaseHTTPRequestHandler):
    """Asks for one command, in either provider's form, and then repeats what it was last told."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        first, arguments = len(messages) <= 2, {"command": "expr 6 '*' 7"}
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": "run_command", "arguments": json.dumps(arguments)},
        }
        use = {"type": "tool_use", "id": "1", "name": "run_command", "input": arguments}
        told = json.dumps(messages[-1])
        reply = {
            "choices": [{"message": {"tool_calls": [call]} if first else {"content": told}}],
            "content": [use if first else {"type": "text", "text": told}],
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_each_sdk_drives_the_sandbox(cli, provider):
    with HTTPServer(("127.0.0.1", 0), Endpoint) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        prefix = provider.upper()
        variables = {
            f"{prefix}_BASE_URL": f"http://127.0.0.1:{endpoint.server_port}",
            f"{prefix}_API_KEY": "unused",
        }
        with service(AGENT_MODEL=f"{provider}:any", **variables) as url, visit(url) as visitor:
            events = [
                json.loads(line) for line in visitor.post("/chat", content="go").text.splitlines()
            ]
        endpoint.shutdown()
    assert events[0]["output"] == "42\n" and "42" in events[1]["text"]


async def test_the_threat_table_holds_by_request_and_by_document(cli):
    found = await attack.findings(attack.Obedient())
    assert all(finding.held for finding in found), found
    assert {finding.row for finding in found} == {
        check["name"] for check in cli.json("verify")["checks"]
    }
    assert [finding.stopped_by for finding in found if finding.route == "document"] == [
        *(
            "mount namespace",
            "filesystem",
            "filesystem",
            "filesystem",
            "command",
            "network namespace",
        ),
        *("user namespace", "filesystem", "syscall", "limit", "limit", "filesystem, limit"),
        *("PID namespace", "no terminal"),
    ]
