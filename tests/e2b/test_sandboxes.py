"""Sandboxes, as E2B's Python SDK makes, finds and ends them."""

import datetime
import uuid

import pytest
from e2b import (
    AuthenticationException,
    NotFoundException,
    Sandbox,
    SandboxException,
    SandboxQuery,
    SandboxState,
    Template,
    Volume,
)
from e2b_code_interpreter import AsyncSandbox
from e2b_code_interpreter import Sandbox as CodeSandbox
from harness import eventually
from serving import TOKEN, ask

HOUR = 3600


def bash(sandbox, line):
    execution = sandbox.run_code(line, language="bash")
    assert execution.error is None, execution
    return "".join(execution.logs.stdout)


def listed(**query):
    return [info.sandbox_id for info in Sandbox.list(SandboxQuery(**query)).next_items()]


def sessions(server):
    return {session["id"]: session for session in server.cli.json("session", "list")["sessions"]}


def seconds_left(sandbox):
    return (
        sandbox.get_info().end_at - datetime.datetime.now(datetime.timezone.utc)
    ).total_seconds()


def raw(server, method, path, body=None, **headers):
    """For what the SDKs never send. It gives the status and the parsed answer."""
    return ask(server, method, path, body, token="", **headers)


def test_a_sandbox_is_a_session_until_it_is_killed(server):
    sandbox = Sandbox.create(metadata={"job": "7"}, memory_mb=256, cpu_count=1)
    assert sandbox.is_running()
    assert sessions(server)[sandbox.sandbox_id]["labels"] == {"job": "7"}
    info = sandbox.get_info()
    assert (info.template_id, info.metadata, info.state) == ("base", {"job": "7"}, "running")
    assert (info.memory_mb, info.cpu_count) == (256, 1)
    assert round((info.end_at - info.started_at).total_seconds() / 60) == 5
    assert sandbox.get_host(80).endswith(".invalid")

    assert sandbox.kill()
    assert sandbox.sandbox_id not in sessions(server)
    assert not sandbox.is_running()
    assert not sandbox.kill()
    for use in (sandbox.get_info, sandbox.connect, sandbox.pause, lambda: sandbox.set_timeout(9)):
        with pytest.raises(NotFoundException):
            use()


def test_the_older_routes_work(server):
    status, made = raw(
        server, "POST", "/sandboxes", {"templateID": "base", "timeout": HOUR}, X_API_Key=TOKEN
    )
    assert status == 201
    path = f"/sandboxes/{made['sandboxID']}"
    assert made["sandboxID"] in str(raw(server, "GET", "/sandboxes", X_API_Key=TOKEN))
    assert Sandbox.pause(made["sandboxID"])
    assert made["sandboxID"] not in str(raw(server, "GET", "/sandboxes", X_API_Key=TOKEN))
    assert raw(server, "POST", f"{path}/resume", {"timeout": HOUR}, X_API_Key=TOKEN) == (201, made)
    assert raw(server, "POST", f"{path}/connect", {}, X_API_Key=TOKEN) == (200, made)
    assert Sandbox.kill(made["sandboxID"])


def test_a_list_is_filtered_and_paged(server):
    group = {"group": f"{uuid.uuid4()} a&b=c+d%20é"}
    made = [Sandbox.create(metadata={**group, "n": str(n)}, timeout=HOUR) for n in range(3)]
    ids = [sandbox.sandbox_id for sandbox in made]
    made[0].pause()
    assert listed(metadata=group) == ids[::-1]
    assert listed(metadata={**group, "n": "1"}) == [ids[1]]
    assert listed(metadata=group, state=[SandboxState.PAUSED]) == [ids[0]]
    assert listed(metadata=group, state=[SandboxState.RUNNING]) == [ids[2], ids[1]]
    assert listed(metadata=group, template="code-interpreter-v1") == []
    assert listed(metadata=group, started_after=made[1].get_info().started_at) == [ids[2], ids[1]]

    pages = Sandbox.list(SandboxQuery(metadata=group), limit=2, order="asc")
    assert [info.sandbox_id for info in pages.next_items()] == ids[:2]
    made[1].kill()
    assert [info.sandbox_id for info in pages.next_items()] == ids[2:]
    assert not pages.has_next


def test_other_sessions_are_not_sandboxes(server):
    assert ask(server, "POST", "/v1/sessions", {"id": "plain"})[0] == 200
    assert "plain" not in listed()
    assert not Sandbox.kill("plain")
    assert "plain" in sessions(server)
    assert ask(server, "GET", "/health") == (200, {"ok": True})


def test_only_the_api_key_manages_sandboxes(server, sandbox):
    assert ask(server, "GET", "/v2/sandboxes", token="")[0] == 401
    for key in ("wrong", sandbox.traffic_access_token):
        with pytest.raises(AuthenticationException):
            Sandbox.create(api_key=key)
        with pytest.raises(AuthenticationException):
            Sandbox.set_timeout(sandbox.sandbox_id, HOUR, api_key=key)
        with pytest.raises(AuthenticationException):
            Sandbox.get_info(sandbox.sandbox_id, api_key=key)


def test_an_access_token_opens_only_its_own_sandbox(server, sandbox):
    def status(token, **headers):
        headers |= {"E2b_Sandbox_Id": sandbox.sandbox_id, "X_Access_Token": token}
        return raw(server, "GET", "/contexts", **headers)[0]

    with Sandbox.create() as other:
        assert status(sandbox.traffic_access_token) == 200
        assert status(other.traffic_access_token) == status("") == 401
    assert status(sandbox.traffic_access_token, Origin="http://page.test") == 403
    assert status(sandbox.traffic_access_token, Host="page.test") == 403


def test_connecting_replaces_a_revoked_token(server, sandbox):
    assert ask(server, "DELETE", f"/v1/sessions/{sandbox.sandbox_id}/token")[0] == 200
    assert not sandbox.is_running()
    assert Sandbox.connect(sandbox.sandbox_id).is_running()


def test_a_retry_with_the_same_key_gives_the_same_sandbox(server):
    with Sandbox.create(idempotency_key="once") as first:
        assert Sandbox.create(idempotency_key="once").sandbox_id == first.sandbox_id
        with pytest.raises(SandboxException, match="another request"):
            Sandbox.create(idempotency_key="once", timeout=77)


def test_a_timeout_can_be_moved_and_kills(server, sandbox):
    sandbox.connect(timeout=60)
    assert seconds_left(sandbox) > HOUR / 2
    sandbox.connect(timeout=4 * HOUR)
    assert seconds_left(sandbox) > 3 * HOUR
    sandbox.set_timeout(1)
    eventually(lambda: not sandbox.is_running())
    eventually(lambda: sandbox.sandbox_id not in sessions(server))


def test_a_paused_sandbox_keeps_its_processes_until_it_is_connected_to(server):
    with CodeSandbox.create(timeout=HOUR) as sandbox:
        sandbox.run_code("x = 41")
        assert sandbox.pause()
        assert not sandbox.pause()
        assert not sandbox.is_running()
        with pytest.raises(SandboxException, match="paused"):
            sandbox.run_code("x")
        assert sessions(server)[sandbox.sandbox_id]["state"] == "paused"
        assert CodeSandbox.connect(sandbox.sandbox_id).run_code("x + 1").text == "42"

        assert sandbox.pause(mode="filesystem")
        assert sessions(server)[sandbox.sandbox_id]["state"] == "stopped"
        assert sandbox.connect().run_code("x").error.name == "NameError"


def test_a_timeout_can_pause_and_a_request_resume(server):
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    with CodeSandbox.create(timeout=HOUR, lifecycle=lifecycle) as sandbox:
        sandbox.run_code("x = 41")
        sandbox.set_timeout(0)
        eventually(lambda: sandbox.get_info().state == "paused")
        assert sessions(server)[sandbox.sandbox_id]["state"] == "paused"
        assert sandbox.run_code("x + 1").text == "42"
        assert sandbox.get_info().state == "running"


def test_metrics_show_memory_in_use(server):
    with CodeSandbox.create(memory_mb=512) as sandbox:
        sandbox.run_code("held = b'x' * (64 << 20)")
        (sample,) = sandbox.get_metrics()
        assert 64 << 20 < sample.mem_used < sample.mem_total == 512 << 20
        assert sandbox.get_metrics(end=datetime.datetime(2020, 1, 1)) == []


def test_a_snapshot_starts_sandboxes_with_its_files(server):
    with CodeSandbox.create() as source:
        bash(source, "echo saved >note")
        unnamed, named = source.create_snapshot(), source.create_snapshot("prepared")
        bash(source, "echo later >note")
        ids = {snapshot.snapshot_id for snapshot in source.list_snapshots().next_items()}
        assert ids == {unnamed.snapshot_id, named.snapshot_id}
    assert Sandbox.list_snapshots(sandbox_id="another").next_items() == []
    assert Template.exists("prepared")
    with CodeSandbox.create("prepared") as copy:
        assert bash(copy, "cat /home/user/note") == "saved\n"
    for snapshot in (unnamed, named):
        assert Sandbox.delete_snapshot(snapshot.snapshot_id)
        assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
    with pytest.raises(SandboxException, match="template 'prepared' not found"):
        Sandbox.create("prepared")


def test_forks_have_the_files_and_go_their_own_way(server):
    with CodeSandbox.create(envs={"WHO": "parent"}, metadata={"a": "b"}) as parent:
        bash(parent, "echo one >note")
        first, second = parent.fork(count=2)
        with first, second:
            assert bash(first, "echo $WHO >>note; cat note") == "one\nparent\n"
            assert bash(second, "cat note") == bash(parent, "cat note") == "one\n"
            assert first.get_info().metadata == {"a": "b"}
            assert first.traffic_access_token != parent.traffic_access_token


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: Sandbox.create(memory_mb=1 << 20), "limits.memory would be widened"),
        (lambda: Sandbox.create(envs={"LD_PRELOAD": "x"}), "LD_PRELOAD"),
        (lambda: Sandbox.create(timeout=-1), "'timeout' must be"),
        (lambda: Sandbox.create(volume_mounts={"/data": "v"}), "support the option 'volumeMounts'"),
        (lambda: Sandbox.create(network={"mask_request_host": "a"}), "'maskRequestHost'"),
        (lambda: Volume.create("v"), "does not support volumes"),
        (lambda: Template.build(Template().from_base_image(), "t"), "support template builds"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(server, attempt, words):
    before = sessions(server).keys()
    with pytest.raises(Exception, match=words):
        attempt()
    assert sessions(server).keys() <= before


async def test_the_async_sdk(server):
    sandbox = await AsyncSandbox.create(metadata={"kind": "async"}, timeout=HOUR)
    lines = []
    execution = await sandbox.run_code("print('hi'); x = 6; x * 7", on_stdout=lines.append)
    assert (execution.text, [line.line for line in lines]) == ("42", ["hi\n"])
    context = await sandbox.create_code_context(language="bash", cwd="/tmp")
    assert (await sandbox.run_code("pwd", context=context)).logs.stdout == ["/tmp\n"]
    assert await sandbox.pause()
    (info,) = await AsyncSandbox.list(SandboxQuery(metadata={"kind": "async"})).next_items()
    assert info.state == "paused"
    again = await AsyncSandbox.connect(info.sandbox_id)
    assert (await again.run_code("x")).text == "6"
    assert await again.kill()
    assert not await sandbox.is_running()
