// `hutch mcp` with the official TypeScript clients: the current one, and the one that shakes hands.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { env, program } from "./support.js";

const identity = { name: "test", version: "1" };
const clients = {
  current: [new Client(identity, { versionNegotiation: { mode: { pin: "2026-07-28" } } }), StdioClientTransport],
  older: [new OlderClient(identity), OlderTransport],
};

for (const [name, [client, Transport]] of Object.entries(clients)) {
  test(`the ${name} client runs a command`, async (t) => {
    await client.connect(new Transport({ command: program, args: ["mcp"], env }));
    t.after(() => client.close());
    assert.equal((await client.listTools()).tools[0].name, "run_command");
    const result = await client.callTool({ name: "run_command", arguments: { command: "echo hi; exit 3" } });
    assert.deepEqual([result.structuredContent.stdout, result.structuredContent.exit_code], ["hi\n", 3]);
  });
}
