import http from "node:http";
import https from "node:https";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";

import { HutchError } from "./types.js";

export type Content = string | Uint8Array | AsyncIterable<Uint8Array>;

export interface ConnectOptions {
  /** HUTCH_TOKEN unless given. */
  token?: string;
  /** The authorities to trust for https, in PEM. */
  ca?: string;
}

export interface Extras {
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export const SESSIONS = "/v1/sessions";

export const pathOf = (id: string): string => `${SESSIONS}/${encodeURIComponent(id)}`;

/** The query for those of the arguments that are given, or nothing. */
export function queryOf(values: Record<string, string | undefined>): string {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${encodeURIComponent(value)}`,
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

export const cutShort = (): HutchError =>
  new HutchError("connection_failed", "the server's answer ended early, or was not hutch's", "", 500);

/** Parses each line as it arrives. Only a line feed ends one, since JSON may hold U+2028 as it is. */
export async function* jsonLinesOf<T>(response: AsyncIterable<Uint8Array>): AsyncIterable<T> {
  const parse = (pieces: Uint8Array[]): T => {
    try {
      return Object(JSON.parse(Buffer.concat(pieces).toString()));
    } catch {
      throw cutShort();
    }
  };
  let pieces: Uint8Array[] = [];
  for await (let bytes of response) {
    for (let end; (end = bytes.indexOf(0x0a)) >= 0; bytes = bytes.subarray(end + 1)) {
      yield parse([...pieces, bytes.subarray(0, end)]);
      pieces = [];
    }
    if (bytes.length > 0) pieces.push(bytes);
  }
  if (pieces.length > 0) yield parse(pieces);
}

function failureOf(body: string, status: number): HutchError {
  try {
    const { code, message, hint, errno } = JSON.parse(body).error;
    return new HutchError(code, message, hint, status, errno);
  } catch {
    return new HutchError("connection_failed", `the server answered ${status}`, "", status);
  }
}

/** Node's own client, since `fetch` has no Unix sockets and gives up on a long command. */
export class Transport {
  readonly token: string | undefined;
  readonly #base: URL;
  readonly #options: https.RequestOptions;

  constructor(url: string, { token = process.env.HUTCH_TOKEN, ca }: ConnectOptions) {
    const isSocket = !/^https?:/i.test(url);
    this.token = token;
    this.#base = new URL(isSocket ? "http://localhost" : url);
    this.#options = isSocket ? { socketPath: url.replace(/^unix:(\/\/)?/, "") } : { ca };
  }

  send(method: string, path: string, body?: Content, extras: Extras = {}): Promise<AsyncIterable<Uint8Array>> {
    const headers = { ...(this.token && { authorization: `Bearer ${this.token}` }), ...extras.headers };
    const target = `${this.#base.pathname.replace(/\/$/, "")}${path}`;
    const options = { ...this.#options, method, headers, path: target, signal: extras.signal };
    return new Promise((resolve, reject) => {
      const request = (this.#base.protocol === "https:" ? https : http).request(this.#base, options);
      request.on("error", reject).on("response", (response) => {
        const status = response.statusCode ?? 0;
        if (status === 200) resolve(response);
        else text(response).then((answer) => reject(failureOf(answer, status)), reject);
      });
      if (body === undefined || typeof body === "string" || body instanceof Uint8Array) {
        request.end(body);
      } else {
        Readable.from(body).on("error", (error) => request.destroy(error)).pipe(request);
      }
    });
  }

  async json<T>(method: string, path: string, body?: Content, extras?: Extras): Promise<T> {
    return JSON.parse(await text(await this.send(method, path, body, extras)));
  }
}
