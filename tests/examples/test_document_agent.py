"""The document agent's service: visitors, each provider's protocol, and the threat table."""

import contextlib
import json
import os
import subprocess
import sys

import httpx
import pytest
from harness import ROOT, asleep, eventually, unique_sleep
from providers import Anthropic, ChatCompletions, Provider, Refused, Responses, says

sys.path.insert(0, str(ROOT / "examples"))


@contextlib.contextmanager
def visit(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as visitor:
        visitor.get("/")
        yield visitor


def chat(visitor, message):
    return [json.loads(line) for line in visitor.post("/chat", content=message).text.splitlines()]


def test_visitors_are_apart_and_a_full_disk_is_explained(service):
    service.start()
    with visit(url := service.url) as first, visit(url) as second:
        first.put("/uploads/private.html", content=b"<script></script>")
        assert (
            first.get("/files/uploads/private.html").headers["content-type"]
            == "application/octet-stream"
        )
        assert second.get("/files/uploads/private.html").status_code == 404
        assert second.get("/files/%2E%2E/etc/passwd").status_code == 400
        assert httpx.get(f"{url}/state", trust_env=False).status_code == 401

        statuses = [first.put(f"/uploads/{n}", content=bytes(99 << 20)) for n in range(6)]
        assert [response.status_code for response in statuses] == [200] * 5 + [507]
        assert "disk is full" in statuses[-1].text
        assert second.put("/uploads/fine", content=b"x").status_code == 200
        assert first.delete("/files/uploads/0").status_code == 200
        assert first.put("/uploads/5", content=bytes(99 << 20)).status_code == 200


def test_a_returning_visitor_keeps_their_files_under_a_new_policy(cli):
    from document_agent.visitor import open_session

    with open_session("visitor", cli.policy('limits.memory = "1G"')) as session:
        session.files.write("kept", "yes")
    with open_session("visitor", cli.policy('environment.ADDED = "too"')) as session:
        assert session.run("cat kept; echo $ADDED").stdout == "yestoo\n"


def test_it_does_not_start_without_a_sandbox(cli):
    env = {**os.environ, "HUTCH_CGROUP": "/absent"}
    done = subprocess.run(
        [sys.executable, "-m", "document_agent"],
        cwd=ROOT / "examples",
        env=env,
        capture_output=True,
        timeout=60,
        check=False,
    )
    assert done.returncode == 1 and b"no sandbox" in done.stderr


@pytest.mark.parametrize("protocol", [Anthropic, Responses, ChatCompletions])
def test_each_providers_rules_are_kept(service, protocol):
    with Provider(protocol) as provider:
        service.start(provider.variables)
        with visit(service.url) as visitor:
            provider.script = [
                says("Sums.", command="expr 6 '*' 7"),
                says(command="true"),
                says("42"),
            ]
            events = chat(visitor, "first")
            assert [e.get("text") or e["output"] for e in events] == ["Sums.", "42\n", "", "42"]

            provider.script = [
                says(command="touch half", stop="cut"),
                says("Half a sen", stop="cut"),
            ]
            assert [e.get("notice") for e in chat(visitor, "cut")].count(
                "The model's reply was cut off."
            ) == 2
            assert visitor.get("/state").json()["results"] == []

            provider.script = [says(stop="refusal"), Refused("That model is retired.", status=404)]
            assert "declined" in chat(visitor, "unwelcome")[0]["error"]
            assert "That model is retired." in chat(visitor, "again")[0]["error"]
            assert "unwelcome" not in provider.requests[-1]

            provider.script = [says(command=(sleep := unique_sleep()))]
            with visitor.stream("POST", "/chat", content="long"):
                eventually(lambda: asleep(sleep))
                assert visitor.post("/chat", content="meanwhile").status_code == 409
                service.process.kill()
            service.stop()
            service.start(provider.variables)
            assert "restarted" in visitor.get("/progress/0").json()["events"][-1]["error"]

            provider.script = ["hang"]
            with visitor.stream("POST", "/chat", content="hang"):
                eventually(lambda: not provider.script)
                visitor.post("/stop")
            provider.script = [says(command="true"), "overflow", says("Anew.")]
            assert chat(visitor, "latest")[-1]["text"] == "Anew."
            assert ["Sums." in request for request in provider.requests[-2:]] == [True, False]
            assert "latest" in provider.requests[-1]

            # An error that a new start does not cure costs no history.
            broke = Refused("Your credit is too low.")
            provider.script = [says(command=": step \ud83d"), broke, broke, says("Half \ud83d")]
            assert "credit" in chat(visitor, "task")[-1]["error"]
            assert chat(visitor, "continue")[-1]["text"] == "Half ?"
            assert all(part in provider.requests[-1] for part in ("task", ": step "))
            provider.script = [Refused("Some new wording for too long."), says("Anew again.")]
            assert chat(visitor, "more")[-1]["text"] == "Anew again."


async def test_the_threat_table_holds_by_request_and_by_document(cli):
    from document_agent import attack

    found = await attack.findings(attack.OBEDIENT)
    assert all(finding.held for finding in found), found
    assert {finding.row for finding in found} == {
        check["name"] for check in cli.json("verify")["checks"]
    }
    assert [finding.stopped_by for finding in found if finding.route == "document"] == [
        *(
            "mount namespace",
            "filesystem",
            "filesystem",
            "filesystem",
            "command",
            "network namespace",
        ),
        *("user namespace", "filesystem", "syscall", "limit", "limit", "filesystem, limit"),
        *("PID namespace", "no terminal"),
    ]
