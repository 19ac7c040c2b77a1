import { buffer } from "node:stream/consumers";

import { type Content, failureOf, type Transport } from "./transport.js";
import type { Cell, FileInfo, JobState, Result, RunOptions, SessionInfo, StartOptions } from "./types.js";

type Command = string | readonly string[];
type ExactJobState = JobState & { stdout_base64?: string; stderr_base64?: string };

const base64 = (data: string | Uint8Array) => Buffer.from(data).toString("base64");

function commandOf(command: Command, { timeout, env, cwd }: StartOptions) {
  return { ...(typeof command === "string" ? { command } : { argv: command }), timeout, env, cwd };
}

/** A command in the background. It lasts no longer than the running sandbox. */
export class Job {
  #offsets = {};
  // A read can end in the middle of a character.
  readonly #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };

  constructor(
    private readonly session: Session,
    readonly id: number,
  ) {}

  /** Its output since the last read, waiting up to `wait` seconds for some. */
  async read(wait = 0): Promise<JobState> {
    const query = { job: this.id, wait, exact: true, ...this.#offsets };
    const { stdout_base64, stderr_base64, ...state } = await this.session.call<ExactJobState>("read_job", query);
    for (const [stream, exact] of [["stdout", stdout_base64], ["stderr", stderr_base64]] as const) {
      const bytes = exact === undefined ? Buffer.from(state[stream]) : Buffer.from(exact, "base64");
      state[stream] = this.#decoders[stream].decode(bytes, { stream: state.running });
    }
    this.#offsets = { stdout_from: state.stdout_end, stderr_from: state.stderr_end };
    return state;
  }

  /** Its result, with all the output that was kept. */
  async wait(): Promise<Result> {
    for (;;) {
      const query = { job: this.id, wait: 3600, until_end: true };
      const { result, stdout, stderr } = await this.session.call<JobState>("read_job", query);
      if (result) return { ...result, stdout, stderr };
    }
  }

  async write(input: string | Uint8Array, { close = false } = {}): Promise<void> {
    await this.session.call("write_job", { job: this.id, input_base64: base64(input), close });
  }

  async kill(signal = 9): Promise<void> {
    await this.session.call("kill_job", { job: this.id, signal });
  }
}

/** A path is as the sandbox sees it, and a relative one starts at /workspace. */
export class Session {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(
    transport: Transport,
    readonly id: string,
  ) {
    this.#transport = transport;
    this.#path = `/${encodeURIComponent(id)}`;
  }

  readonly files = {
    stream: (path: string): Promise<AsyncIterable<Uint8Array>> =>
      this.#transport.send("GET", `${this.#path}/file?path=${encodeURIComponent(path)}`),
    read: async (path: string): Promise<Uint8Array> => buffer(await this.files.stream(path)),
    write: async (path: string, content: Content): Promise<void> => {
      await this.#transport.json("PUT", `${this.#path}/file?path=${encodeURIComponent(path)}`, content);
    },
    list: async (path = "."): Promise<FileInfo[]> =>
      (await this.call<{ files: FileInfo[] }>("list_files", { path })).files,
    stat: (path: string): Promise<FileInfo> => this.call("stat_file", { path }),
    remove: async (path: string): Promise<void> => {
      await this.call("remove_file", { path });
    },
  };

  /** Any operation of the server's OpenAPI document. */
  call<T>(operation: string, body: object = {}, signal?: AbortSignal): Promise<T> {
    return this.#transport.json("POST", `${this.#path}/${operation}`, JSON.stringify(body), { signal });
  }

  /** Runs a shell line, or an array as an argv. */
  async run(command: Command, options: RunOptions = {}): Promise<Result> {
    const { stdin, changes, onOutput, signal, idempotencyKey } = options;
    const input = stdin === undefined ? undefined : base64(stdin);
    const body = JSON.stringify({ ...commandOf(command, options), stdin_base64: input, changes, exact: true });
    const headers = {
      ...(onOutput && { accept: "application/x-ndjson" }),
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
    };
    const response = await this.#transport.send("POST", `${this.#path}/run_command`, body, { headers, signal });
    // Each piece of output is a line, and the last line is the result.
    const decoder = new TextDecoder();
    let last = "";
    for await (const bytes of response) {
      last += decoder.decode(bytes, { stream: true });
      for (let end; last.startsWith('{"stream"') && (end = last.indexOf("\n")) >= 0; last = last.slice(end + 1)) {
        const piece = JSON.parse(last.slice(0, end));
        onOutput?.(piece.stream, Buffer.from(piece.base64, "base64"));
      }
    }
    if (!last.startsWith('{"outcome"')) throw failureOf(last, 500);
    return JSON.parse(last);
  }

  /** Runs code in an interpreter that keeps its state between calls. */
  python(code: string, { timeout, signal }: { timeout?: number; signal?: AbortSignal } = {}): Promise<Cell> {
    return this.call("run_python", { code, timeout }, signal);
  }

  async start(command: Command, options: StartOptions = {}): Promise<Job> {
    return new Job(this, (await this.call<{ job: number }>("start_job", commandOf(command, options))).job);
  }

  async jobs(): Promise<Job[]> {
    return (await this.call<{ jobs: JobState[] }>("list_jobs")).jobs.map(({ job }) => new Job(this, job));
  }

  /** Adds a read-only file, and gives its path inside. */
  async upload(name: string, content: Content): Promise<string> {
    await this.#transport.json("PUT", `${this.#path}/upload?name=${encodeURIComponent(name)}`, content);
    return `/workspace/uploads/${name}`;
  }

  async snapshot(name: string): Promise<void> {
    await this.call("snapshot", { name });
  }

  async restore(name: string): Promise<void> {
    await this.call("restore", { name });
  }

  async fork(id: string): Promise<Session> {
    return new Session(this.#transport, (await this.call<SessionInfo>("fork", { id })).id);
  }

  export(): Promise<AsyncIterable<Uint8Array>> {
    return this.#transport.send("GET", `${this.#path}/archive`);
  }

  /** The keys of the TOML replace the session's, if each is narrower. */
  async tighten(policy: string): Promise<void> {
    await this.call("tighten", { policy });
  }

  /** Up to 1000 records of the audit log, after the one whose `seq` is `after`. */
  async audit(query: { after?: number; blocked?: boolean } = {}): Promise<Record<string, unknown>[]> {
    return (await this.call<{ records: Record<string, unknown>[] }>("read_audit", query)).records;
  }

  /** A token that opens this session and no other. */
  async token(): Promise<string> {
    return (await this.#transport.json<{ token: string }>("POST", `${this.#path}/token`)).token;
  }

  async stop(): Promise<void> {
    await this.call("stop");
  }

  async delete(): Promise<void> {
    await this.#transport.json("DELETE", this.#path);
  }
}
