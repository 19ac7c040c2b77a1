"""A bare MCP client, for sending what the official ones would correct or refuse."""

import json
import subprocess


class Tools:
    def __init__(self, cli, *flags):
        self.server = cli.spawn("mcp", *flags, stdin=subprocess.PIPE, text=True)
        self.instructions = self.ask("initialize", protocolVersion="2025-06-18")["instructions"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.communicate()

    def ask(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.server.stdin, flush=True)
        return json.loads(self.server.stdout.readline())["result"]

    def listed(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def text(self, tool, /, fails=False, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"] == fails, result
        return result["content"][0]["text"]
