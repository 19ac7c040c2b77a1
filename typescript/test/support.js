import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const program = join(root, "../build/release/bin/hutch");
export const scratch = mkdtempSync(join(tmpdir(), "hutch-"));
export const env = { ...process.env, HUTCH_HOME: join(scratch, "home"), HUTCH_TOKEN: "" };

process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
