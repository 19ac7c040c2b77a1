// A program that was written against the release still compiles and works.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { root, scratch, serve } from "./support.js";

const run = (...command) => promisify(execFile)(process.execPath, command, { cwd: scratch });

test("a program written against the release", async (t) => {
  mkdirSync(join(scratch, "node_modules"));
  symlinkSync(root, join(scratch, "node_modules/hutch"));
  symlinkSync(join(root, "node_modules/@types"), join(scratch, "node_modules/@types"));
  copyFileSync(join(root, "../tests/compat/released/program.ts"), join(scratch, "program.mts"));
  const options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "--types", "node"];
  await run(join(root, "node_modules/.bin/tsc"), ...options, "program.mts").catch(({ stdout }) => assert.fail(stdout));

  const server = await serve();
  t.after(() => server.stop());
  assert.equal((await run("program.mjs", server.address)).stdout, "ok\n");
});
