// Commands, terminals and files, with E2B's JavaScript SDK. test_javascript.py runs this.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { CommandExitError, FileNotFoundError, Sandbox, TimeoutError } from "e2b";

assert.match(process.env.E2B_API_URL ?? "", /^http:\/\/127\.0\.0\.1:/);

let sandbox;
before(async () => (sandbox = await Sandbox.create({ timeoutMs: 3_600_000 })));
after(() => sandbox.kill());

test("commands run, take input, fail and time out", async () => {
  const { commands } = sandbox;
  assert.equal((await commands.run("echo $A; pwd", { envs: { A: "é" } })).stdout, "é\n/home/user\n");
  const cat = await commands.run("cat", { background: true, stdin: true });
  assert.equal((await commands.list())[0].pid, cat.pid);
  const second = await commands.connect(cat.pid);
  await commands.sendStdin(cat.pid, "hello");
  await commands.closeStdin(cat.pid);
  for (const handle of [cat, second]) assert.equal((await handle.wait()).stdout, "hello");
  assert.equal(await commands.kill(cat.pid), false);
  await assert.rejects(commands.run("exit 3"), CommandExitError);
  await assert.rejects(commands.run("sleep 300", { timeoutMs: 300 }), TimeoutError);
});

test("a terminal is resized and typed into", async () => {
  let screen = "";
  const onData = (bytes) => (screen += Buffer.from(bytes));
  const terminal = await sandbox.pty.create({ rows: 24, cols: 80, onData });
  await sandbox.pty.resize(terminal.pid, { rows: 11, cols: 99 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /11 99/);
});

test("files are written, read, listed, moved and removed", async () => {
  const { files } = sandbox;
  await files.write([
    { path: "d/one", data: "1" },
    { path: "d/empty", data: "" },
  ]);
  await files.write("d/packed", new Blob(["x".repeat(100_000)]).stream(), { gzip: true });
  assert.equal(await files.read("d/empty"), "");
  assert.equal((await files.read("d/packed", { format: "bytes" })).length, 100_000);
  assert.equal((await files.rename("d/one", "d/two")).owner, "user");
  const names = (await files.list("d")).map((entry) => entry.name);
  assert.deepEqual(names, ["empty", "packed", "two"]);
  assert.equal(await (await fetch(await sandbox.downloadUrl("d/two"))).text(), "1");
  await files.remove("d");
  await assert.rejects(files.read("d/two"), FileNotFoundError);
});

test("a directory is watched", async () => {
  await sandbox.files.makeDir("watched/below");
  let report;
  const first = new Promise((resolve) => (report = resolve));
  const watcher = await sandbox.files.watchDir("watched", report, { recursive: true });
  await sandbox.files.write("watched/below/new", "x");
  const { type, name } = await first;
  assert.deepEqual([type, name], ["create", "below/new"]);
  await watcher.stop();
});
