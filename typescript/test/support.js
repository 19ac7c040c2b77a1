import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const program = join(process.env.HUTCH_TEST_BIN ?? join(root, "../build/release/bin"), "hutch");
export const scratch = mkdtempSync(join(tmpdir(), "hutch-"));
export const env = { ...process.env, HUTCH_HOME: join(scratch, "home"), HUTCH_TOKEN: "" };

process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** Starts a server on a Unix socket. `log` holds its lines, and is complete once `stop` returns. */
export function serve(...flags) {
  return serveWithToken("", ...flags);
}

export async function serveWithToken(token, ...flags) {
  const options = { env: { ...env, HUTCH_TOKEN: token }, stdio: ["ignore", "ignore", "pipe"] };
  const child = spawn(program, ["serve", ...flags], options);
  const closed = once(child, "close");
  const log = [];
  const lines = createInterface({ input: child.stderr }).on("line", (line) => log.push(line));
  await Promise.race([once(lines, "line"), closed]);
  if (!log[0]?.startsWith("{")) throw new Error(`the server did not start: ${log.join("\n")}`);
  const { address } = JSON.parse(log[0]);
  return {
    address,
    log,
    async openapi() {
      const [response] = await once(http.get({ socketPath: address, path: "/openapi.json" }), "response");
      return json(response);
    },
    async stop() {
      child.kill();
      await closed;
    },
  };
}
