"""Who can open a preview, how long it lasts, and what its visitors can cost the server."""

import contextlib
import resource
import signal

import pytest
from harness import PATIENCE, Hutch, Server, eventually
from previewing import PORT, Preview, start_site
from serving import TCP, TOKEN, ask, serve
from websockets.exceptions import ConnectionClosed, InvalidStatus

ROUTE = "/v1/sessions/s/preview"
ACME, SPARE = "token-of-acme-0123456789", "spare-token-of-acme-0123456789"


def config(cli, *tokens):
    """A file in which the tenant "acme" has these tokens. With none, there is no such tenant."""
    path = cli.scratch / "tenants.toml"
    path.write_text(f"tenants.acme.tokens = {list(tokens)}" if tokens else "[tenants]")
    return path


def links(cli):
    return list((cli.home / "previews").iterdir())


def echoes(socket):
    socket.send("hello")
    return socket.recv(PATIENCE) == "hello"


def assert_ends(socket):
    with pytest.raises(ConnectionClosed):
        socket.recv(PATIENCE)


def test_a_preview_ends_when_it_is_closed_or_expires_or_its_session_goes(cli):
    with serve(cli) as server:
        _, first = start_site(server, "s")
        second, lasting = Preview(server, "s"), Preview(server, "s", expires_in=3600)
        assert "expires" in lasting.answer and "expires" not in second.answer
        with first.websocket() as closed, second.websocket() as kept:
            ask(server, "POST", "/v1/sessions", {"id": "other"})
            query = f"?preview_id={first.answer['id']}"
            assert ask(server, "DELETE", f"/v1/sessions/other/preview{query}")[0] == 404
            assert ask(server, "DELETE", f"{ROUTE}?preview_id=")[0] == 404
            assert echoes(closed)
            assert (first.close(), first.visit().status, first.close()) == (200, 404, 404)
            assert_ends(closed)
            assert echoes(kept)

            brief = Preview(server, "s", expires_in=0.001)
            eventually(lambda: brief.visit().status == 404)
            assert lasting.visit().status == 200
            assert ask(server, "DELETE", ROUTE)[0] == 200
            assert_ends(kept)
        assert (lasting.visit().status, links(cli)) == (404, [])

        last = Preview(server, "s")
        ask(server, "POST", "/v1/sessions/s/fork", {"id": "copy"})
        assert not (cli.home / "sessions/copy/previews").exists()
        cli.ok("session", "delete", "s")
        start_site(server, "s")
        assert last.visit().status == 404


def test_a_preview_outlasts_the_server_and_its_secret_is_kept_nowhere(cli):
    flags = ("--listen", cli.scratch / "socket", "--preview-url", "https://*.previews.test")
    with Server(cli.home, *flags, "--drain", "1h", token=TOKEN) as server:
        box, preview = start_site(server, "s")
        start_site(server, "deleted")
        cli.ok("session", "delete", "deleted")
        preview.url = preview.url.replace("https", "http")
        # These never end by themselves, so the server would not exit if it waited for them.
        with preview.websocket() as socket, preview.connection() as events:
            events.request("GET", "/events")
            assert events.getresponse().status == 200
            server.process.terminate()
            assert_ends(socket)
            server.process.wait(PATIENCE)
    log = server.log.read_text()
    assert '"route":"preview","session":"s"' in log and preview.secret not in log
    for path in cli.home.glob("sessions/s/**/*"):
        assert preview.secret not in str(path)
        if path.is_file() and "data" not in path.relative_to(cli.home).parts:
            assert preview.secret.encode() not in path.read_bytes()

    with Server(cli.home, *flags, token=TOKEN) as server:
        eventually(lambda: len(links(cli)) == 1)
        box.stop()
        answer = preview.visit()
        assert answer.status == 502 and b"the sandbox is not running" in answer.content
        assert not cli.json("session", "list")["sessions"][0]["running"]
        start_site(server, "s")
        assert preview.visit().status == 200


def test_opening_takes_the_owners_token_and_sound_arguments(cli):
    with serve(cli) as server:
        assert ask(server, "POST", ROUTE, {"port": PORT})[0] == 404
        assert ask(server, "DELETE", ROUTE)[0] == 404
        ask(server, "POST", "/v1/sessions", {"id": "s"})
        token = ask(server, "POST", "/v1/sessions/s/token")[1]["token"]
        assert ask(server, "POST", ROUTE, {"port": PORT}, token=token)[0] == 403
        for name, value in ("port", 0), ("port", 65536), ("expires_in", 0), ("expires_in", -1):
            status, answer = ask(server, "POST", ROUTE, {"port": PORT, name: value})
            assert status == 400 and name in answer["error"]["message"]

        # One that has expired does not count towards the cap.
        brief = Preview(server, "s", expires_in=0.001)
        eventually(lambda: brief.visit().status == 404)
        statuses = [ask(server, "POST", ROUTE, {"port": PORT})[0] for _ in range(101)]
        assert statuses == [200] * 100 + [429]
        assert len(links(cli)) == 100


def test_a_tenants_preview_ends_with_the_token_that_opened_it(cli):
    with serve(cli, "--config", config(cli, ACME, SPARE)) as server:
        _, first = start_site(server, "s", token=ACME)
        second, operators = Preview(server, "s", token=SPARE), Preview(server, "s@acme")
        assert b"authorization" not in first.visit(Authorization=f"Bearer {ACME}").content.lower()
        with first.websocket() as socket:
            config(cli, SPARE)
            server.process.send_signal(signal.SIGHUP)
            assert_ends(socket)
        assert [each.visit().status for each in (first, second, operators)] == [404, 200, 200]
        config(cli)
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: operators.visit().status == 404)


def test_a_visit_or_a_message_wakes_a_paused_session(cli):
    def pause():
        assert ask(server, "POST", "/v1/sessions/s/pause")[0] == 200
        assert cli.json("session", "stats", "s")["sessions"][0]["state"] == "paused"

    with serve(cli) as server:
        _, preview = start_site(server, "s")
        pause()
        with preview.websocket() as socket:
            assert echoes(socket)
            pause()
            assert echoes(socket)


def test_visitors_leave_room_for_the_api_and_for_other_sessions(cli):
    # With 512 descriptors, a server takes 64 visitors: 32 for a tenant, and 16 for a session.
    # It also sets descriptors aside for each recent request, so a burst may have to try again.
    def open_socket(preview):
        with contextlib.suppress(InvalidStatus):
            return stack.enter_context(preview.websocket())

    def open_sockets(preview):
        return [eventually(lambda: open_socket(preview)) for _ in range(16)]

    def can_run(token):
        body = {"command": "true"}
        return ask(server, "POST", "/v1/sessions/s0/run_command", body, token)[0] == 200

    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            limited = cli.scratch / "limited"
            limited.write_text(f'#!/bin/sh\nulimit -n 512\nexec {Hutch.program} "$@"\n')
            limited.chmod(0o755)
            patch.setattr(Hutch, "program", str(limited))
            server = stack.enter_context(serve(cli, "--config", config(cli, ACME)))
        assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (512, 512)
        previews = [start_site(server, name)[1] for name in ("s0", "s1", "a@acme", "b@acme")]
        for name in "last", "last@acme":
            ask(server, "POST", "/v1/sessions", {"id": name})
        sockets = open_sockets(previews[0])
        assert previews[0].visit().status == 429
        open_sockets(previews[2])
        open_sockets(previews[3])
        assert Preview(server, "last@acme").visit().status == 429
        open_sockets(previews[1])
        answer = Preview(server, "last").visit()
        assert answer.status == 503 and b"too many visitors" in answer.content

        token = ask(server, "POST", "/v1/sessions/s0/token")[1]["token"]
        eventually(lambda: can_run(TOKEN) and can_run(token))
        assert echoes(sockets[0])
        sockets[0].close()
        eventually(lambda: previews[0].visit().status == 200)


def test_with_no_domain_for_previews_the_answer_names_the_flag(cli):
    with serve(cli, "--allow-host", "api.localhost") as server:
        assert ask(server, "POST", "/v1/sessions", {"id": "s"}, Host="api.localhost")[0] == 200
        status, answer = ask(server, "POST", ROUTE, {"port": PORT})
        assert status == 400 and "--preview-url" in answer["error"]["hint"]


@pytest.mark.parametrize(
    ("url", "flags", "reason"),
    [
        ("https://previews.test", TCP, "is not http(s)://*.DOMAIN"),
        ("https://*.previews.test/path", TCP, "is not http(s)://*.DOMAIN"),
        ("https://*.a.test", (*TCP, "--allow-host", "API.a.test"), "overlaps --allow-host"),
        ("https://*.a.test", (*TCP, "--allow-origin", "http://b.a.test:1"), "overlaps --allow-o"),
        ("https://*.a.test", (*TCP, "--allow-origin", "null"), "--allow-origin null"),
        ("https://*.a.test", (), "needs a bearer token"),
    ],
)
def test_a_setting_that_would_expose_the_api_is_refused(cli, url, flags, reason):
    done = cli("serve", "--preview-url", url, *flags, env={"HUTCH_TOKEN": TOKEN if flags else ""})
    assert done.returncode == 125 and reason in done.stderr.decode()
