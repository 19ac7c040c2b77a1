import type { Operations } from "./api.js";

export interface Caller {
  call<T>(operation: string, body?: object, signal?: AbortSignal): Promise<T>;
}

/** Calls an operation with the types that the server's OpenAPI document gives it. */
export function perform<Name extends keyof Operations>(
  session: Caller,
  operation: Name,
  body: Operations[Name]["body"],
  signal?: AbortSignal,
): Promise<Operations[Name]["result"]> {
  return session.call(operation, body, signal);
}

export const base64 = (data: string | Uint8Array): string => Buffer.from(data).toString("base64");
