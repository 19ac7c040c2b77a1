"""A network for tests, which has only servers of their own."""

import os
from types import SimpleNamespace

import pytest
import trustme
from proxy_launcher import ProxyLauncher
from upstreams import upstream

CREDENTIAL = 'credential = { header = "Authorization", prefix = "Bearer ", from_env = "API_TOKEN" }'


@pytest.fixture
def net(cli, tmp_path, monkeypatch):
    """Two servers, and a hutch for which the names under .test, and no others, lead to them."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    names = ["api.test", "a.files.test", "other.test", "wrong.test"]
    proxy = ProxyLauncher(tmp_path / "helpers", names)
    monkeypatch.setenv("HUTCH_HELPERS", str(proxy.directory))
    (site := tmp_path / "site").mkdir()
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("API_TOKEN", "the-real-secret")

    certificate = authority.issue_cert("api.test", "*.files.test", "other.test")
    with upstream(site) as plain, upstream(site, certificate) as secure:

        def rule(host="api.test", extra="", private="true"):
            ports = f"[{plain.port}, {secure.port}]"
            return f'[[network.allow]]\nhost = "{host}"\nports = {ports}\nprivate = {private}\n{extra}\n'

        yield SimpleNamespace(
            plain=plain, secure=secure, site=site, rule=rule, proxy=proxy,
            http=f"http://api.test:{plain.port}", https=f"https://api.test:{secure.port}",
        )  # fmt: skip
        # A sanitizer's report can come as late as the proxy's exit.
        for session in cli.json("session", "list")["sessions"]:
            cli.ok("session", "stop", session["id"])
    assert not (printed := proxy.log.read_text()), printed
