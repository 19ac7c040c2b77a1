import { base64, type Caller, perform } from "./operations.js";
import type { JobState, Result } from "./types.js";

/** How far one of a job's streams has been read. A read can end inside a character. */
class Stream {
  offset = 0;
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  /** `exact` is the same output in base64, which the server adds only if it is not UTF-8. */
  decode(text: string, exact: string | undefined, end: number, running: boolean): string {
    const bytes = exact === undefined ? Buffer.from(text) : Buffer.from(exact, "base64");
    // If output was dropped since the last read, the character that it began will never end.
    const unfinished = end - bytes.length > this.offset ? this.#decoder.decode() : "";
    this.offset = end;
    return unfinished + this.#decoder.decode(bytes, { stream: running });
  }
}

/** A command in the background. It lasts no longer than the running sandbox. */
export class Job {
  readonly #stdout = new Stream();
  readonly #stderr = new Stream();

  constructor(
    private readonly session: Caller,
    readonly id: number,
  ) {}

  /** Its output since the last read, waiting up to `wait` seconds for some. */
  async read(wait = 0): Promise<JobState> {
    const offsets = { stdout_from: this.#stdout.offset, stderr_from: this.#stderr.offset };
    const query = { job: this.id, wait, exact: true, ...offsets };
    const { stdout_base64, stderr_base64, ...state } = await perform(this.session, "read_job", query);
    return {
      ...state,
      stdout: this.#stdout.decode(state.stdout, stdout_base64, state.stdout_end, state.running),
      stderr: this.#stderr.decode(state.stderr, stderr_base64, state.stderr_end, state.running),
    };
  }

  /** Its result, with all the output that was kept. */
  async wait(): Promise<Result> {
    for (;;) {
      const query = { job: this.id, wait: 3600, until_end: true, exact: true };
      const { result, stdout, stderr, stdout_base64, stderr_base64 } = await perform(this.session, "read_job", query);
      const exact = { ...(stdout_base64 && { stdout_base64 }), ...(stderr_base64 && { stderr_base64 }) };
      if (result) return { ...result, stdout, stderr, ...exact };
    }
  }

  /** Sends input to the job. `close` ends its input. */
  async write(input: string | Uint8Array, { close = false } = {}): Promise<void> {
    await perform(this.session, "write_job", { job: this.id, input_base64: base64(input), close });
  }

  /** Sets the size of the terminal, for a job that was started with one. */
  async resize(rows: number, columns: number): Promise<void> {
    await perform(this.session, "resize_job", { job: this.id, rows, columns });
  }

  /** Sends a signal, by its number on Linux. */
  async kill(signal = 9): Promise<void> {
    await perform(this.session, "kill_job", { job: this.id, signal });
  }
}
