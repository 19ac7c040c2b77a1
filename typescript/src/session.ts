import { createReadStream, fstatSync, ReadStream, statSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, join, posix, resolve } from "node:path";
import { buffer } from "node:stream/consumers";

import type * as api from "./api.js";
import { isFolder, pack, saveFile, unpack } from "./folders.js";
import { Job } from "./job.js";
import { base64, perform } from "./operations.js";
import { type Content, cutShort, jsonLinesOf, pathOf, queryOf, type Transport } from "./transport.js";
import type {
  AuditReport,
  Cell,
  CellOptions,
  Expiry,
  FileInfo,
  ImageInfo,
  JobOptions,
  Labels,
  Preview,
  Result,
  RunOptions,
  SessionInfo,
  SessionStats,
  StartOptions,
  Token,
} from "./types.js";
import { HutchError } from "./types.js";

type Command = string | readonly string[];
type Line = { stream: "stdout" | "stderr"; base64: string } | Result | Partial<api.Error>;

/** The number that Linux gives it. */
const EISDIR = 21;

function commandOf(command: Command, { timeout, env, cwd, shell, user }: StartOptions) {
  return { ...(typeof command === "string" ? { command } : { argv: [...command] }), timeout, env, cwd, shell, user };
}

/** Whether this streams a regular file that its owner may execute. */
function isExecutable(content: Content): boolean {
  if (!(content instanceof ReadStream)) return false;
  const { fd } = content as { fd?: number | null };
  try {
    // Waiting here would leave the stream without a listener for its errors.
    const status = typeof fd === "number" ? fstatSync(fd) : statSync(content.path);
    return status.isFile() && (status.mode & 0o100) !== 0;
  } catch {
    return false; // The stream reports the same error when it is read.
  }
}

/** A session on a server. Paths are as the sandbox sees them, and relative to /workspace or to an image's working directory. */
export class Session {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(
    transport: Transport,
    readonly id: string,
  ) {
    this.#transport = transport;
    this.#path = pathOf(id);
  }

  readonly files = {
    /** Streams a file's content. */
    stream: (path: string): Promise<AsyncIterable<Uint8Array>> =>
      this.#transport.send("GET", `${this.#path}/file?path=${encodeURIComponent(path)}`),
    /** Returns a file's content. */
    read: async (path: string): Promise<Uint8Array> => buffer(await this.files.stream(path)),
    /** Creates or replaces a file, and any missing directories. */
    write: async (path: string, content: Content): Promise<void> => {
      await this.#transport.json("PUT", `${this.#path}/file?path=${encodeURIComponent(path)}`, content);
    },
    /** Copies a file or a folder of this host in, writable. A folder's content goes into `path`. */
    put: async (source: string, path: string): Promise<void> => {
      if (await isFolder(source)) {
        await this.#transport.json("PUT", `${this.#path}/folder?path=${encodeURIComponent(path)}`, pack(source));
        return;
      }
      const content = createReadStream(source);
      const named = /(^[.~]|\/)$/.test(path) ? posix.join(path, basename(source)) : path;
      const query = `path=${encodeURIComponent(named)}${isExecutable(content) ? "&executable=true" : ""}`;
      await this.#transport.json("PUT", `${this.#path}/file?${query}`, content);
    },
    /**
     * Copies a file or a folder to this host. A folder's content goes into `destination`. The result lists the
     * symlinks that were left out because they could lead out of it.
     */
    download: async (path: string, destination: string): Promise<string[]> => {
      const content = await this.files.stream(path).catch((error) => {
        if (!(error instanceof HutchError && error.errno === EISDIR)) throw error;
      });
      if (!content) {
        const tar = await this.#transport.send("GET", `${this.#path}/folder?path=${encodeURIComponent(path)}`);
        return unpack(tar, destination);
      }
      if (destination.endsWith("/")) await mkdir(destination, { recursive: true });
      await saveFile(content, (await isFolder(destination)) ? join(destination, posix.basename(path)) : destination);
      return [];
    },
    /** Replaces `oldText`, which must be in the file exactly once. */
    edit: async (path: string, oldText: string, newText: string): Promise<void> => {
      await perform(this, "edit_file", { path, old_text: oldText, new_text: newText });
    },
    /** Lists a directory. With `recursive`, each name is a path relative to `path`. */
    list: async (path = ".", { recursive }: { recursive?: boolean } = {}): Promise<FileInfo[]> =>
      (await perform(this, "list_files", { path, recursive })).files,
    /** Describes a file, without following a symlink. `details` fills in that member too. */
    stat: (path: string, { details }: { details?: boolean } = {}): Promise<FileInfo> =>
      perform(this, "stat_file", { path, details }),
    /** Makes a directory and any missing parents, unless it is there already. */
    makeDirectory: async (path: string): Promise<void> => {
      await perform(this, "make_directory", { path });
    },
    /** Moves a file or a directory. It replaces a file at `to`, and makes missing parents. */
    rename: async (path: string, to: string): Promise<void> => {
      await perform(this, "rename_file", { path, to });
    },
    /** Removes a file, or a directory and everything in it. */
    remove: async (path: string): Promise<void> => {
      await perform(this, "remove_file", { path });
    },
  };

  /** Performs an operation by its name in the server's OpenAPI document. */
  call<T>(operation: string, body: object = {}, signal?: AbortSignal): Promise<T> {
    return this.#transport.json("POST", `${this.#path}/${operation}`, JSON.stringify(body), { signal });
  }

  /** Runs a command and waits for it. A string is a shell line, and an array is an argv. */
  async run(command: Command, options: RunOptions = {}): Promise<Result> {
    const { stdin, changes, onOutput, signal, idempotencyKey } = options;
    const input = stdin === undefined ? undefined : base64(stdin);
    const body = { ...commandOf(command, options), stdin_base64: input, changes, exact: true };
    return this.#stream("run_command", body, { onOutput, signal, idempotencyKey });
  }

  async #stream<T>(operation: string, body: object, { onOutput, signal, idempotencyKey }: RunOptions): Promise<T> {
    const headers = {
      ...(onOutput && { accept: "application/x-ndjson" }),
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
    };
    const path = `${this.#path}/${operation}`;
    const response = await this.#transport.send("POST", path, JSON.stringify(body), { headers, signal });
    // Each piece of output is a line, and the last line is the result or an error.
    let ending: Line = {};
    for await (const line of jsonLinesOf<Line>(response)) {
      if ("stream" in line) onOutput?.(line.stream, Buffer.from(line.base64, "base64"));
      else ending = line;
    }
    if ("outcome" in ending || "text" in ending) return ending as T;
    if (!ending.error) throw cutShort();
    throw new HutchError(ending.error.code, ending.error.message, ending.error.hint, 500);
  }

  /** Runs code in an interpreter that keeps its state between calls. */
  python(code: string, options: CellOptions = {}): Promise<Cell> {
    const { timeout, context, env, cwd, changes } = options;
    return this.#stream("run_python", { code, timeout, context, env, cwd, changes }, options);
  }

  /** Ends an interpreter, even in mid-cell. The next cell starts a new one. */
  async restartPython(context?: string): Promise<void> {
    await perform(this, "restart_python", { context });
  }

  /** Starts a background job. It has no timeout unless you give one. */
  async start(command: Command, options: JobOptions = {}): Promise<Job> {
    const { terminal, note } = options;
    const { job } = await perform(this, "start_job", { ...commandOf(command, options), terminal, note });
    return new Job(this, job);
  }

  /** Lists the running jobs, and those that ended lately. */
  async jobs(): Promise<Job[]> {
    return (await perform(this, "list_jobs", {})).jobs.map(({ job }) => new Job(this, job));
  }

  /** Adds a read-only file, and gives its path inside. A stream from `fs` keeps its file's execute bit. */
  async upload(name: string, content: Content, options: { executable?: boolean } = {}): Promise<string> {
    const { executable = isExecutable(content) } = options;
    const query = `name=${encodeURIComponent(name)}${executable ? "&executable=true" : ""}`;
    await this.#transport.json("PUT", `${this.#path}/upload?${query}`, content);
    return `/workspace/uploads/${name}`;
  }

  /** Adds a folder of this host as a read-only upload, and gives its path inside. */
  async uploadFolder(folder: string, name = basename(resolve(folder))): Promise<string> {
    await this.#transport.json("PUT", `${this.#path}/upload_folder?name=${encodeURIComponent(name)}`, pack(folder));
    return `/workspace/uploads/${name}`;
  }

  /** Removes an upload, which no command can do. */
  async removeUpload(name: string): Promise<void> {
    await perform(this, "remove_upload", { name });
  }

  /** Saves a copy of the session's files. It replaces any snapshot of that name. */
  async snapshot(name: string): Promise<void> {
    await perform(this, "snapshot", { name });
  }

  /** Puts back all of a snapshot's files, or else none. It ends jobs and interpreters. */
  async restore(name: string): Promise<void> {
    await perform(this, "restore", { name });
  }

  /** Deletes a snapshot. */
  async deleteSnapshot(name: string): Promise<void> {
    await perform(this, "delete_snapshot", { name });
  }

  /**
   * Makes a new session with a copy of the files, the policy and the labels, but no processes. It gets a random ID if
   * none is given. With a `snapshot`, it gets that snapshot's files.
   */
  async fork(id?: string, { snapshot }: { snapshot?: string } = {}): Promise<Session> {
    return new Session(this.#transport, (await this.call<SessionInfo>("fork", { id, snapshot })).id);
  }

  /** Makes a template from the files as they are now. A policy names it in `filesystem.image`. */
  commit(name: string): Promise<ImageInfo> {
    return perform(this, "commit", { name });
  }

  /** Streams the session's files as a tar archive, for `Client.import`. */
  export(): Promise<AsyncIterable<Uint8Array>> {
    return this.#transport.send("GET", `${this.#path}/archive`);
  }

  /** Narrows the policy. Each key that the TOML sets must be no wider than the session's. */
  async tighten(policy: string): Promise<void> {
    await perform(this, "tighten", { policy });
  }

  /**
   * Replaces the policy with the server's, narrowed by this TOML. The result may be wider than the session's old
   * one, so a session's own token cannot do this.
   */
  async setPolicy(policy: string): Promise<void> {
    await perform(this, "set_policy", { policy });
  }

  /** Replaces all of the labels. `describe` gives them. */
  async setLabels(labels: Labels): Promise<void> {
    await perform(this, "set_labels", { labels });
  }

  /** What it uses now. This neither starts the sandbox nor resumes it. */
  stats(): Promise<SessionStats> {
    return perform(this, "stats", {});
  }

  /** Its state, labels, disk, snapshots and policy. */
  describe(): Promise<SessionInfo> {
    return perform(this, "describe", {});
  }

  /** Up to 1000 records of the audit log, after the one whose `seq` is `after`. */
  async audit(query: { after?: number; blocked?: boolean } = {}): Promise<Record<string, unknown>[]> {
    return (await perform(this, "read_audit", query)).records;
  }

  /** Checks the audit log's hash chain, and sums the log up as lines and as a page. */
  auditReport(): Promise<AuditReport> {
    return perform(this, "audit_report", {});
  }

  /** Adds something that your own code refused to the audit log. `layer` names your check. */
  async recordDenial(layer: string, action: string, target: string, hint?: string): Promise<void> {
    await perform(this, "record_denial", { layer, action, target, hint });
  }

  /** A token that opens this session and no other. */
  async token(options: Expiry = {}): Promise<string> {
    return (await this.issueToken(options)).token;
  }

  /** The same as `token`, with the token's own ID and the time at which it expires. */
  issueToken({ expiresIn }: Expiry = {}): Promise<Token> {
    return this.call("token", { expires_in: expiresIn });
  }

  /** Revokes the token that has this `id`, or else all of the session's. */
  async revokeToken(id?: string): Promise<void> {
    await this.#transport.json("DELETE", `${this.#path}/token${queryOf({ token_id: id })}`);
  }

  /** Makes an unguessable address for the web server on the sandbox's `port`, if the server offers previews. */
  preview(port: number, { expiresIn }: Expiry = {}): Promise<Preview> {
    return this.call("preview", { port, expires_in: expiresIn });
  }

  /** Closes the preview that has this `id`, or else all of the session's. */
  async closePreview(id?: string): Promise<void> {
    await this.#transport.json("DELETE", `${this.#path}/preview${queryOf({ preview_id: id })}`);
  }

  /** Freezes the sandbox's processes, which keep their memory. Any use resumes them. */
  async pause(): Promise<void> {
    await perform(this, "pause", {});
  }

  /** Lets a paused sandbox's processes go on. */
  async resume(): Promise<void> {
    await perform(this, "resume", {});
  }

  /** Ends the sandbox's processes, for everyone. The next command starts it again. */
  async stop(): Promise<void> {
    await perform(this, "stop", {});
  }

  /** Stops the session and deletes its files, snapshots and log. */
  async delete(): Promise<void> {
    await this.#transport.json("DELETE", this.#path);
  }
}
