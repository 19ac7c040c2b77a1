// E2B's JavaScript SDKs. test_javascript.py runs this, with a server, in a private network.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox } from "@e2b/code-interpreter";
import { AuthenticationError, NotFoundError, Sandbox as BaseSandbox } from "e2b";

assert.match(process.env.E2B_API_URL ?? "", /^http:\/\/127\.0\.0\.1:/);
const timeoutMs = 3_600_000;

test("a sandbox is made, listed, paused, resumed and killed", async () => {
  const metadata = { "made by": "a&b=c+d%20é" };
  const sandbox = await BaseSandbox.create({ metadata, timeoutMs });
  assert.equal(await sandbox.isRunning(), true);
  assert.deepEqual((await sandbox.getInfo()).metadata, metadata);
  assert.equal((await sandbox.getMetrics()).length, 1);
  assert.equal(await sandbox.pause(), true);
  const query = { metadata, state: ["paused"] };
  const found = await BaseSandbox.list({ query }).nextItems();
  assert.deepEqual(
    found.map((info) => info.sandboxId),
    [sandbox.sandboxId],
  );
  assert.equal(await (await BaseSandbox.connect(sandbox.sandboxId)).isRunning(), true);
  await sandbox.setTimeout(2 * timeoutMs);
  assert.ok((await sandbox.getInfo()).endAt - Date.now() > timeoutMs);
  await sandbox.kill();
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.getInfo(), NotFoundError);
  await assert.rejects(BaseSandbox.create({ apiKey: "wrong" }), AuthenticationError);
});

test("runCode gives output, results and errors, in contexts", async () => {
  const sandbox = await Sandbox.create({ envs: { WHO: "js" }, timeoutMs });
  const lines = [];
  const code = "import os; print(os.environ['WHO']); [1, float('nan')]";
  const execution = await sandbox.runCode(code, { onStdout: ({ line }) => lines.push(line) });
  assert.deepEqual([lines, execution.text, execution.executionCount], [["js\n"], "[1, nan]", 1]);
  assert.deepEqual(execution.results[0].json, [1, null]);
  assert.equal((await sandbox.runCode("1 / 0")).error.name, "ZeroDivisionError");

  const context = await sandbox.createCodeContext({ language: "bash", cwd: "/tmp" });
  assert.deepEqual((await sandbox.runCode("pwd", { context })).logs.stdout, ["/tmp\n"]);
  await sandbox.restartCodeContext(context);
  await sandbox.removeCodeContext(context);
  assert.equal((await sandbox.listCodeContexts()).length, 1);
  // After a refusal the SDK leaves its timer running, which would keep Node up for a minute.
  const refused = sandbox.runCode("1", { language: "javascript", requestTimeoutMs: 0 });
  await assert.rejects(refused, /501/);
  await sandbox.kill();
});

test("snapshots and forks have the files", async () => {
  const sandbox = await Sandbox.create({ timeoutMs });
  await sandbox.runCode("echo saved >note", { language: "bash" });
  const { snapshotId } = await sandbox.createSnapshot();
  for (const copy of [await Sandbox.create(snapshotId), ...(await sandbox.fork())]) {
    const { logs } = await copy.runCode("cat note", { language: "bash" });
    assert.deepEqual(logs.stdout, ["saved\n"]);
    await copy.kill();
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  await sandbox.kill();
});
