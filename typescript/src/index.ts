import { text } from "node:stream/consumers";

import type * as api from "./api.js";
import { Session } from "./session.js";
import { type ConnectOptions, type Content, pathOf, queryOf, SESSIONS, Transport } from "./transport.js";
import type { ImageInfo, Labels, SessionInfo } from "./types.js";

export type { Operations } from "./api.js";
export type { Job } from "./job.js";
export type { Session } from "./session.js";
export type { ConnectOptions, Content } from "./transport.js";
export * from "./types.js";

/** A server's images and templates. To import or pull one, use `hutch image` on the server's own host. */
export interface Images {
  /** Lists the images and templates. */
  list(): Promise<ImageInfo[]>;
  /** Describes one, or rejects with the code `not_found`. */
  show(name: string): Promise<ImageInfo>;
  /** Deletes images that no session uses. It tries them all, and then rejects with the first failure. */
  delete(...names: string[]): Promise<void>;
}

/** A server's client, from `connect`. */
export interface Client {
  /** The server's images and templates. */
  readonly images: Images;
  /**
   * Makes the session if need be, with a random ID if none is given. `policy` is TOML that narrows the server's.
   * `labels` are given to a session that is new.
   */
  session(id?: string, options?: { policy?: string; labels?: Labels }): Promise<Session>;
  /** Lists the server's sessions, or those that have all of these `labels`. */
  sessions(options?: { labels?: Labels }): Promise<SessionInfo[]>;
  /** Deletes sessions. It tries them all, and then rejects with the first failure. */
  deleteSessions(...ids: string[]): Promise<void>;
  /** Makes a session from what `export` gave. It takes no policy from the archive. */
  import(id: string, archive: Content, options?: { policy?: string }): Promise<Session>;
  /** Rejects unless the server is taking requests. */
  health(): Promise<void>;
  /** The server's metrics, in Prometheus's text format. */
  metrics(): Promise<string>;
}

const pathOfImage = (name: string): string => `/v1/image?name=${encodeURIComponent(name)}`;

async function deleteEach(transport: Transport, paths: string[]): Promise<void> {
  const failures: unknown[] = [];
  for (const path of new Set(paths)) await transport.json("DELETE", path).catch((error) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}

/** Makes a client of a server. `url` is http://, https://, or the path of a Unix socket. */
export function connect(url: string, options: ConnectOptions = {}): Client {
  const transport = new Transport(url, options);
  return {
    images: {
      list: async () => (await transport.json<api.Images>("GET", "/v1/images")).images,
      show: (name) => transport.json("GET", pathOfImage(name)),
      delete: (...names) => deleteEach(transport, names.map(pathOfImage)),
    },
    async session(id, { policy, labels } = {}) {
      if (id && !policy && transport.token?.startsWith("hutch-session-")) return new Session(transport, id);
      const made = await transport.json<SessionInfo>("POST", SESSIONS, JSON.stringify({ id, policy, labels }));
      return new Session(transport, made.id);
    },
    async sessions({ labels } = {}) {
      const query = queryOf({ labels: labels && JSON.stringify(labels) });
      return (await transport.json<api.Sessions>("GET", `${SESSIONS}${query}`)).sessions;
    },
    deleteSessions: (...ids) => deleteEach(transport, ids.map(pathOf)),
    async import(id, archive, { policy } = {}) {
      const query = policy ? `?policy=${encodeURIComponent(policy)}` : "";
      await transport.json("PUT", `${pathOf(id)}/archive${query}`, archive);
      return new Session(transport, id);
    },
    async health() {
      await transport.json("GET", "/health");
    },
    async metrics() {
      return text(await transport.send("GET", "/metrics"));
    },
  };
}
