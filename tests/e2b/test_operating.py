"""E2B's API on servers with other flags: ceilings, tenants, images and restarts."""

import json
import os
import re
import subprocess
import sys

import pytest
from e2b import NotFoundException, SandboxException
from e2b_code_interpreter import Sandbox
from harness import ROOT, eventually
from images import busybox_root
from manual import code_blocks
from serving import ask, call
from upstreams import upstream

HOUR = 3600
PAGE = dict(code_blocks((ROOT / "docs/e2b.md").read_text()))


def has_session(server, sandbox):
    return (server.cli.home / "sessions" / sandbox.sandbox_id).exists()


def test_timeouts_and_variables_survive_a_restart(serving):
    with serving() as first:
        kept, brief, damaged, unused = (Sandbox.create(timeout=HOUR) for _ in range(4))
        ask(first, "POST", "/v1/sessions", {"id": "plain"})
        kept.run_code("x = 42")
    home = first.cli.home
    # This stands for an hour in which no server ran.
    record = home / "sessions" / brief.sandbox_id / "e2b.json"
    stored = json.loads(record.read_text())
    record.write_text(json.dumps({**stored, "ends": stored["started"]}))
    (home / "sessions" / damaged.sandbox_id / "e2b.json").write_text('{"format": 2}')
    for name in ("plain", unused.sandbox_id):
        os.utime(home / "sessions" / name / "audit.jsonl", (1, 1))
    with serving("--idle-expire", "1h", home=home) as second:
        eventually(lambda: '"expired"' in second.log.read_text())
        assert has_session(second, unused) and not (home / "sessions/plain").exists()
        eventually(lambda: not has_session(second, brief))
        assert Sandbox.connect(kept.sandbox_id).run_code("x").text == "42"
        with pytest.raises(SandboxException, match="a newer hutch"):
            Sandbox.connect(damaged.sandbox_id)
        assert Sandbox.kill(damaged.sandbox_id)


def test_a_sandbox_runs_until_its_timeout_however_idle_it_is(serving):
    with serving("--idle-stop", "1s") as server:
        sandbox = Sandbox.create(timeout=HOUR)
        sandbox.run_code("x = 42")
        # This one is used later, so it would not be stopped first.
        ask(server, "POST", "/v1/sessions", {"id": "plain"})
        ask(server, "POST", "/v1/sessions/plain/run_command", {"command": "true"})
        eventually(lambda: not server.cli.json("session", "show", "plain")["running"])
        assert sandbox.run_code("x").text == "42"


def test_a_request_only_narrows_the_network(serving, tmp_path):
    def reaches(sandbox):
        line = f"curl -sf --noproxy '' -x $http_proxy http://127.0.0.1:{site.port}/v1/x"
        return sandbox.run_code(line, language="bash").error is None

    def hosts(sandbox):
        policy = ask(server, "POST", f"/v1/sessions/{sandbox.sandbox_id}/describe", {})[1]["policy"]
        return [rule["host"] for rule in policy.get("network", {}).get("allow", [])]

    with upstream(tmp_path) as site:
        (policy := tmp_path / "policy.toml").write_text(
            f'[[network.allow]]\nhost = "127.0.0.1"\nports = [{site.port}]\nprivate = true\n'
            '[[network.allow]]\nhost = "*.one.test"\n'
        )
        with serving("-p", policy) as server:
            wide = Sandbox.create(allow_internet_access=True)
            assert hosts(wide) == ["127.0.0.1", "*.one.test"] and reaches(wide)
            assert not reaches(Sandbox.create(allow_internet_access=False))

            only = {"deny_out": ["0.0.0.0/0"], "allow_out": ["a.one.test", "two.test"]}
            assert hosts(Sandbox.create(network=only)) == ["a.one.test"]
            wide.update_network(only)
            assert not reaches(wide)
            with pytest.raises(SandboxException, match="widening"):
                wide.update_network({})
            with pytest.raises(SandboxException, match="only some addresses"):
                Sandbox.create(network={"deny_out": ["192.0.2.1"]})
            assert len(server.cli.json("session", "list")["sessions"]) == 3


def test_tenants_have_their_own_sandboxes_snapshots_and_totals(serving, tmp_path):
    red, blue = ({"api_key": f"{name}-token-0123456789"} for name in ("red", "blue"))
    (config := tmp_path / "serve.toml").write_text(
        f'[tenants.red]\ntokens = ["{red["api_key"]}"]\nmax_sessions = 2\n'
        f'[tenants.blue]\ntokens = ["{blue["api_key"]}"]\n'
    )
    config.chmod(0o600)
    with serving("--config", config) as server:
        own = Sandbox.create(**red)
        assert own.run_code("open('note', 'w').write('red')").text == "3"
        own.create_snapshot("saved")
        assert [info.sandbox_id for info in Sandbox.list(**red).next_items()] == [own.sandbox_id]

        assert Sandbox.list(**blue).next_items() == []
        assert Sandbox.list_snapshots(**blue).next_items() == []
        assert not Sandbox.kill(own.sandbox_id, **blue)
        with pytest.raises(NotFoundException):
            Sandbox.connect(own.sandbox_id, **blue)
        with pytest.raises(SandboxException, match="not found"):
            Sandbox.create("saved", **blue)

        assert Sandbox.create("saved", **red).run_code("open('note').read()").text == "red"
        with pytest.raises(SandboxException, match="sessions"):
            Sandbox.create(**red, retries=0)
        own.set_timeout(0)
        eventually(lambda: not (server.cli.home / f"sessions/{own.sandbox_id}@red").exists())


def test_the_operators_connect_keeps_a_tenants_access_token(serving, tmp_path):
    key = "red-token-0123456789"
    (config := tmp_path / "serve.toml").write_text(f'tenants.red.tokens = ["{key}"]')
    with serving("--config", config):
        own = Sandbox.create(api_key=key, timeout=HOUR)
        operators = Sandbox.connect(f"{own.sandbox_id}@red")
        assert operators.traffic_access_token == own.traffic_access_token
        operators.files.write("note", "seen")
        assert own.files.read("note") == "seen"


def test_an_access_token_cannot_wake_a_paused_sandbox_through_hutchs_own_routes(server, sandbox):
    def status(operation, **arguments):
        token = sandbox.traffic_access_token
        return call(server, sandbox.sandbox_id, operation, token, **arguments)[0]

    assert status("run_command", command="true") == 200
    sandbox.pause()
    assert status("run_command", command="true") == status("resume") == 403
    sandbox.connect()
    assert status("run_command", command="true") == 200


def test_the_documented_policy_and_program_work_and_use_the_pool(serving, tmp_path):
    (policy := tmp_path / "policy.toml").write_text(PAGE["toml"])
    with serving("-p", policy, "--pool", "1") as server:
        assert subprocess.check_output([sys.executable, "-c", PAGE["py"]], text=True) == "42\n"
        metrics = ask(server, "GET", "/metrics")[1]
        assert "hutch_pool_hits_total 1" in metrics and 'route="e2b_run_code"' in metrics

        server.cli.ok("image", "import", "busybox", busybox_root(tmp_path / "busybox"))
        with Sandbox.create("busybox") as sandbox:
            assert "no python3" in sandbox.run_code("1").error.value
        with pytest.raises(SandboxException, match="an image, not a snapshot"):
            Sandbox.delete_snapshot("busybox")


def test_the_documented_versions_are_the_pinned_ones():
    page = (ROOT / "docs/e2b.md").read_text()
    pinned = re.findall(r"^(e2b.*)==(.*)", (ROOT / "scripts/requirements.txt").read_text(), re.M)
    pinned += json.loads((ROOT / "tests/e2b/package.json").read_text())["dependencies"].items()
    assert len(pinned) == 4
    for name, version in pinned:
        assert f"`{name}` {version}" in page


def test_many_small_files_keep_to_a_watched_disk_limit(serving, tmp_path):
    policy = tmp_path / "watched.toml"
    policy.write_text('limits = { disk = "8M", disk_enforcement = "watchdog" }')
    files = [{"path": f"many/{number}", "data": bytes(32 << 10)} for number in range(400)]
    with serving("-p", policy), Sandbox.create(timeout=HOUR) as sandbox:
        # A file that is replaced takes no more room.
        sandbox.files.write_files([files[0]] * len(files))
        with pytest.raises(SandboxException, match=r"limits\.disk"):
            sandbox.files.write_files(files)
        assert 200 < len(sandbox.files.list("many")) <= 256
        sandbox.files.remove("many")
        sandbox.files.write("large", bytes(6 << 20))
