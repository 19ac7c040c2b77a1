import os
from types import SimpleNamespace

import pytest
import trustme
from upstreams import upstream


@pytest.fixture
def net(cli, tmp_path, monkeypatch):
    """Two servers, and a hutch for which the names under .test, and no others, lead to them."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "hosts").write_text(
        "127.0.0.1 localhost api.test a.files.test other.test wrong.test\n"
    )
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    (site := tmp_path / "site").mkdir()
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("API_TOKEN", "the-real-secret")
    binds = "".join(
        f"mount --bind {tmp_path}/{name} /etc/{name}; " for name in ("hosts", "nsswitch.conf")
    )
    cli.wrapper = ["unshare", "--mount", "sh", "-ec", binds + 'exec "$@"', "sh"]

    certificate = authority.issue_cert("api.test", "*.files.test", "other.test")
    with upstream(site) as plain, upstream(site, certificate) as secure:

        def rule(host="api.test", extra="", private="true"):
            ports = f"[{plain.port}, {secure.port}]"
            return f'[[network.allow]]\nhost = "{host}"\nports = {ports}\nprivate = {private}\n{extra}\n'

        yield SimpleNamespace(
            plain=plain, secure=secure, site=site, rule=rule,
            http=f"http://api.test:{plain.port}", https=f"https://api.test:{secure.port}",
        )  # fmt: skip
