"""MCP, with the official Python client, over standard streams and over HTTP."""

import asyncio
import json
import os

import httpx2
import pytest
from harness import Server, asleep, eventually, running, unique_sleep
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import hutch

TOKEN = "operator-token-0123456789"


@pytest.fixture(params=["stdio-auto", "stdio-legacy", "http-auto", "http-legacy"])
def with_client(request, cli):
    transport, mode = request.param.split("-")

    def use(target, scenario):
        async def main():
            async with Client(target, mode=mode) as client:
                assert (client.protocol_version >= "2026") == (mode == "auto")
                await scenario(client)

        asyncio.run(main())

    if transport == "stdio":
        program = StdioServerParameters(
            command=cli.program, args=["mcp", "--timeout", "60s"], env=dict(os.environ)
        )
        yield lambda scenario: use(program, scenario)
        return
    with Server(cli.home, "--listen", "127.0.0.1:0", "--timeout", "60s", token=TOKEN) as server:
        hutch.connect(server.url, token=TOKEN).session("s")
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False
        )
        url = f"{server.url}/v1/sessions/s/mcp"
        yield lambda scenario: use(streamable_http_client(url, http_client=http), scenario)


def test_every_tool(with_client):
    async def scenario(client):
        unused = {tool.name for tool in (await client.list_tools()).tools}

        async def call(tool, /, fails=False, **arguments):
            unused.discard(tool)
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result
            return result

        result = await call("run_command", command="echo hi; getent ahosts files.invalid")
        assert (
            result.structured_content["stdout"] == "hi\n" and "no network" in result.content[0].text
        )
        await call("write_file", path="a.txt", content="one two")
        await call("snapshot", name="start")
        await call("edit_file", path="a.txt", old_text="two", new_text="2")
        await call("edit_file", path="a.txt", old_text="absent", new_text="", fails=True)
        assert (await call("read_file", path="a.txt")).content[0].text == "one 2"
        await call("restore", name="start")
        assert (await call("read_file", path="a.txt")).content[0].text == "one two"

        code = "import matplotlib.pyplot as plt; plt.plot([1]); plt.savefig('p.png')"
        assert (await call("run_python", code=code)).content[1].mime_type == "image/png"
        assert (await call("read_file", path="p.png")).content[1].mime_type == "image/png"
        assert [block.type for block in (await call("view_image", path="p.png")).content] == [
            "image"
        ]
        await call("restart_python")
        assert "NameError" in (await call("run_python", code="plt")).content[0].text
        assert "p.png" in (await call("list_files")).content[0].text

        job = (await call("start_job", command="cat")).structured_content["job"]
        await call("write_job", job=job, input="echo")
        assert (await call("read_job", job=job, wait=20)).structured_content["stdout"] == "echo"
        await call("kill_job", job=job)
        assert len((await call("list_jobs")).structured_content["jobs"]) == 1
        assert not unused

        assert (
            "lowered to 60"
            in (await call("run_command", command="true", timeout=61)).content[0].text
        )
        await call("run_command", command="true", env={"A": "b"}, fails=True)
        await call("read_file", path=__file__, fails=True)

    with_client(scenario)


def test_cancelling_kills_the_command(with_client):
    async def scenario(client):
        sleep = unique_sleep()
        task = asyncio.create_task(client.call_tool("run_command", {"command": sleep}))
        await asyncio.to_thread(eventually, lambda: asleep(sleep))
        task.cancel()
        await asyncio.to_thread(eventually, lambda: not running(sleep))
        assert not (await client.call_tool("list_files", {})).is_error

    with_client(scenario)


def test_bad_messages_get_errors_and_it_goes_on(cli):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "1999",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    requests = [
        {"method": "nope"},
        {"method": "tools/list", "params": {"_meta": meta}},
        {"method": "ping"},
    ]
    lines = [
        "{",
        "[" * 999,
        "[]",
        *(json.dumps({"jsonrpc": "2.0", "id": 1, **r}) for r in requests),
    ]
    replies = list(map(json.loads, cli.ok("mcp", input="\r\n".join(lines).encode()).splitlines()))
    assert [reply.get("id", "left out") for reply in replies] == ["left out"] * 3 + [1] * 3
    codes = [reply.get("error", {}).get("code") for reply in replies]
    assert codes == [-32700, -32700, -32600, -32601, -32022, None]


def test_a_batch_gets_a_batch(cli):
    batch = [{"jsonrpc": "2.0", "id": number, "method": "ping"} for number in (1, 2)]
    batch.append({"jsonrpc": "2.0", "method": "notifications/initialized"})
    replies = json.loads(cli.ok("mcp", input=json.dumps(batch).encode()))
    assert [(reply["id"], reply["result"]) for reply in replies] == [(1, {}), (2, {})]
