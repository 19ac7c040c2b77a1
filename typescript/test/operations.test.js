// Every operation of the server's OpenAPI document, through the client.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { connect } from "../dist/index.js";
import { operationsOf, typesOf } from "../scripts/openapi-types.js";
import { root, serve, serveWithToken } from "./support.js";

const TOKEN = "t".repeat(20);
const NOT_FOR_THIS_CLIENT = {
  openapi: "The client's types are generated from the document, so it does not fetch it.",
};

const names = (files) => files.map(({ name }) => name);
const ids = async (client, options) => (await client.sessions(options)).map(({ id }) => id);

async function visit(socketPath, preview) {
  const [response] = await once(http.get({ socketPath, headers: { host: new URL(preview.url).host } }), "response");
  return response.resume().statusCode;
}

/** Calls each operation and checks what it did. */
async function useEverything(address) {
  const client = connect(address, { token: TOKEN });
  await client.health();
  const box = await client.session("all", { labels: { user: "é & =", plan: "free" } });
  assert.deepEqual(await ids(client), ["all"]);
  assert.deepEqual(await ids(client, { labels: { user: "é & =" } }), ["all"]);
  await box.setLabels({ plan: "paid" });
  assert.deepEqual(await ids(client, { labels: { user: "é & =" } }), []);
  assert.deepEqual((await box.describe()).labels, { plan: "paid" });
  assert.equal((await box.run("echo hi")).stdout, "hi\n");
  assert.match(await client.metrics(), /^hutch_/m);
  assert.equal((await box.python("6 * 7")).value, "42");
  await box.restartPython();
  await box.python("from PIL import Image; Image.new('L', (1, 1)).save('/tmp/dot.png')");
  assert.equal((await box.call("view_image", { path: "/tmp/dot.png" })).type, "image/png");

  await box.files.write("note", "one two");
  await box.files.edit("note", "two", "three");
  assert.equal(String(await box.files.read("note")), "one three");
  await box.call("write_file", { path: "text", content: "abc" });
  assert.equal((await box.call("read_file", { path: "text", offset: 1 })).text, "bc");
  assert.equal((await box.files.stat("text")).size, 3);
  await box.files.makeDirectory("made/deep");
  await box.files.rename("text", "made/deep/text");
  assert.equal(String(await box.files.read("made/deep/text")), "abc");
  await box.files.remove("made");
  assert.deepEqual(names(await box.files.list()), ["note", "uploads"]);
  await box.upload("given", "x");
  assert.deepEqual(names(await box.files.list("uploads")), ["given"]);
  await box.removeUpload("given");
  assert.deepEqual(await box.files.list("uploads"), []);

  const folder = join(mkdtempSync(join(tmpdir(), "hutch-")), "folder");
  await box.files.download(".", folder);
  await box.files.put(folder, "/tmp/folder");
  assert.equal((await box.run(`diff -r /tmp/folder ${await box.uploadFolder(folder)}`)).exit_code, 0);
  rmSync(dirname(folder), { recursive: true });

  const job = await box.start("read; stty size", { terminal: true });
  await job.resize(50, 132);
  await job.write("\n");
  assert.equal((await job.wait()).stdout.trim(), "50 132");
  await box.start("sleep 600");
  const [, sleeper] = await box.jobs();
  await box.pause();
  assert.equal((await box.stats()).state, "paused");
  await box.resume();
  assert.equal((await box.stats()).state, "running");
  await sleeper.kill();
  assert.equal((await sleeper.wait()).exit_code, 137);

  await box.snapshot("saved");
  await box.files.write("note", "changed");
  const forked = await box.fork("forked");
  await box.restore("saved");
  assert.equal(String(await box.files.read("note")), "one three");
  assert.equal(String(await forked.files.read("note")), "changed");
  assert.deepEqual((await box.describe()).snapshots, ["saved"]);
  await box.files.write("late", "");
  const earlier = await box.fork(undefined, { snapshot: "saved" });
  assert.equal((await earlier.run("ls")).stdout, "note\nuploads\n");
  await box.deleteSnapshot("saved");
  assert.deepEqual((await box.describe()).snapshots, []);
  const imported = await client.import("imported", await buffer(await box.export()), { policy: "limits.pids = 77" });
  assert.equal(String(await imported.files.read("note")), "one three");
  assert.equal((await imported.describe()).policy.limits.pids, 77);

  const template = await box.commit("team/ready:1");
  assert.equal((await client.images.show("team/ready:1")).id, template.id);
  assert.deepEqual(names(await client.images.list()), ["team/ready:1"]);
  const rollout = await client.session("rollout", { policy: 'filesystem.image = "team/ready:1"' });
  assert.equal((await rollout.run("cat note")).stdout, "one three");
  await assert.rejects(rollout.run("true", { user: "root" }), { code: "invalid_argument" });
  await assert.rejects(client.images.delete("team/ready:1"), { code: "session_busy" });
  await assert.rejects(client.deleteSessions("absent", "rollout", earlier.id), { code: "session_not_found" });
  await client.images.delete("team/ready:1");
  assert.deepEqual(await client.images.list(), []);

  await box.tighten('commands.allow = ["cat"]');
  assert.equal((await box.run("ls")).outcome, "refused");
  assert.equal((await box.audit({ blocked: true })).at(-1).outcome, "refused");
  await box.recordDenial("path check", "read", "/etc");
  assert.equal((await box.audit({ blocked: true })).at(-1).layer, "path check");
  assert.ok((await box.auditReport()).ok);
  const scoped = await connect(address, { token: await box.token() }).session("all");
  assert.equal((await scoped.run("cat note")).stdout, "one three");
  await assert.rejects(scoped.setPolicy(""), ({ status }) => status === 401 || status === 403);
  await box.setPolicy("limits.pids = 99");
  assert.equal((await box.run("ls")).exit_code, 0);
  const issued = await box.issueToken({ expiresIn: 3600 });
  assert.ok(new Date(issued.expires) > new Date());
  await box.revokeToken(issued.id);
  await assert.rejects((await connect(address, { token: issued.token }).session("all")).describe(), { status: 401 });
  assert.equal((await scoped.describe()).id, "all");

  const preview = await box.preview(8000, { expiresIn: 3600 });
  assert.notEqual(await visit(address, preview), 404);
  await box.closePreview(preview.id);
  assert.equal(await visit(address, preview), 404);
  await box.stop();
  assert.equal((await box.describe()).running, false);
  for (const session of [box, forked, imported]) await session.delete();
  assert.deepEqual(await ids(client), []);
}

test("every operation is reachable", async () => {
  const server = await serveWithToken(TOKEN, "--preview-url", "http://*.previews.test");
  let document;
  try {
    await useEverything(server.address);
    document = await server.openapi();
  } finally {
    await server.stop();
  }
  const served = server.log.map((line) => JSON.parse(line)).filter(({ status }) => status === 200);
  const reached = new Set(served.map(({ route }) => route));
  const missed = Object.keys(operationsOf(document)).filter((id) => !reached.has(id) && !(id in NOT_FOR_THIS_CLIENT));
  assert.deepEqual(missed, []);
});

test("the generated types are current", async (t) => {
  const server = await serve();
  t.after(() => server.stop());
  const committed = readFileSync(join(root, "src/api.ts"), "utf8");
  assert.equal(committed, typesOf(await server.openapi()), "Run `npm run generate` in typescript/.");
});
