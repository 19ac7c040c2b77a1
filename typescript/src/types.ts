import type * as api from "./api.js";

// The results are the server's JSON, with its names.

/** How a command ended. `stdout_base64` and `stderr_base64` are there only for output that is not UTF-8. */
export type Result = api.Result;
export type Outcome = Result["outcome"];

/** Something that a command tried, and the sandbox stopped. `hint` is written for the model. */
export type Blocked = Result["blocked"][number];

export interface Cell extends Omit<api.Cell, "images" | "tables"> {
  /** PNG, in base64. */
  images: string[];
  tables: { columns: unknown[]; index: unknown[]; data: unknown[] }[];
}

export type JobState = api.Job;
export type FileInfo = api.File;
export type SessionInfo = api.Session;

/** Your own notes on a session, by which you can find it. */
export type Labels = Record<string, string>;

/** What a session uses now. `cpu_ms` counts from the start of its sandbox. */
export type SessionStats = api.Stats;

/** A token that opens one session. `id` is not secret, and is what it is revoked by. */
export type Token = api.Token;

/** An address that leads to a web server in a sandbox. Anyone who has `url` can open it. */
export type Preview = api.Preview;

export interface Expiry {
  /** In seconds. It never expires unless this is given. */
  expiresIn?: number;
}

/** An image or a template. `has_system` is false for a template that uses the host's programs. */
export type ImageInfo = api.Image;

/** `ok` says that the log's hash chain is whole. `html` is one self-contained page. */
export type AuditReport = api.Report;

export interface StartOptions {
  /** In seconds. */
  timeout?: number;
  env?: Record<string, string>;
  cwd?: string;
  /** Lines that name the same shell share a directory, variables, functions and aliases. */
  shell?: string;
  /** On an image, who runs it: USER or USER:GROUP. It takes the operator's token. */
  user?: string;
}

export type OnOutput = (stream: "stdout" | "stderr", bytes: Uint8Array) => void;

export interface CellOptions extends Omit<StartOptions, "shell" | "user"> {
  /** The interpreter; "main" unless given. */
  context?: string;
  changes?: boolean;
  onOutput?: OnOutput;
  /** Aborting interrupts the cell. */
  signal?: AbortSignal;
}

export interface JobOptions extends StartOptions {
  /** Gives it a terminal instead of pipes. */
  terminal?: boolean;
  /** Your own text, of up to 16 KiB, which each read of the job gives back. */
  note?: string;
}

export interface RunOptions extends StartOptions {
  stdin?: string | Uint8Array;
  changes?: boolean;
  onOutput?: OnOutput;
  /** Aborting kills the command, unless it has an idempotency key. */
  signal?: AbortSignal;
  /** A request that is sent again with the same key is answered, not run again. */
  idempotencyKey?: string;
}

/** A failure of hutch itself. A command that fails gives a `Result` instead. */
export class HutchError extends Error {
  override readonly name = "HutchError";

  constructor(
    readonly code: string,
    message: string,
    readonly hint: string,
    readonly status: number,
    /** The number that Linux gives the cause, if it has one. */
    readonly errno?: number,
  ) {
    super(hint ? `${message}. ${hint}` : message);
  }
}
