// The packed package, installed outside the checkout, against a real server.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { root, scratch, serve } from "./support.js";

let server, client, hutch, address;

before(async () => {
  execFileSync("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", scratch], { cwd: root });
  writeFileSync(join(scratch, "package.json"), '{"type": "module"}');
  execFileSync("npm", ["install", "--silent", "--offline", "./hutch-0.1.0.tgz"], { cwd: scratch });
  writeFileSync(join(scratch, "user.js"), 'export * from "hutch";');
  hutch = await import(join(scratch, "user.js"));
  server = await serve();
  ({ address } = server);
  client = hutch.connect(address, { token: "" });
});

after(() => server.stop());

test("commands stream, and say what was blocked", async () => {
  const box = await client.session();
  const seen = [];
  const onOutput = (stream, bytes) => seen.push([stream, String(bytes)]);
  const result = await box.run("cat; getent ahosts files.invalid", { stdin: "é\u2028", onOutput });
  assert.deepEqual([result.exit_code, result.stdout, seen], [2, "é\u2028", [["stdout", "é\u2028"]]]);
  assert.equal(result.blocked[0].target, "files.invalid");
  assert.equal((await box.run(["printf", "\\377"])).stdout_base64, "/w==");
  await assert.rejects(box.run("sleep 60", { signal: AbortSignal.timeout(100) }), { name: "AbortError" });
  const again = () => box.run("date +%N", { idempotencyKey: "once" });
  assert.equal((await again()).stdout, (await again()).stdout);
});

test("files, Python, jobs and history", async () => {
  const box = await client.session("kept", { policy: 'limits.memory = "1G"' });
  await box.upload("a b.txt", "given");
  await box.snapshot("start");
  await box.files.write("copy", await box.files.stream("uploads/a b.txt"));
  await box.python("text = open('copy').read()");
  assert.equal((await box.python("text")).value, "'given'");
  const job = await box.start("cat");
  await job.write("fed", { close: true });
  assert.equal((await job.wait()).stdout, "fed");
  const split = await box.start(String.raw`printf '\303'; read; printf '\251'`);
  assert.equal((await split.read(20)).stdout, "");
  await split.write("\n");
  assert.equal((await split.read(20)).stdout, "é");
  const imported = await client.import("imported", await box.export());
  assert.equal(String(await imported.files.read("copy")), "given");
  await box.restore("start");
  await assert.rejects(box.files.read("copy"), { code: "not_found", status: 404 });
  const scoped = hutch.connect(address, { token: await box.token() });
  assert.equal((await (await scoped.session("kept")).files.list()).length, 1);
  await assert.rejects(scoped.sessions(), hutch.HutchError);
});

test("the types need nothing else installed", () => {
  const source = `import { connect } from "hutch";
    export const code: number = (await (await connect("/x").session()).run("true")).exit_code;`;
  writeFileSync(join(scratch, "typed.ts"), source);
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "typed.ts"];
  assert.equal(String(execFileSync(join(root, "node_modules/.bin/tsc"), options, { cwd: scratch })), "");
});
