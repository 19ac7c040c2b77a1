// What the client makes of answers that arrive in pieces, in any key order, or not at all.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createReadStream, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import http from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { connect } from "../dist/index.js";
import { scratch, serve } from "./support.js";

let server, box;

before(async () => {
  server = await serve();
  box = await connect(server.address, { token: "" }).session();
});

after(() => server.stop());

/** A session on a mock server that sends `answer` to every request, one byte to a chunk. */
async function answering(t, answer) {
  const mock = http.createServer((request, response) => {
    request.resume();
    for (const byte of Buffer.from(answer)) response.write(Uint8Array.of(byte));
    response.end();
  });
  await once(mock.listen(0, "127.0.0.1"), "listening");
  t.after(() => mock.close());
  return connect(`http://127.0.0.1:${mock.address().port}`, { token: "hutch-session-mock" }).session("mock");
}

test("the order of keys does not matter", async (t) => {
  const result = { stdout: "é\u2028😀", exit_code: 0, outcome: "exited" };
  const mock = await answering(t, `{ "base64": "YQ==", "stream": "stderr" }\n${JSON.stringify(result)}\n`);
  const seen = [];
  const onOutput = (stream, bytes) => seen.push([stream, String(bytes)]);
  assert.deepEqual(await mock.run("any", { onOutput }), result);
  assert.deepEqual(seen, [["stderr", "a"]]);
});

test("an error after some output keeps its code", async (t) => {
  const error = '{"error":{"hint":"","message":"gone","code":"sandbox_failed"}}';
  const mock = await answering(t, `{"base64":"","stream":"stdout"}\n${error}\n`);
  await assert.rejects(mock.run("any"), { name: "HutchError", code: "sandbox_failed", message: "gone" });
});

test("an answer with no result is an error", async (t) => {
  for (const answer of ["", "null", '{"stream":"stdout","base64":""}\n', '{"outcome":"exi']) {
    await assert.rejects((await answering(t, answer)).run("any"), { code: "connection_failed" });
  }
});

test("a job's characters survive being split between reads", async () => {
  const bytes = [...Buffer.from("\ufeffé€😀"), 0xc3];
  const job = await box.start(bytes.map((byte) => `printf '\\${byte.toString(8)}' >&2; read`).join("; "));
  let text = "";
  for (let count = 0; count < bytes.length; count++) {
    text += (await job.read(60)).stderr;
    await job.write("\n");
  }
  assert.deepEqual([...Buffer.from((await job.wait()).stderr_base64, "base64")], bytes);
  assert.equal(text + (await job.read()).stderr, "\ufeffé€😀\ufffd");
});

test("an upload keeps its execute bit", async () => {
  const script = "#!/bin/sh\necho ran\n";
  const [tool, data] = [join(scratch, "tool"), join(scratch, "data")];
  writeFileSync(tool, script, { mode: 0o700 });
  writeFileSync(data, script, { mode: 0o600 });
  const status = async (...given) => (await box.run(await box.upload(...given))).exit_code;
  assert.equal(await status("plain", createReadStream(data)), 126);
  assert.equal(await status("text", script), 126);
  assert.equal(await status("cleared", createReadStream(tool), { executable: false }), 126);
  await assert.rejects(box.upload("absent", createReadStream(join(scratch, "absent"))), { code: "ENOENT" });
  assert.equal(await status("path", createReadStream(tool)), 0);
  assert.equal(await status("handle", (await open(tool)).createReadStream()), 0);
  assert.equal(await status("asked", script, { executable: true }), 0);
});
