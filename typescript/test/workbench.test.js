// Named shells, streamed cells and folders.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { connect } from "../dist/index.js";
import { serve } from "./support.js";

async function setUp(t) {
  const server = await serve();
  const scratch = mkdtempSync(join(tmpdir(), "hutch-"));
  t.after(() => server.stop().then(() => rmSync(scratch, { recursive: true })));
  const onHost = (line) => execSync(line, { cwd: scratch, encoding: "utf8" });
  return { box: await connect(server.address, { token: "" }).session("s"), scratch, onHost };
}

test("a shell remembers, and a cell streams", async (t) => {
  const { box } = await setUp(t);
  await box.run("cd /usr", { shell: "main" });
  assert.equal((await box.run("pwd", { shell: "main" })).stdout, "/usr\n");
  const pieces = [];
  const onOutput = (stream, bytes) => pieces.push(`${stream} ${bytes}`);
  const cell = await box.python("print(1); open('new', 'w'); 1 / 0", { context: "a", changes: true, onOutput });
  assert.deepEqual([pieces, cell.changes], [["stdout 1\n"], [{ path: "new", kind: "created" }]]);
  assert.match(cell.error, /ZeroDivisionError/);
  await assert.rejects(box.python("1", { context: "../a" }), { code: "invalid_argument" });
});

test("a folder goes in and comes out the same", async (t) => {
  const { box, scratch, onHost } = await setUp(t);
  onHost(`mkdir -p data/empty data/${"é".repeat(120)} && cd data && seq 300000 >@large && ln @large again &&
    echo 'echo ran' >run && chmod +x run && ln -s run link && ln -s link chain && mkfifo fifo`);
  await box.files.put(join(scratch, "data"), "project");
  await box.files.put(join(scratch, "data/run"), "bin/");
  assert.equal(await box.uploadFolder(join(scratch, "data/")), "/workspace/uploads/data");
  assert.equal((await box.run("project/run; uploads/data/chain; bin/run")).stdout, "ran\nran\nran\n");
  for (let times = 0; times < 2; times++) assert.deepEqual(await box.files.download("project", join(scratch, "copy")), []);
  assert.equal(onHost("rm data/fifo && diff -r --no-dereference data copy && copy/run"), "ran\n");
  await box.files.download("project/run", join(scratch, "one/"));
  assert.equal(readFileSync(join(scratch, "one/run"), "utf8"), "echo ran\n");
  assert.ok((await box.files.list(".", { recursive: true })).some(({ name }) => name === "project/empty"));
});

test("a hostile tree stays in its destination", async (t) => {
  const { box, scratch, onHost } = await setUp(t);
  onHost("mkdir outside && echo whole >outside/canary");
  await box.run(`mkdir -p out/d && cd out && ln -s ${scratch}/outside absolute && ln -s ../outside up &&
    ln -s .. d/top && ln -s top/../outside d/chain`);
  assert.deepEqual(await box.files.download("out", join(scratch, "copy")), ["absolute", "d/chain", "up"]);
  onHost("ln -s ../outside copy/planted");
  await box.run("mkdir out/planted && echo changed >out/planted/canary");
  await box.files.download("out", join(scratch, "copy")).catch(() => {});
  assert.equal(onHost("cat outside/canary"), "whole\n");

  await box.run("mkdir holes && truncate -s 900M holes/a holes/b");
  await assert.rejects(box.files.download("holes", join(scratch, "holes")), { code: "too_large" });
  assert.ok(!existsSync(join(scratch, "holes")));
});

test("an awkward folder loses nothing", async (t) => {
  const { box, scratch, onHost } = await setUp(t);
  await box.run(`mkdir empty odd && cd odd && echo new | tee C:x key $'a\\xff' $'a\\xfe'`);
  assert.deepEqual(await box.files.download("empty", join(scratch, "empty")), []);
  onHost("mkdir odd && echo old >odd/key && chmod 600 odd/key");
  assert.equal((await box.files.download("odd", join(scratch, "odd"))).length, 2);
  assert.equal(onHost("ls empty; cat odd/C:x odd/key; stat -c %a odd/key"), "new\nnew\n600\n");
  await box.run("rm odd/key && mkdir odd/key");
  await assert.rejects(box.files.download("odd", join(scratch, "odd")), /in the way of a directory/);
  assert.equal(onHost("cat odd/key"), "new\n");

  onHost(`cd odd && touch "$(printf 'a\\377')" "$(printf 'b\\377')" "$(printf 'c\\377')"`);
  await assert.rejects(box.files.put(join(scratch, "odd"), "back"));
  assert.equal((await box.run("echo alive")).stdout, "alive\n");
  onHost("rm -r odd");
});
