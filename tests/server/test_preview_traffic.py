"""What passes between a visitor and a sandbox's web server, and what does not."""

import hashlib
import http.client
import json
import random
import re
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
from harness import PATIENCE, Hutch, Server, eventually
from preview_site import BLOCK
from previewing import PORT, Preview, raw, start_site
from serving import TCP, TOKEN, ask
from websockets.exceptions import InvalidStatus

# The tests share their servers, so they run in one worker.
pytestmark = pytest.mark.xdist_group("preview_traffic")


def shared_site(folder, *arguments, tls=None):
    with Server(folder / "home", *TCP, *arguments, token=TOKEN) as server:
        try:
            yield start_site(server, "s", tls)[1]
        finally:
            Hutch(folder / "home", folder)(
                "session", "delete", "s", env={"HUTCH_HOME": str(folder / "home")}
            )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from shared_site(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def secure_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    authority, context = trustme.CA(), ssl.create_default_context()
    certificate = authority.issue_cert("127.0.0.1", "*.previews.test")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "pem")
    authority.configure_trust(context)
    flags = ("--tls-cert", folder / "pem", "--preview-url", "https://*.Previews.test:443/")
    yield from shared_site(folder, *flags, tls=context)


@pytest.fixture(params=["site", "secure_site"])
def either(request):
    return request.getfixturevalue(request.param)


def seen(preview, **headers):
    return json.loads(preview.visit(**headers).content)["fields"]


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


def test_curl_needs_no_set_up_on_loopback(site, secure_site):
    assert re.fullmatch(r"http://[0-9a-f]{36}\.localhost:\d+/", site.url)
    assert re.fullmatch(r"https://[0-9a-f]{36}\.previews\.test/", secure_site.url)
    answer = subprocess.check_output(["curl", "-sf", "--noproxy", "*", f"{site.url}seen?a=%2F&b"])
    assert json.loads(answer)["path"] == "/seen?a=%2F&b"


def test_one_connection_takes_many_requests_of_each_framing(either):
    requests = [
        ("HEAD", "/blocks?3", 200, str(3 * len(BLOCK)), b""),
        ("GET", "/blocks?1", 200, str(len(BLOCK)), BLOCK),
        ("GET", raw("HTTP/1.0 200 OK\r\n\r\nuntil it closes"), 200, None, b"until it closes"),
        ("GET", raw("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 304 Same\r\n\r\n"), 304, None, b""),
        ("GET", raw("HTTP/1.1 204 None\r\nContent-Length: 2\r\n\r\nxx"), 204, None, b""),
        ("POST", "/echo", 200, None, b""),
    ]
    with either.connection() as connection:
        for method, path, *expected in requests:
            connection.request(method, path)
            response = connection.getresponse()
            assert [
                response.status,
                response.headers["Content-Length"],
                response.read(),
            ] == expected


def test_an_old_client_gets_no_chunks(site):
    request = f"POST /echo HTTP/1.0\r\nHost: {site.host}\r\nContent-Length: 2\r\n\r\nhi"
    assert site.send(request).partition("\r\n\r\n")[2] == "hi"


def test_large_bodies_pass_in_constant_memory(either):
    count, expected, received = 96, hashlib.sha256(), hashlib.sha256()
    for _ in range(count):
        expected.update(BLOCK)
    before = peak_memory(either.server)
    with either.connection() as connection:
        connection.request("GET", f"/blocks?{count}")
        response = connection.getresponse()
        while piece := response.read(1 << 20):
            received.update(piece)
    assert received.digest() == expected.digest()
    for framing in {}, {"Content_Length": count * len(BLOCK)}:
        answer = either.visit("/seen", "PUT", (BLOCK for _ in range(count)), **framing)
        assert json.loads(answer.content)["sha256"] == expected.hexdigest()
    assert peak_memory(either.server) - before < count * len(BLOCK) / 3


def test_a_visitor_that_leaves_ends_its_request(either):
    def finished():
        return either.server.log.read_text().count('"status":203')

    before = finished()
    with either.connection() as connection:
        connection.request("GET", "/endless")
        with connection.getresponse() as response:
            assert response.read(len(BLOCK)) == BLOCK
    eventually(lambda: finished() > before)
    assert either.visit().status == 200


def test_a_response_flows_while_its_request_is_still_being_sent(either):
    with either.connection() as connection:
        connection.putrequest("POST", "/echo")
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders()
        with connection.sock.makefile("rb") as answers:
            while answers.readline() != b"\r\n":
                pass
            for chunk in b"1\r\na\r\n", b"1\r\nb\r\n", b"0\r\n\r\n":
                connection.send(chunk)
                assert answers.read(len(chunk)) == chunk


def test_events_arrive_as_they_are_sent(either):
    with either.connection() as connection:
        connection.request("GET", "/events")
        response = connection.getresponse()
        assert response.readline() == b"data: first\n"
        either.visit("/release")
        assert response.read() == b"\ndata: last\n\n"


def test_a_client_that_asks_first_is_told_to_continue(site):
    head = f"PUT /seen HTTP/1.1\r\nHost: {site.host}\r\nExpect: 100-continue\r\nContent-Length: 2"
    with site.dial() as caller, caller.makefile("rb") as answers:
        caller.sendall(f"{head}\r\nConnection: close\r\n\r\n".encode())
        assert answers.readline() == b"HTTP/1.1 100 Continue\r\n"
        caller.sendall(b"hi")
        assert hashlib.sha256(b"hi").hexdigest().encode() in answers.read()


def test_an_upload_can_be_refused_before_it_has_been_sent(site):
    path = raw("HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n")
    answer = site.send(f"PUT {path} HTTP/1.1\r\nHost: {site.host}\r\nContent-Length: 99\r\n\r\n")
    assert answer.startswith("HTTP/1.1 413") and "Connection: close" in answer


def test_a_websocket_carries_messages_both_ways(either):
    large = random.Random(1).randbytes(4 << 20)
    with either.websocket(origin=either.origin) as socket:
        for message in "hello", large, "":
            socket.send(message)
            assert socket.recv(PATIENCE) == message
    assert socket.close_code == 1000
    with pytest.raises(InvalidStatus, match="403"):
        either.websocket(origin="http://elsewhere.test")


def test_more_requests_at_once_than_a_session_token_may_have(site):
    with ThreadPoolExecutor(80) as pool:
        statuses = set(pool.map(lambda _: site.visit().status, range(160)))
    assert statuses == {200}


def test_the_sandbox_sees_a_browser_on_its_own_loopback(either):
    fields = seen(
        either,
        Origin=either.origin,
        Referer=f"{either.url}page?a",
        Cookie="a=b",
        X_Forwarded_For="192.0.2.1",
        X_Forwarded_Host=either.host,
        Forwarded="for=192.0.2.1",
        Connection="X-Hop",
        X_Hop="1",
        Upgrade="h2c",
        Proxy_Authorization="Basic eDp5",
    )
    assert fields == {
        "host": f"localhost:{PORT}",
        "origin": f"http://localhost:{PORT}",
        "referer": f"http://localhost:{PORT}/page?a",
        "cookie": "a=b",
        "accept-encoding": "identity",
        "connection": "close",
    }
    assert seen(either, Origin=f"{either.origin}.test")["origin"] == f"{either.origin}.test"


def test_the_sandbox_never_gets_a_token_of_the_api(site):
    assert seen(site, Authorization="Bearer its-own")["authorization"] == "Bearer its-own"
    for token in TOKEN, ask(site.server, "POST", "/v1/sessions/s/token")[1]["token"]:
        assert "authorization" not in seen(site, Authorization=f"Bearer {token}")


def test_a_response_acts_only_on_its_own_origin(site):
    fields = [
        "Set-Cookie: domain=1; Path=/; dOmain = localhost; HttpOnly; Domain=.localhost",
        "Set-Cookie: b=2",
        "Referrer-Policy: unsafe-url",
        "Connection: Referrer-Policy",
        "Connection: X-Hop",
        "X-Hop: 1",
        'Clear-Site-Data: "cookies"',
        "X-Accel-Redirect: /internal",
        'Alt-Svc: h2=":1"',
        "Content-Length: 0",
    ]
    response = site.visit(raw("HTTP/1.1 200 OK\r\n" + "\r\n".join(fields) + "\r\n\r\n"))
    assert sorted(response.getheaders()) == [
        ("Content-Length", "0"),
        ("Referrer-Policy", "same-origin"),
        ("Set-Cookie", "b=2"),
        ("Set-Cookie", "domain=1; Path=/; HttpOnly"),
        ("X-Robots-Tag", "noindex, nofollow"),
    ]


def test_a_redirect_to_the_servers_own_address_stays_in_the_preview(site):
    def location(url, **headers):
        path = raw(f"HTTP/1.1 302 Found\r\nLocation: {url}\r\n\r\n")
        return site.visit(path, **headers).headers["Location"]

    for start in "http://localhost", "http://127.0.0.1", "//0.0.0.0", "HTTP://[::1]":
        assert location(f"{start}:{PORT}/a?B") == f"{site.url}a?B"
    for url in "/a", f"http://localhost:{PORT}1/", f"https://elsewhere.test:{PORT}/":
        assert location(url) == url
    forwarded = f"{site.secret}.localhost:1234"
    assert location(f"http://localhost:{PORT}/", Host=forwarded) == f"http://{forwarded}/"


@pytest.mark.parametrize(
    "response",
    [
        "",
        "SSH-2.0\r\n\r\n",
        "HTTP/1.1 000 None\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nA: b\nSet-Cookie: c=d; Domain=localhost\r\n\r\n",
        "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\n" * 17 + "HTTP/1.1 200 OK\r\n\r\n",
    ],
    ids=["none", "other", "status", "lengths", "framings", "line", "upgrade", "interim"],
)
def test_a_malformed_response_is_not_passed_on(site, response):
    answer = site.visit(raw(response))
    assert answer.status == 502 and b"gave no usable answer" in answer.content


def test_a_response_cannot_answer_the_next_request(site):
    twice = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged" * 2
    answers = site.send(
        f"GET {raw(twice)} HTTP/1.1\r\nHost: {site.host}\r\n\r\n"
        "GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    )
    assert answers.count("forged") == 1 and answers.endswith('{"ok":true}')


def test_a_response_that_is_cut_short_does_not_look_whole(site):
    for rest in "Content-Length: 9\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n":
        with pytest.raises(http.client.IncompleteRead):
            site.visit(raw(f"HTTP/1.1 200 OK\r\n{rest}"))


def test_nothing_follows_an_upgrade_that_was_refused(site):
    answers = site.send(
        f"GET /seen HTTP/1.1\r\nHost: {site.host}\r\nUpgrade: websocket\r\n\r\n"
        "GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    )
    assert answers.count("HTTP/1.1 200") == 1 and '"ok"' not in answers


def test_an_ambiguous_request_is_refused(site):
    for start in (
        f"GET /health HTTP/1.1\r\nHost: localhost\r\nHost: {site.host}",
        f"GET http://localhost/health HTTP/1.1\r\nHost: {site.host}",
        f"CONNECT localhost:{PORT} HTTP/1.1\r\nHost: {site.host}",
        f"PUT /seen HTTP/1.1\r\nHost: {site.host}\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
    ):
        assert site.send(f"{start}\r\nConnection: close\r\n\r\n").startswith("HTTP/1.1 400")


def test_previews_and_the_api_do_not_reach_each_other(site):
    operator = {"Authorization": f"Bearer {TOKEN}"}
    assert site.visit("/v1/sessions", Host="localhost", **operator).status == 200
    assert (
        site.visit("/v1/sessions", Host="localhost", Origin=site.origin, **operator).status == 403
    )
    for host in site.host, f"{site.secret.upper()}.LOCALHOST.":
        assert b"File not found" in site.visit("/v1/sessions", Host=host, **operator).content
    for host in "other.localhost", f"a.{site.host}", site.host[1:], ".localhost":
        answer = site.visit("/v1/sessions", Host=host, **operator)
        assert (answer.status, answer.content[:26]) == (404, b"hutch: there is no preview")


def test_a_port_with_no_server_gets_a_plain_answer(site):
    answer = Preview(site.server, "s", port=9).visit()
    assert (answer.status, answer.headers.get_content_type()) == (502, "text/plain")
    assert b"nothing is listening on port 9 in the sandbox" in answer.content
