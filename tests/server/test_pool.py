"""`hutch serve --pool`: new sessions get sandboxes that are up already."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import asleep, eventually, running, unique_sleep
from serving import TOKEN, ask, serve

import hutch


def metric(server, name):
    lines = ask(server, "GET", "/metrics")[1].splitlines()
    return int(dict(line.rsplit(" ", 1) for line in lines)[f"hutch_{name}"])


def counts(server):
    return metric(server, "pool_hits_total"), metric(server, "pool_misses_total")


def await_ready(server, count):
    eventually(lambda: metric(server, "pool_ready") == count)


@contextlib.contextmanager
def serve_pool(cli, size, *arguments):
    with serve(cli, "--pool", size, *arguments) as server:
        assert metric(server, "pool_ready") == size
        yield server, hutch.connect(server.url, token=TOKEN)


def create(server, **body):
    status, session = ask(server, "POST", "/v1/sessions", body)
    assert status == 200, session
    return session


def run(server, name):
    return ask(server, "POST", f"/v1/sessions/{name}/run_command", {"command": "true"})[0]


def keepers(cli):
    return set(running(f"hutch-keeper {cli.home} "))


def waiting(cli):
    return list(cli.home.glob("run/*"))


@pytest.mark.everywhere
@pytest.mark.parametrize("body", [{}, {"id": "chosen"}, {"policy": 'limits.memory = "1G"'}])
def test_a_new_session_with_the_servers_policy_is_running_already(cli, body):
    with serve_pool(cli, 2, "--memory", "1G") as (server, client):
        session = create(server, **body)
        assert session["running"] and counts(server) == (1, 0)
        assert client.sessions() == [body.get("id", session["id"])]
        await_ready(server, 2)
        up = keepers(cli)
        box = client.session(session["id"])
        assert box.run("echo hi >file; cat file").stdout == "hi\n"
        assert (cli.home / "sessions" / session["id"] / "data/workspace/file").exists()
        assert len(up) == 3 and keepers(cli) == up and counts(server) == (1, 0)


def test_another_policy_gets_none_of_them(cli):
    with serve_pool(cli, 1) as (server, client):
        assert not create(server, id="small", policy='limits.memory = "64M"')["running"]
        result = client.session("small").run(["python3", "-c", "b'x' * (200 << 20)"])
        assert result.outcome == "out_of_memory" and counts(server) == (0, 0)


def test_the_session_is_like_one_that_was_made_on_the_spot(cli):
    def history(box):
        return [
            {key: value for key, value in record.items() if key not in ("time", "hash", "prev")}
            for record in box.audit()
        ]

    cli.ok("session", "create", "plain")
    with serve_pool(cli, 1) as (server, client):
        filled = int(time.time())
        eventually(lambda: int(time.time()) > filled + 1)
        later = time.strftime("%FT%T", time.gmtime(filled + 1))
        session, box = create(server, id="pooled"), client.session("pooled")
        assert session["running"] and min(session["created"], session["last_used"]) >= later
        assert min(record["time"] for record in box.audit()) >= later
        assert history(box) == history(client.session("plain")) != []
        assert (cli.home / "sessions/pooled/session").read_text().startswith("format 1\n")

        # These go through the keeper, which started before the session had its ID.
        box.run("touch /tmp/mark kept")
        box.tighten(hutch.Policy(pids=20))
        assert box.start("echo job").wait().stdout == "job\n"
        assert box.python("6 * 7").value == "42"
        assert cli.run("-s", "pooled", "ls /tmp/mark")["exit_code"] == 0
        assert cli("audit", "--check", "pooled").returncode == 0
        box.stop()
        assert box.run("ls kept /tmp/mark").stdout == "kept\n"


def test_deleting_it_ends_its_jobs_and_the_next_session_is_fresh(cli):
    sleep = unique_sleep()
    with serve_pool(cli, 1) as (server, client):
        for _ in range(2):
            await_ready(server, 1)
            box = client.session("again")
            assert box.run("find . /tmp -name mark; touch mark /tmp/mark").stdout == ""
            box.start(sleep)
            eventually(lambda: asleep(sleep))
            box.delete()
            assert not running(sleep)
        assert counts(server) == (2, 0)


@pytest.mark.parametrize(
    "toml",
    [
        pytest.param('limits.disk = "32M"', id="hard cap", marks=pytest.mark.root),
        pytest.param('limits = { disk = "32M", disk_enforcement = "watchdog" }', id="watchdog"),
        pytest.param('filesystem.image = "prepared"', id="template"),
        pytest.param('network.allow = [{ host = "api.test" }]', id="proxy"),
    ],
)
def test_its_files_and_its_keeper_follow_it_to_its_id(cli, toml):
    with hutch.Session() as box:
        box.commit("prepared")
    with serve_pool(cli, 1, "-p", cli.policy(toml)) as (server, client):
        box = client.session("s")
        assert counts(server) == (1, 0)
        assert box.start("echo stored >file; sleep 0.3").wait().exit_code == 0
        if "disk" in toml:
            assert box.start("head -c 64M /dev/zero >big && sleep 60").wait().exit_code != 0
        if "network" in toml:
            box.run("curl -s http://refused.test/")
            assert "refused.test" in str([record.get("host") for record in box.audit()])
        box.stop()
        assert box.files.read("file") == b"stored\n"


def test_waiting_sandboxes_are_no_sessions_and_do_not_expire(cli):
    with serve_pool(cli, 2, "--idle-stop", "100ms", "--idle-expire", "100ms") as (server, client):
        up = keepers(cli)
        assert client.sessions() == [] and cli.json("session", "list")["sessions"] == []
        for path in waiting(cli):
            assert run(server, path.name) == 404
            assert ask(server, "POST", "/v1/sessions", {"id": str(path)})[0] == 400
        cli.ok("session", "create", "witness")
        eventually(lambda: client.sessions() == [])
        eventually(lambda: len(waiting(cli)) == 2)
        assert len(up) == 2 and keepers(cli) == up

        # One that has become a session is stopped and expires like any other.
        create(server)
        eventually(lambda: client.sessions() == [] and len(keepers(cli) & up) == 1)


def test_a_burst_is_served_and_counted(cli):
    with serve_pool(cli, 2) as (server, client), ThreadPoolExecutor(8) as threads:
        made = list(threads.map(lambda _: create(server), range(16)))
        hits = sum(session["running"] for session in made)
        assert 2 <= hits < 16 and counts(server) == (hits, 16 - hits)
        assert {run(server, session["id"]) for session in made} == {200}
        await_ready(server, 2)
        assert {s["id"] for s in threads.map(lambda _: create(server, id="one"), range(8))} == {
            "one"
        }
        assert run(server, "one") == 200 and len(client.sessions()) == 17
        await_ready(server, 2)
        eventually(lambda: len(waiting(cli)) == 2)


def test_a_sandbox_counts_towards_the_memory_cap_once_a_session_has_it(cli):
    with serve_pool(cli, 3, "--memory", "256M", "--max-memory", "512M") as (server, _):
        assert metric(server, "reserved_memory_bytes") == 0
        assert [create(server, id=name)["running"] for name in "abc"] == [True, True, False]
        assert metric(server, "reserved_memory_bytes") == 512 << 20
        for name in "ab":
            ask(server, "POST", f"/v1/sessions/{name}/start_job", {"command": "sleep 600"})
        assert run(server, "c") == 503
        ask(server, "DELETE", "/v1/sessions/a")
        assert run(server, "c") == 200
        ask(server, "DELETE", "/v1/sessions/b")


def test_the_cap_on_sessions_holds(cli):
    with serve_pool(cli, 3, "--max-sessions", 1) as (server, client):
        assert create(server, id="a")["running"]
        assert ask(server, "POST", "/v1/sessions", {})[0] == 503
        assert client.sessions() == ["a"] and counts(server) == (1, 0)


def test_sandboxes_that_die_are_replaced(cli):
    with serve_pool(cli, 2) as (_, client):
        for pid in (killed := keepers(cli)):
            os.kill(pid, signal.SIGKILL)
        for name in "ab":
            assert client.session(name).run("echo hi").stdout == "hi\n"
        eventually(lambda: len(keepers(cli) - killed) == 4 and len(waiting(cli)) == 2)


def test_a_failed_start_is_logged_and_counted(cli, workspace):
    (data := workspace / "data").mkdir()
    policy = cli.policy(f'filesystem.mounts = [{{ source = "{data}", target = "/data" }}]')
    with serve_pool(cli, 1, "-p", policy) as (server, _):
        data.rmdir()
        assert ask(server, "POST", "/v1/sessions", {})[0] == 400
        eventually(lambda: metric(server, "pool_failures_total") > 0)
        assert '"event":"pool_failure"' in server.log.read_text()
        data.mkdir()
        await_ready(server, 1)


@pytest.mark.everywhere
def test_nothing_is_left_after_sigterm(cli):
    with serve_pool(cli, 3) as (_, client):
        client.session("kept").run("touch file")
    assert waiting(cli) == [] and cli.run("-s", "kept", "ls file")["exit_code"] == 0
    eventually(lambda: not keepers(cli))


def test_what_a_killed_server_left_is_cleared(cli):
    with serve_pool(cli, 3) as (server, _):
        server.process.kill()
    eventually(lambda: not keepers(cli))
    assert len(waiting(cli)) == 3 and cli.json("session", "list")["sessions"] == []
    with serve(cli, "--pool", 0) as server:
        eventually(lambda: waiting(cli) == [])
        assert "hutch_pool" not in ask(server, "GET", "/metrics")[1]


def test_a_server_that_cannot_fill_its_pool_does_not_start(cli):
    assert "at most" in cli.error("serve", "--pool", str(1 << 31))["message"]
    assert not (cli.home / "serve.sock").exists()
    assert "not a number of sandboxes" in cli.error("serve", "--pool", "many")["message"]
