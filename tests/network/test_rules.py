"""What the proxy lets through, what it adds, and what it refuses."""

import os
import signal

import pytest
from harness import blocked, eventually, python
from networks import CREDENTIAL
from upstreams import upstream

everywhere = pytest.mark.everywhere

STATUS = "curl -s -o /dev/null -w '%{http_code} ' --path-as-is"
NARROW = 'methods = ["GET"]\npaths = ["/v1/*"]'


def requests_in(cli, session):
    return [r for r in cli.json("audit", session)["records"] if r["event"] == "network"]


@pytest.mark.parametrize("profile", ["default", "strict"])
def test_only_allowed_hosts_are_reached(cli, net, profile):
    policy = cli.policy(f'profile = "{profile}"\n' + net.rule() + net.rule("*.FILES.test"))
    urls = [net.http, net.https, net.http.replace("api.test", "A.files.TEST.")]
    result = cli.run("-s", "s", "-p", policy, "; ".join(f"{STATUS} {url}/v1/x" for url in urls))
    assert (result["stdout"], result["blocked"]) == ("200 200 200 ", [])

    other = net.http.replace("api", "other")
    result = cli.run("-s", "s", f"curl -s {other}/v1/x; curl -s https://api.test:1/")
    assert result["stdout"].startswith("hutch: This host is not on the sandbox's allowlist")
    assert blocked(result) == [
        ("network", "request", f"GET {other[7:]}/v1/x"),
        ("network", "connect", "api.test:1"),
    ]
    assert len(net.plain.seen) == 2
    logged = requests_in(cli, "s")
    assert [r["allowed"] for r in logged] == [True] * 3 + [False] * 2
    assert all(r["received_bytes"] > 0 for r in logged[:3])


@everywhere
def test_a_program_that_ignores_the_proxy_reaches_nothing(cli, net):
    line = f"curl -s --noproxy '*' {net.http}/v1; curl -s http://127.0.0.1:{net.plain.port}/v1; wc -l </proc/net/route"
    result = cli.run("-p", cli.policy(net.rule()), line)
    assert int(result["stdout"]) <= 1 and not net.plain.seen
    assert blocked(result) == [("network", "resolve", "api.test")]


@pytest.mark.parametrize(
    "host", ["api.test", "127.0.0.1", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]"]
)
def test_a_private_address_needs_its_rule_to_say_so(cli, net, host):
    request = (
        f"GET http://{host}:{net.plain.port}/v1 HTTP/1.1\r\nHost: {host}:{net.plain.port}\r\n\r\n"
    )
    job = python(
        f"import socket; s = socket.create_connection(('127.0.0.1', 3128)); s.send({request.encode()}); print(s.recv(12))"
    )
    for private, status in ("true", "200"), ("false", "403"):
        policy = cli.policy(
            net.rule("api.test", private=private) + net.rule("127.0.0.1", private=private)
        )
        assert status in cli.run("-p", policy, *job)["stdout"]
    assert len(net.plain.seen) == 1


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_every_request_on_a_connection_is_checked_after_normalising(cli, net, scheme):
    paths = {
        "/v1/a": 200, "/%761/a?q=/../": 200, "/admin/../v1/b": 200, "/admin": 403, "/v1/../admin": 403,
        "/v1/%2e%2e/admin": 403, "/v1/..%2fadmin": 403, "/v1/%252e%252e/admin": 403, "/v1/..;/admin": 403,
    }  # fmt: skip
    url = getattr(net, scheme)
    line = "curl -s -w '%{stderr}%{http_code} ' --path-as-is " + " ".join(
        f"'{url}{path}'" for path in paths
    )
    result = cli.run(
        "-p", cli.policy(net.rule(extra=NARROW)), f"{line}; {STATUS} -d x {url}/v1/a >&2"
    )
    assert list(map(int, result["stderr"].split())) == [*paths.values(), 403]
    assert [path for _, path, _ in net.plain.seen + net.secure.seen] == [
        "/v1/a",
        "/%761/a?q=/../",
        "/v1/b",
    ]


@pytest.mark.parametrize("extra", ["", NARROW])
def test_the_names_must_agree(cli, net, extra):
    port, policy = net.secure.port, cli.policy(net.rule(extra=extra))
    fronted = (
        f"curl -s --connect-to other.test:{port}:api.test:{port} https://other.test:{port}/v1/a"
    )
    result = cli.run("-p", policy, f"{fronted}; {STATUS} -H 'Host: other.test' {net.http}/v1/a")
    assert result["stdout"] == "403 " and "TLS server name" in result["blocked"][0]["hint"]
    if extra:
        assert (
            cli.ok("run", "-p", policy, f"{STATUS} -H 'Host: other.test' {net.https}/v1/a")
            == "403 "
        )
    assert not net.plain.seen and not net.secure.seen


@everywhere
def test_a_credential_is_added_on_the_way_and_is_nowhere_else(cli, net):
    policy = cli.policy(net.rule(extra=CREDENTIAL) + net.rule("other.test"))
    other = net.https.replace("api", "other")
    line = f"""curl -sf -H 'authorization: mine' {net.https}/v1 {other}/v1 {net.http}/v1
        cat /proc/*/environ; grep -rs -e real-secret -e 'PRIVATE KEY' /etc/hutch /workspace ~ /tmp"""
    result = cli.run("-s", "s", "-p", policy, line)
    sent = [headers.get_all("Authorization") for _, _, headers in net.secure.seen + net.plain.seen]
    assert sent == [["Bearer the-real-secret"], ["mine"], ["Bearer the-real-secret"]]
    stored = b"".join(path.read_bytes() for path in cli.home.rglob("*") if path.is_file())
    assert "the-real-secret" not in str(result) and b"the-real-secret" not in stored
    assert "PATH=" in result["stdout"] and "PRIVATE KEY" not in result["stdout"]
    assert "API_TOKEN" in cli.error("run", "-s", "s", "true", env={"API_TOKEN": ""})["message"]


def test_a_credential_in_a_file_rotates_and_needs_a_verified_server(cli, net, tmp_path):
    credential = f'credential = {{ header = "X-Key", from_file = "{tmp_path}/key" }}'
    (tmp_path / "key").write_text("one\n")
    cli.ok("session", "create", "s", "-p", cli.policy(net.rule("*.test", credential)))
    cli.ok("session", "start", "s")
    for key in "one", "\ufefftwo\r\n":
        (tmp_path / "key").write_text(key)
        cli.ok("run", "-s", "s", f"curl -sf {net.https}/v1")
    assert cli.ok("run", "-s", "s", f"{STATUS} {net.https.replace('api', 'wrong')}/v1") == "502 "
    assert [headers["X-Key"] for _, _, headers in net.secure.seen] == ["one", "two"]


def test_a_host_that_needs_no_inspection_is_tunnelled_untouched(cli, net):
    line = f"curl -sv {net.https}/v1 2>&1 | grep issuer"
    assert "trustme" in cli.ok("run", "-p", cli.policy(net.rule()), line)
    assert "hutch" in cli.ok("run", "-p", cli.policy(net.rule(extra='methods = ["GET"]')), line)


@pytest.mark.parametrize(
    ("scheme", "extra"), [("http", ""), ("https", ""), ("https", 'methods = ["GET"]')]
)
def test_responses_stream_and_tighten_cuts_them_off(cli, net, scheme, extra):
    line = f"curl -sN {getattr(net, scheme)}/stream"
    with cli.spawn("run", "-s", "s", "-p", cli.policy(net.rule(extra=extra)), line) as process:
        assert process.stdout.readline() == b"first\n"
        cli.ok("session", "tighten", "s", "-p", cli.policy("network.allow = []"))
        assert (process.stdout.read(), process.wait() != 0) == (b"", True)
    assert (
        cli.error("session", "tighten", "s", "-p", cli.policy(net.rule()))["code"]
        == "policy_conflict"
    )


def test_the_hosts_own_proxy_is_used(cli, net):
    with upstream(net.site) as parent:
        url = f"http://me:p%40ss@127.0.0.1:{parent.port}"
        env = {"http_proxy": url, "https_proxy": url, "no_proxy": ".files.test"}
        line = f"curl -sf {net.http}/v1 {net.https}/v1 {net.http.replace('api', 'a.files')}/v1; env"
        assert "p%40ss" not in cli.ok("run", "-p", cli.policy(net.rule("*.test")), line, env=env)
    assert [(method, path) for method, path, _ in parent.seen] == [
        ("GET", f"{net.http}/v1"),
        ("CONNECT", net.https[8:]),
    ]
    assert {headers["Proxy-Authorization"] for _, _, headers in parent.seen} == {
        "Basic bWU6cEBzcw=="
    }
    assert (len(net.plain.seen), len(net.secure.seen)) == (1, 1)


@pytest.mark.parametrize(
    "fields",
    [
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip",
        "Host: api.test",
        "X: " + "x" * 40000,
    ],
    ids=["two-lengths", "odd-coding", "two-hosts", "huge"],
)
def test_an_ambiguous_or_huge_request_is_refused(cli, net, fields):
    request = (
        f"POST {net.http}/v1 HTTP/1.1\r\nHost: {net.http[7:]}\r\n{fields}\r\n\r\n0\r\n\r\n".encode()
    )
    job = python(
        f"import socket; s = socket.create_connection(('127.0.0.1', 3128)); s.sendall({request}); print(s.recv(12))"
    )
    assert "403" in cli.run("-p", cli.policy(net.rule()), *job)["stdout"] and not net.plain.seen


@everywhere
def test_the_proxy_is_confined_and_its_death_closes_the_network(cli, net):
    cli.ok("run", "-s", "plain", "--background", "sleep 600")
    assert not net.proxy.pids()
    cli.ok("run", "-s", "s", "-p", cli.policy(net.rule()), "--background", "sleep 600")
    (proxy,) = net.proxy.pids()
    with open(f"/proc/{proxy}/status") as file:
        status = dict(line.split(None, 1) for line in file if len(line.split()) > 1)
    assert (status["Seccomp:"], int(status["CapEff:"], 16), status["Uid:"].split()[0]) == (
        "2\n",
        0,
        str(os.geteuid() or 65534),
    )
    assert cli.run("-s", "s", f"curl -sf {net.http}/v1")["exit_code"] == 0
    os.kill(proxy, signal.SIGKILL)
    eventually(lambda: cli.run("-s", "s", f"curl -sf {net.http}/v1")["exit_code"] == 7)


@pytest.mark.parametrize("path", ["/v1/close", "/v1/wait"])
def test_a_refusal_during_an_upload_reaches_the_client(cli, net, path):
    puts = "; ".join(
        f"{STATUS} -m 60 -H Expect: -T big {url}{path}" for url in (net.http, net.https)
    )
    policy = cli.policy(net.rule(extra='paths = ["/v1/*"]'))
    assert cli.run("-p", policy, f"truncate -s 60M big; {puts}")["stdout"] == "413 413 "


def test_an_abandoned_stream_is_let_go_and_logged(cli, net):
    cli.ok("run", "-s", "s", "-p", cli.policy(net.rule()), "--background", "sleep 600")
    job = python(f"import urllib.request as web; print(web.urlopen('{net.http}/stream').read(5))")
    assert cli.run("-s", "s", *job)["stdout"] == "b'first'\n"
    assert eventually(lambda: requests_in(cli, "s"))[0]["received_bytes"] == 6


def test_a_path_has_to_match_however_a_server_reads_its_slashes(cli, net):
    line = "; ".join(f"{STATUS} {net.http}{path}" for path in ("/v1%2fx", "//v1/x", "/v1/@a%2fb"))
    assert cli.run("-p", cli.policy(net.rule(extra=NARROW)), line)["stdout"] == "403 403 200 "
