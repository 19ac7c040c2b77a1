import { Session } from "./session.js";
import { type ConnectOptions, type Content, Transport } from "./transport.js";
import type { SessionInfo } from "./types.js";

export type { Job, Session } from "./session.js";
export type { ConnectOptions, Content } from "./transport.js";
export * from "./types.js";

export interface Client {
  /** Makes the session if need be, with a random ID if none is given. `policy` is TOML that narrows the server's. */
  session(id?: string, options?: { policy?: string }): Promise<Session>;
  sessions(): Promise<SessionInfo[]>;
  import(id: string, archive: Content): Promise<Session>;
}

/** `url` is http://, https://, or the path of a Unix socket. */
export function connect(url: string, options: ConnectOptions = {}): Client {
  const transport = new Transport(url, options);
  return {
    async session(id, { policy } = {}) {
      if (id && !policy && transport.token?.startsWith("hutch-session-")) return new Session(transport, id);
      const made = await transport.json<SessionInfo>("POST", "", JSON.stringify({ id, policy }));
      return new Session(transport, made.id);
    },
    async sessions() {
      return (await transport.json<{ sessions: SessionInfo[] }>("GET", "")).sessions;
    },
    async import(id, archive) {
      await transport.json("PUT", `/${encodeURIComponent(id)}/archive`, archive);
      return new Session(transport, id);
    },
  };
}
