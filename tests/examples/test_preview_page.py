"""A preview as a visitor meets it, in Chromium."""

from http.server import ThreadingHTTPServer
from threading import Thread

import browsing
import pytest
from playwright.sync_api import expect
from preview_site import Handler
from previewing import Preview, raw, start_site
from serving import TOKEN, serve

PAGE = '<!doctype html><p id="said"></p><script src="/app.js"></script>'
SCRIPT = """
const socket = new WebSocket(`ws://${location.host}/socket`);
socket.onopen = () => socket.send("hello through the socket");
socket.onmessage = (event) => { document.querySelector("#said").textContent = event.data; };
"""
READ = """([url, headers]) =>
    fetch(url, {headers}).then((answer) => answer.text(), () => "blocked")"""
READ_FRAME = """(url) => new Promise((done) => {
    const frame = document.createElement("iframe");
    frame.onload = () => done(frame.contentDocument?.body.textContent ?? "blocked");
    frame.src = url;
    document.body.append(frame);
})"""


@pytest.fixture
def elsewhere():
    """The origin of an ordinary site, which is not a preview."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        Thread(target=site.serve_forever).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Chromium, which may also reach names under localhost. It takes them for loopback."""
    flags = [f.replace("EXCLUDE localhost", "EXCLUDE *.localhost") for f in browsing.FLAGS]
    monkeypatch.setattr(browsing, "FLAGS", flags)
    with browsing.browser(tmp_path / "profile") as opened:
        yield opened


def test_a_page_works_and_reads_neither_the_api_nor_another_preview(cli, elsewhere, page):
    with serve(cli, "--allow-origin", elsewhere) as server:
        box, preview = start_site(server, "s")
        other = Preview(server, "s")
        box.files.write("index.html", PAGE)
        box.files.write("app.js", SCRIPT)
        box.files.write("canary.txt", "canary")
        api = [f"{server.url}/v1/sessions", {"Authorization": f"Bearer {TOKEN}"}]

        # The controls: an allowed page can read the API, and a preview can read itself.
        page.goto(f"{elsewhere}/seen")
        assert '"sessions"' in page.evaluate(READ, api)
        page.goto(other.url)
        page.evaluate("localStorage.kept = 'canary'")
        page.evaluate(
            READ, [raw("HTTP/1.1 200 OK\r\nSet-Cookie: a=b; Domain=localhost\r\n\r\n"), {}]
        )
        assert page.evaluate("document.cookie") == "a=b"
        assert page.evaluate(READ, [f"{other.url}canary.txt", {}]) == "canary"
        assert page.evaluate(READ_FRAME, f"{other.url}canary.txt") == "canary"

        page.goto(preview.url)
        expect(page.locator("#said")).to_have_text("hello through the socket")
        assert page.evaluate(READ, api) == "blocked"
        assert page.evaluate(READ_FRAME, f"{server.url}/health") == "blocked"
        assert "File not found" in page.evaluate(READ, ["/v1/sessions", api[1]])
        assert page.evaluate(READ, [f"{other.url}canary.txt", {}]) == "blocked"
        assert page.evaluate(READ_FRAME, f"{other.url}canary.txt") == "blocked"
        assert page.evaluate("[document.cookie, localStorage.length]") == ["", 0]

        # A link to another site does not give the address away, though a link within it has one.
        assert '"referer"' in page.evaluate(READ, ["/seen", {}])
        page.evaluate("(url) => { location = url }", f"{elsewhere}/seen")
        expect(page.locator("body")).to_contain_text('"fields"')
        assert preview.secret not in page.content()
