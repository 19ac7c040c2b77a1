// Folders of this host, to and from the tars in which they travel.
import { randomBytes } from "node:crypto";
import { createWriteStream, type Stats } from "node:fs";
import { lstat, mkdir, readdir, realpath, rename, rm, stat, symlink, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";

import type { ReadEntry } from "tar";

type Bytes = AsyncIterable<Uint8Array>;

export const isFolder = (path: string): Promise<boolean> =>
  stat(path).then(
    (status) => status.isDirectory(),
    () => false,
  );

/** Has `make` build something under another name, which then takes the place of `path`. */
async function replacing<T>(path: string, make: (draft: string) => Promise<T>): Promise<T> {
  const draft = join(dirname(resolve(path)), `.hutch-draft-${randomBytes(6).toString("hex")}`);
  try {
    const made = await make(draft);
    await rename(draft, resolve(path));
    return made;
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

export const saveFile = (content: Bytes, path: string): Promise<void> =>
  replacing(path, (draft) => pipeline(content, createWriteStream(draft, { flags: "wx" })));

/** Symlinks in the folder are not followed, and special files are left out. */
export async function* pack(folder: string): Bytes {
  const { Pack } = await import("tar");
  // Each hard link is sent as a file of its own, since the server bounds what links may add.
  const linkCache = Object.assign(new Map(), { get: () => undefined });
  const tar = new Pack({ cwd: folder, strict: true, linkCache, filter: (_, status) => !isSpecial(status) });
  for (const name of await readdir(folder)) tar.add(`./${name}`);
  yield* tar.end();
}

function isSpecial(status: object): boolean {
  const kinds = status as Stats;
  return !kinds.isFile() && !kinds.isDirectory() && !kinds.isSymbolicLink();
}

/** After a name, ".." could climb out through another symlink. At the start it cannot. */
function staysInside(path: string, target: string): boolean {
  if (path.split("/").some((part) => ["", ".", ".."].includes(part))) return false;
  const parts = target.split("/").filter((part) => part !== "" && part !== ".");
  const climbs = [...parts, ""].findIndex((part) => part !== "..");
  return target !== "" && !target.startsWith("/") && climbs < path.split("/").length && !parts.includes("..", climbs);
}

async function replaceSymlink(root: string, path: string, target: string): Promise<void> {
  const link = join(await realpath(root), path);
  if ((await realpath(dirname(link))) !== dirname(link)) throw new Error(`${dirname(link)} is a symlink`);
  if ((await lstat(link).catch(() => undefined))?.isSymbolicLink()) await unlink(link);
  await symlink(target, link);
}

async function extract(tar: Bytes, root: string): Promise<string[]> {
  const { Unpack } = await import("tar");
  const skipped: string[] = [];
  const links = new Map<string, string>();
  // The library would refuse a symlink that leads to another, so symlinks are made afterwards.
  const filter = (path: string, entry: object): boolean => {
    const { type, linkpath = "" } = entry as ReadEntry;
    if (type === "File" || type === "Directory") return true;
    if (type === "SymbolicLink" && staysInside(path, linkpath)) links.set(path, linkpath);
    else skipped.push(path);
    return false;
  };
  const unpack = new Unpack({ cwd: root, strict: true, preserveOwner: false, maxDepth: Infinity, filter });
  const closed = new Promise((done, failed) => unpack.on("close", done).on("error", failed));
  await Promise.all([pipeline(tar, unpack as NodeJS.WritableStream), closed]);
  for (const [path, target] of links) await replaceSymlink(root, path, target);
  return skipped;
}

/** Adds to `folder`. A new one appears whole. Gives the symlinks that were left out. */
export async function unpack(tar: Bytes, folder: string): Promise<string[]> {
  if (await isFolder(folder)) return extract(tar, folder);
  return replacing(folder, async (draft) => {
    await mkdir(draft);
    return extract(tar, draft);
  });
}
