"""Tenants see only their own, keep to their totals, and lose access when their tokens do."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import asleep, eventually, running, unique_sleep
from images import busybox_root
from serving import TCP, TOKEN, ask, call, create, events, metrics, output_of, reload, serve

import hutch

ACME, ACME_NEW, BOLT = "acme-token-0123456789", "acme-token-9876543210", "bolt-token-0123456789"


def tenants(acme="", bolt="", acme_tokens=f'"{ACME}"'):
    digest = hashlib.sha256(BOLT.encode()).hexdigest()
    return (
        f"[tenants.acme]\ntokens = [{acme_tokens}]\n{acme}\n"
        f'[tenants.bolt]\ntokens = [{{ sha256 = "{digest}" }}]\n{bolt}\n'
    )


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "tenants.toml").write_text(tenants())
    return path


def listed(server, token):
    return [
        session["id"] for session in ask(server, "GET", "/v1/sessions", token=token)[1]["sessions"]
    ]


def test_each_tenant_has_its_own_sessions_and_ceiling(cli, config, tmp_path):
    (tmp_path / "acme.toml").write_text('environment.WHO = "acme"\nlimits.pids = 70')
    config.write_text(tenants(acme='policy = "acme.toml"'))
    with serve(cli, "--config", config, "--pids", "90") as server:
        for token in ACME, BOLT, TOKEN:
            assert create(server, "main", token)[1]["id"] == "main"
            output_of(server, "main", f"echo {token[:4]}-$WHO >mine", token)
        assert [output_of(server, "main", "cat mine", token) for token in (ACME, BOLT, TOKEN)] == [
            "acme-acme\n",
            "bolt-\n",
            "oper-\n",
        ]
        assert [
            create(server, "wide", token, policy="limits.pids = 80")[0] for token in (ACME, BOLT)
        ] == [409, 200]
        assert call(server, "main", "fork", ACME, id="copy")[1]["id"] == "copy"
        assert listed(server, ACME) == ["copy", "main"]
        assert listed(server, TOKEN) == ["copy@acme", "main", "main@acme", "main@bolt", "wide@bolt"]
        assert output_of(server, "main@bolt", "cat mine") == "bolt-\n"
        assert call(server, "main@acme", "set_policy", policy="limits.pids = 80")[0] == 409

        for path, methods in ask(server, "GET", "/openapi.json")[1]["paths"].items():
            for method in methods if "{id}" in path else ():
                for other in "wide", "wide@bolt", "wide%40bolt", "..%2Fsessions%2Fwide@bolt":
                    status, _ = ask(server, method.upper(), path.replace("{id}", other), token=ACME)
                    assert status in (400, 404), (method, path, other)
        assert (
            create(server, "x@bolt", ACME)[0]
            == call(server, "main", "fork", ACME, id="x@bolt")[0]
            == 400
        )
        assert create(server, "x@nobody")[0] == 400
        assert listed(server, BOLT) == ["main", "wide"]
        assert ask(server, "GET", "/metrics", token=ACME)[0] == 403

        own = call(server, "main", "token", ACME)[1]["token"]
        assert output_of(server, "main", "cat mine", own) == "acme-acme\n"
        for forged in own.replace("@acme", "@bolt"), own.replace("@acme", ""):
            for session in "main", "main@acme":
                assert call(server, session, "describe", forged)[0] == 401
        assert call(server, "copy", "describe", own)[0] == 401
        for nothing in "", "@", "@acme":
            assert call(server, "main", "describe", nothing)[0] == 401
            assert ask(server, "GET", "/v1/sessions", token=nothing)[0] == 401
        assert call(server, "main", "set_policy", own)[0] == 403
    assert not any(secret in server.log.read_text() for secret in (ACME, BOLT, own))


def test_a_tenant_has_only_the_images_it_was_given_and_its_own_templates(cli, config, tmp_path):
    root = busybox_root(tmp_path / "root")
    for name in "shared-1", "private":
        hutch.Images().import_from(name, root)
    config.write_text(tenants(acme='images = ["shared-*"]', bolt='images = ["*"]'))
    with serve(cli, "--config", config) as server:
        acme, bolt = (hutch.connect(server.url, token=token) for token in (ACME, BOLT))
        with pytest.raises(FileNotFoundError):
            acme.session("s", hutch.Policy(image="private"))
        box = acme.session("s", hutch.Policy(image="shared-1"))
        box.run("echo secret >/etc/mark")
        assert box.commit("ready").name == "ready"
        child = acme.session("child", hutch.Policy(image="ready"))
        assert (child.run("cat /etc/mark").stdout, child.describe()["image"]) == (
            "secret\n",
            "ready",
        )
        acme.session("child", hutch.Policy(image="ready"))
        assert [image.name for image in acme.images.list()] == ["ready", "shared-1"]
        assert [image.name for image in bolt.images.list()] == ["private", "shared-1"]
        for name in "ready", "ready@acme":
            assert create(server, "t", BOLT, policy=f'filesystem.image = "{name}"')[0] == 404
            for method in "GET", "DELETE":
                assert ask(server, method, f"/v1/image?name={name}", token=BOLT)[0] == 404
        assert ask(server, "DELETE", "/v1/image?name=private", token=BOLT)[0] == 403

        child.export(archive := tmp_path / "child.tar")
        with pytest.raises(FileNotFoundError):
            bolt.import_from("stolen", archive)
        assert acme.import_from("again", archive).run("cat /etc/mark").stdout == "secret\n"
        acme.delete_sessions("again", "child")
        acme.images.delete("ready")


def test_a_ceilings_image_admits_the_templates_built_on_it(cli, config, tmp_path):
    for name in "given", "other":
        hutch.Images().import_from(name, busybox_root(tmp_path / name, {"etc/name": name}))
    cli.ok("run", "-s", "elsewhere", "--image", "other", "true")
    cli.ok("session", "commit", "elsewhere", "on-other")
    config.write_text(tenants(acme='images = ["*"]', bolt='images = ["ready@acme"]'))
    with serve(cli, "--config", config, "--image", "given") as server:
        acme, bolt = (hutch.connect(server.url, token=token) for token in (ACME, BOLT))
        box = acme.session("s")
        box.run("echo mine >/etc/mark")
        box.commit("ready")
        child = acme.session("child", hutch.Policy(image="ready"))
        assert child.run("cat /etc/mark /etc/name").stdout == "mine\ngiven"
        for name in "other", "on-other":
            assert create(server, "t", ACME, policy=f'filesystem.image = "{name}"')[0] == 409

        bolt.session("unseen", hutch.Policy(image="ready@acme"))
        for change in lambda: acme.images.delete("ready"), lambda: box.commit("ready"):
            with pytest.raises(hutch.HutchError, match="2 sessions, such as child") as refusal:
                change()
            assert "unseen" not in str(refusal.value)


def test_tokens_expire_and_are_revoked_with_what_they_issued(cli, config):
    sleep = unique_sleep()
    with serve(cli, "--config", config) as server, ThreadPoolExecutor() as pool:
        create(server, "s", ACME)
        first, second = (call(server, "s", "token", ACME)[1] for _ in range(2))
        brief, lasting = (
            call(server, "s", "token", ACME, expires_in=seconds)[1]["token"]
            for seconds in (0.1, 3600)
        )

        def status(token):
            return call(server, "s", "describe", token)[0]

        eventually(lambda: status(brief) == 401)
        assert (status(lasting), status(brief.replace(".", ".9"))) == (200, 401)
        revoke = ("DELETE", f"/v1/sessions/s/token?token_id={first['id']}", None, ACME)
        assert [ask(server, *revoke)[0] for _ in range(2)] == [200, 404]
        assert (status(first["token"]), status(second["token"])) == (401, 200)

        under_way = pool.submit(call, server, "s", "run_command", ACME, command=sleep)
        eventually(lambda: asleep(sleep))
        config.write_text(
            tenants(
                acme_tokens=f'{{ token = "{ACME}", expires = 2020-01-01 }}, {{ token = "{ACME_NEW}", expires = 2999-01-01 00:00:00.25+02:00 }}'
            )
        )
        assert reload(server)["tenants"] == 2
        assert under_way.result()[1]["outcome"] == "cancelled"
        assert [status(token) for token in (ACME, second["token"], ACME_NEW)] == [401, 401, 200]

        call(server, "s", "start_job", ACME_NEW, command=f"echo kept >file; {sleep}")
        eventually(lambda: asleep(sleep))
        config.write_text("[tenants.acme]\ntokens = [")
        assert "line 2" in reload(server)["message"]
        assert status(ACME_NEW) == 200
        config.write_text("[tenants]")
        assert reload(server)["tenants"] == 0
        assert (status(ACME_NEW), running(sleep)) == (401, [])
        assert ask(server, "GET", "/v1/sessions/s@acme/file?path=file") == (200, "kept\n")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "names no tenants"),
        ("[tenants.Acme]\ntokens = []", "not a valid name"),
        ("[tenants.acme]", "no tokens"),
        ('[tenants.acme]\ntokens = ["secret"]', "16 or more"),
        (f'[tenants.acme]\ntokens = ["{TOKEN}"]', "the operator has already"),
        (tenants(acme_tokens=f'"{BOLT}"'), "'acme' has already"),
        (tenants(acme_tokens=f'{{ sha256 = "{ACME}" }}'), "not the SHA-256"),
        (tenants(acme_tokens=f'{{ token = "{ACME}", expires = 2031-01-01T00:00:00 }}'), "its zone"),
        (tenants(acme_tokens=f'{{ token = "{ACME}", expires = "31-04-09" }}'), "not a day"),
        (tenants(acme_tokens=f'{{ token = "{ACME}", expires = "2031-02-31" }}'), "not a day"),
        (tenants(acme_tokens=ACME), "line 2"),
        (tenants("max_session = 1"), "max_sessions"),
        (tenants("max_sessions = -1"), "whole number"),
        (tenants('max_disk = "1G"'), "limits.disk"),
        (tenants('policy = "absent.toml"'), "absent.toml"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(cli, config, text, complaint):
    config.write_text(text)
    error = str(cli.error("serve", *TCP, "--config", config, env={"HUTCH_TOKEN": TOKEN}))
    assert complaint in error
    assert not any(secret in error for secret in ("secret", ACME, BOLT, TOKEN))


def test_a_reload_refuses_a_policy_file_that_has_become_empty(cli, config, tmp_path):
    files = [tmp_path / "own.toml", tmp_path / "acme.toml"]
    for file in files:
        file.write_text("limits.pids = 70")
    (tmp_path / "bolt.toml").touch()
    config.write_text(tenants(acme='policy = "acme.toml"', bolt='policy = "bolt.toml"'))
    with serve(cli, "--config", config, "-p", files[0]) as server:
        for file in files:
            file.write_text("\n")
            assert f"{file.name} is empty" in reload(server)["message"]
            file.write_text('profile = "default"')
            assert reload(server)["event"] == "reloaded"


def test_tenants_need_an_operators_token(cli, config):
    assert "HUTCH_TOKEN" in cli.error("serve", "--config", config, env={"HUTCH_TOKEN": ""})["hint"]


def test_totals_for_sessions_commands_and_memory_bind_one_tenant(cli, config):
    config.write_text(tenants('max_sessions = 3\nmax_commands = 1\nmax_memory = "2G"'))
    sleep = unique_sleep()
    with serve(cli, "--config", config, "--memory", "1G") as server, ThreadPoolExecutor() as pool:
        assert [create(server, name, ACME)[0] for name in "abcd"] == [200, 200, 200, 429]
        assert call(server, "a", "fork", ACME)[0] == 429
        for name in "abcd":
            create(server, name, BOLT)
            output_of(server, name, "true", BOLT)
        for name in "abc":
            output_of(server, name, "true", ACME)
        assert [(event["session"], event["reason"]) for event in events(server, "stopped")] == [
            ("a@acme", "memory")
        ]

        call(server, "b", "start_job", ACME, command=sleep)
        under_way = pool.submit(call, server, "c", "run_command", ACME, command=sleep)
        eventually(lambda: len(asleep(sleep)) == 2)
        assert "no memory" in call(server, "a", "list_files", ACME)[1]["error"]["message"]
        assert call(server, "b", "run_command", ACME, command="true")[0] == 429
        output_of(server, "a", "true", BOLT)
        for name in "bc":
            call(server, name, "stop", ACME)
        under_way.result()


def test_a_tenant_past_its_disk_can_only_read_and_remove(cli, config, tmp_path):
    (tmp_path / "small.toml").write_text('limits = { disk = "64M", disk_enforcement = "watchdog" }')
    config.write_text(tenants('policy = "small.toml"\nmax_disk = "8M"'))
    with serve(cli, "--config", config) as server:
        create(server, "s", ACME), create(server, "s", BOLT)
        assert (
            ask(server, "PUT", "/v1/sessions/s/upload?name=big", os.urandom(5 << 20), ACME)[0]
            == 200
        )
        assert call(server, "s", "snapshot", ACME, name="copy")[0] == 200
        eventually(lambda: metrics(server)['hutch_disk_bytes{tenant="acme"}'] > 10 << 20)
        assert (
            call(server, "s", "run_command", ACME, command="true")[0]
            == create(server, "t", ACME)[0]
            == 507
        )
        assert (
            call(server, "s", "list_files", ACME)[0] == call(server, "s", "resume", ACME)[0] == 200
        )
        output_of(server, "s", "true", BOLT)
        assert call(server, "s", "delete_snapshot", ACME, name="copy")[0] == 200
        eventually(lambda: call(server, "s", "run_command", ACME, command="true")[0] == 200)
        assert events(server, "stopped") == []

        grow = "for n in $(seq 600); do head -c 100K /dev/urandom >>grown; sleep 0.1; done"
        call(server, "s", "start_job", ACME, command=grow)
        assert [event["reason"] for event in eventually(lambda: events(server, "stopped"))] == [
            "disk"
        ]
        assert call(server, "s", "stat_file", ACME, path="grown")[1]["size"] > 2 << 20
        assert call(server, "s", "remove_file", ACME, path="grown")[0] == 200
