"""What the table of operations says of each one is what the server does."""

import base64

from serving import ask, serve

OPERATOR_ONLY = {
    "metrics", "list_sessions", "open_session", "delete_session", "fork_session", "issue_token",
    "import_session", "record_denial", "commit", "list_images", "show_image", "delete_image",
    "revoke_token", "set_policy", "set_labels", "open_preview", "close_preview",
}  # fmt: skip


def test_each_operation_has_a_result_schema_and_takes_only_the_right_token(cli):
    with serve(cli) as server:
        ask(server, "POST", "/v1/sessions", {"id": "s"})
        token = ask(server, "POST", "/v1/sessions/s/token")[1]["token"]
        refused, public = set(), set()
        for path, methods in ask(server, "GET", "/openapi.json")[1]["paths"].items():
            for method, operation in methods.items():
                name = operation["operationId"]
                content = operation["responses"]["200"]["content"]
                assert "schema" in next(iter(content.values())), name
                request = (server, method.upper(), path.replace("{id}", "s"))
                if ask(*request, token="")[0] != 401:
                    public.add(name)
                elif ask(*request, token=token)[0] in (401, 403):
                    refused.add(name)
        assert (public, refused) == ({"health", "openapi"}, OPERATOR_ONLY)


def test_an_upload_can_be_executable(cli):
    def upload_and_run(query):
        status = ask(server, "PUT", f"/v1/sessions/s/upload?name=f{query}", "#!/bin/sh\nexit 7")[0]
        run = ask(server, "POST", "/v1/sessions/s/run_command", {"command": "uploads/f"})
        return status, run[1]["exit_code"]

    with serve(cli) as server:
        ask(server, "POST", "/v1/sessions", {"id": "s"})
        assert upload_and_run("") == (200, 126)
        assert upload_and_run("&executable=true") == (200, 7)
        assert upload_and_run("&executable=false") == (200, 126)
        assert upload_and_run("&executable=yes") == (400, 126)
        route = ask(server, "GET", "/openapi.json")[1]["paths"]["/v1/sessions/{id}/upload"]["put"]
        types = {each["name"]: each["schema"]["type"] for each in route["parameters"]}
        assert types["executable"] == "boolean"


def test_base64_carries_any_bytes_and_refuses_what_is_not_base64(cli):
    def cat(text):
        body = {"command": "cat", "stdin_base64": text, "exact": True}
        return ask(server, "POST", "/v1/sessions/s/run_command", body)

    with serve(cli) as server:
        ask(server, "POST", "/v1/sessions", {"id": "s"})
        for size in 254, 255, 256:
            text = base64.b64encode(bytes(range(size))).decode()
            assert (
                cat(text)[1]["stdout_base64"] == cat(text.rstrip("="))[1]["stdout_base64"] == text
            )
        assert [cat(text)[0] for text in ("", "a", "ab=c", "ab c", "é")] == [200] + [400] * 4
