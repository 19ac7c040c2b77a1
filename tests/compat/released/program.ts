// A user's program, written against the package of commit 811ac79. It must go on compiling and
// working unchanged. It takes the address of a server.
import assert from "node:assert/strict";

import { connect, HutchError } from "hutch";
import type { Blocked, Cell, Client, ConnectOptions, Content, FileInfo, Job, JobState } from "hutch";
import type { Outcome, Result, RunOptions, Session, SessionInfo, StartOptions } from "hutch";

const address = process.argv[2];
const options: ConnectOptions = { token: "" };
const client: Client = connect(address, options);
const box: Session = await client.session("kept", { policy: 'limits.memory = "1G"' });
const text = async (session: Session, path: string) => Buffer.from(await session.files.read(path)).toString();

const streamed: string[] = [];
const start: StartOptions = { timeout: 60, env: { A: "b" }, cwd: "/tmp" };
const run: RunOptions = {
  ...start,
  stdin: Uint8Array.of(0xff),
  changes: true,
  onOutput: (stream, bytes) => streamed.push(`${stream} ${bytes.length}`),
};
const result: Result = await box.run("cat; echo $A $PWD >&2; touch /workspace/new; exit 3", run);
const outcome: Outcome = result.outcome;
assert.deepEqual([outcome, result.exit_code, result.signal, result.stderr], ["exited", 3, null, "b /tmp\n"]);
assert.deepEqual([result.stdout_base64, result.changes], ["/w==", [{ path: "new", kind: "created" }]]);
assert.ok(streamed.includes("stdout 1") && result.usage.peak_memory_bytes > 0 && !result.truncated);
const blocked: Blocked = (await box.run(["getent", "ahosts", "files.invalid"] as const)).blocked[0];
assert.deepEqual([blocked.layer, blocked.target], ["network", "files.invalid"]);
const again = () => box.run("date +%N", { idempotencyKey: "once" });
assert.equal((await again()).stdout, (await again()).stdout);
await assert.rejects(box.run("sleep 600", { signal: AbortSignal.timeout(100) }), { name: "AbortError" });

const cell: Cell = await box.python("6 * 7", { timeout: 60 });
assert.deepEqual([cell.value, cell.error, cell.images.length], ["42", null, 0]);
assert.deepEqual(cell.tables.map((table) => table.columns.length), []);

const job: Job = await box.start("echo ready; cat", start);
const state: JobState = await job.read(60);
assert.deepEqual([state.job, state.running, state.stdout, state.stdout_end], [job.id, true, "ready\n", 6]);
await job.write("fed", { close: true });
assert.equal((await job.wait()).stdout, "ready\nfed");
await box.start("sleep 600");
const [, sleeper] = await box.jobs();
await sleeper.kill(9);
assert.equal((await sleeper.wait()).exit_code, 137);

const given: Content = "first";
assert.equal(await box.upload("a b.txt", given), "/workspace/uploads/a b.txt");
await box.files.write("dir/note", await box.files.stream("uploads/a b.txt"));
const [file]: FileInfo[] = await box.files.list("dir");
assert.deepEqual([file.name, file.type, file.size, file.mode], ["note", "file", 5, 0o644]);
assert.equal((await box.files.stat("dir")).type, "directory");
await box.files.remove("new");
await assert.rejects(box.files.read("new"), { name: "HutchError", code: "not_found", status: 404 });

await box.snapshot("one");
await box.files.write("dir/note", "second");
const forked = await box.fork("forked");
await box.restore("one");
const imported = await client.import("imported", await box.export());
assert.deepEqual([await text(imported, "dir/note"), await text(forked, "dir/note")], ["first", "second"]);
assert.deepEqual((await box.call<{ snapshots: string[] }>("describe")).snapshots, ["one"]);

await box.tighten('commands.allow = ["cat"]');
assert.equal((await box.run("ls")).outcome, "refused");
assert.equal((await box.audit({ after: 0, blocked: true })).at(-1)?.outcome, "refused");
const scoped = connect(address, { token: await box.token() });
assert.equal(await text(await scoped.session(box.id), "dir/note"), "first");
await assert.rejects(scoped.sessions(), HutchError);

await box.stop();
const sessions: SessionInfo[] = await client.sessions();
assert.equal(sessions.find(({ id }) => id === "kept")?.running, false);
for (const session of [box, forked, imported]) await session.delete();
assert.deepEqual(await client.sessions(), []);
console.log("ok");
