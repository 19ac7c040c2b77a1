// Folders of this host, to and from the tars in which they travel.
import { randomBytes } from "node:crypto";
import { createWriteStream, type Stats } from "node:fs";
import { chmod, lstat, mkdir, readdir, rename, rm, stat, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, join, posix, resolve } from "node:path";
import { PassThrough, Readable } from "node:stream";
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
  // It can fail again after its first error has ended the loop, and that would end the process.
  tar.on("error", () => undefined);
  try {
    for (const name of await readdir(folder)) tar.add(`./${name}`);
    yield* tar.end();
  } finally {
    tar.destroy();
  }
}

function isSpecial(status: object): boolean {
  const kinds = status as Stats;
  return !kinds.isFile() && !kinds.isDirectory() && !kinds.isSymbolicLink();
}

/** After a name, ".." could climb out through another symlink. At the start it cannot. */
function staysInside(path: string, target: string): boolean {
  const parts = target.split("/").filter((part) => part !== "" && part !== ".");
  const climbs = [...parts, ""].findIndex((part) => part !== "..");
  return target !== "" && !target.startsWith("/") && climbs < path.split("/").length && !parts.includes("..", climbs);
}

/** A file that is replaced keeps who can read it, and a new one obeys the umask. */
async function saveEntry(entry: ReadEntry, path: string, old?: Stats): Promise<void> {
  await replacing(path, async (draft) => {
    await writeFile(draft, "", { flag: "wx" });
    const access = (old?.isFile() ? old : await stat(draft)).mode & 0o666;
    await chmod(draft, 0o600);
    await writeFile(draft, entry);
    await chmod(draft, access | ((entry.mode ?? 0) & 0o100 ? (access >> 2) & 0o111 : 0));
    if (entry.mtime) await utimes(draft, entry.mtime, entry.mtime);
  });
}

/** The entries of a tar. Each has to be read before the next one comes. */
async function* entriesOf(tar: Bytes): AsyncIterable<ReadEntry> {
  const { Parser } = await import("tar");
  const entries = new PassThrough({ objectMode: true });
  let latest: ReadEntry | undefined;
  const fail = (error: Error): void => {
    latest?.on("error", () => undefined).destroy(error);
    entries.destroy(error);
  };
  const parser = new Parser({
    onReadEntry: (entry) => entries.write((latest = entry)),
    // The library takes the tar of an empty folder for a damaged one.
    onwarn: (code, message) => (code === "TAR_BAD_ARCHIVE" && !latest) || fail(new Error(message)),
  });
  parser.on("error", fail).on("end", () => entries.end());
  const source = Readable.from(tar).on("error", fail);
  source.pipe(parser as NodeJS.WritableStream);
  try {
    yield* entries as AsyncIterable<ReadEntry>;
  } finally {
    source.destroy();
  }
}

/** It writes only into directories that the tar itself has named, and that are not symlinks. */
async function extract(tar: Bytes, root: string): Promise<string[]> {
  const skipped: string[] = [];
  const directories = new Set(["."]);
  for await (const entry of entriesOf(tar)) {
    const { type, linkpath = "" } = entry;
    const name = entry.path.replace(/\/$/, "");
    const isWanted = type === "File" || type === "Directory" || (type === "SymbolicLink" && staysInside(name, linkpath));
    // A name that is not UTF-8 has lost bytes by now, and could be taken for another.
    if (!isWanted || `${name}${linkpath}`.includes("\ufffd")) {
      skipped.push(name);
      entry.resume();
      continue;
    }
    if (!directories.has(posix.dirname(name)) || name.split("/").some((part) => ["", ".", ".."].includes(part)))
      throw new Error(`${name} is not inside the folder`);
    const path = join(root, name);
    const old = await lstat(path).catch(() => undefined);
    if (old && old.isDirectory() !== (type === "Directory")) {
      const kind = type === "Directory" ? "a directory" : "a file";
      throw new Error(`${path} is in the way of ${kind}. Remove it, or copy the folder to a new place.`);
    }
    if (type === "File") await saveEntry(entry, path, old);
    if (type === "SymbolicLink") await replacing(path, (draft) => symlink(linkpath, draft));
    if (type === "Directory" && !old) await mkdir(path);
    if (type === "Directory") directories.add(name);
    entry.resume();
  }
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
