/** These are the server's JSON, with its names. */

export type Outcome =
  | "exited"
  | "signaled"
  | "timeout"
  | "out_of_memory"
  | "syscall_denied"
  | "refused"
  | "cancelled";

/** Something that a command tried, and the sandbox stopped. `hint` is written for the model. */
export interface Blocked {
  layer: "command" | "environment" | "filesystem" | "network" | "syscall" | "limit";
  action: string;
  target: string;
  count: number;
  hint: string;
}

export interface Result {
  outcome: Outcome;
  exit_code: number;
  signal: number | null;
  stdout: string;
  stderr: string;
  /** Present only for output that is not UTF-8. */
  stdout_base64?: string;
  stderr_base64?: string;
  truncated: boolean;
  stdout_file?: string;
  stderr_file?: string;
  leftovers: number;
  job?: number;
  duration_ms: number;
  usage: { cpu_ms: number; peak_memory_bytes: number };
  blocked: Blocked[];
  changes?: { path: string; kind: "created" | "modified" | "deleted" }[];
}

export interface Cell {
  text: string;
  value: string;
  error: string | null;
  /** PNG, in base64. */
  images: string[];
  tables: { columns: unknown[]; index: unknown[]; data: unknown[] }[];
  blocked: Blocked[];
  truncated: boolean;
  timed_out: boolean;
  state_lost: boolean;
}

export interface JobState {
  job: number;
  command: string;
  running: boolean;
  stdout: string;
  stderr: string;
  stdout_end: number;
  stderr_end: number;
  result: Result | null;
}

export interface FileInfo {
  name: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  mode: number;
  modified: string;
}

export interface SessionInfo {
  id: string;
  created: string;
  last_used: string;
  running: boolean;
}

export interface StartOptions {
  /** In seconds. */
  timeout?: number;
  env?: Record<string, string>;
  cwd?: string;
}

export interface RunOptions extends StartOptions {
  stdin?: string | Uint8Array;
  changes?: boolean;
  onOutput?: (stream: "stdout" | "stderr", bytes: Uint8Array) => void;
  /** Aborting kills the command, unless it has an idempotency key. */
  signal?: AbortSignal;
  /** A request that is sent again with the same key is answered, not run again. */
  idempotencyKey?: string;
}

/** hutch's own failure. How a command ended is never one. */
export class HutchError extends Error {
  override readonly name = "HutchError";

  constructor(
    readonly code: string,
    message: string,
    readonly hint: string,
    readonly status: number,
  ) {
    super(hint ? `${message}. ${hint}` : message);
  }
}
