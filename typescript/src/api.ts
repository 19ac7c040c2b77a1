// Generated from the server's /openapi.json by `npm run generate`. Do not edit it.

export interface Cell {
  blocked: Array<{
    action: string;
    count: number;
    hint: string;
    layer: "command" | "environment" | "filesystem" | "network" | "syscall" | "limit";
    target: string;
  }>;
  changes?: Array<{
    kind: "created" | "modified" | "deleted";
    path: string;
  }>;
  displays?: Array<{
    content: string;
    type: string;
  }>;
  error: string | null;
  figures?: string[];
  hints?: string[];
  images?: string[];
  state_lost: boolean;
  tables: Array<{
    columns: unknown[];
    data: unknown[];
    index: unknown[];
  }>;
  text: string;
  timed_out: boolean;
  truncated: boolean;
  value: string;
}

export interface Content {
  image_type?: string;
  next_line?: number;
  next_offset?: number;
  size: number;
  text?: string;
}

export type Done = Record<string, unknown>;

export interface Error {
  error: {
    code: string;
    errno?: number;
    hint: string;
    message: string;
  };
}

export interface File {
  details?: {
    attributes: Record<string, string>;
    group: string;
    owner: string;
    path: string;
    real_mode: number;
    real_path: string;
    real_type: "file" | "directory" | "symlink" | "other";
  };
  gid: number;
  mode: number;
  modified: string;
  name: string;
  name_base64?: string;
  size: number;
  target?: string;
  type: "file" | "directory" | "symlink" | "other";
  uid: number;
}

export interface Files {
  files: File[];
}

export interface Health {
  ok: boolean;
}

export interface Image {
  bytes: number;
  created: string;
  environment: Record<string, string>;
  has_system: boolean;
  id: string;
  is_template: boolean;
  layers: Array<{
    bytes: number;
    id: string;
  }>;
  name: string;
  source?: string;
  user: string;
  working_directory: string;
}

export interface Images {
  images: Image[];
}

export interface Job {
  command: string;
  job: number;
  main_exit_code?: number;
  note?: string;
  pid: number;
  result: Result | null;
  running: boolean;
  stderr: string;
  stderr_base64?: string;
  stderr_end: number;
  stdout: string;
  stdout_base64?: string;
  stdout_end: number;
}

export interface JobNumber {
  job: number;
}

export interface Jobs {
  jobs: Job[];
}

export interface Output {
  base64: string;
  stream: "stdout" | "stderr";
}

export interface Picture {
  base64: string;
  type: string;
}

export interface Preview {
  expires?: string;
  id: string;
  port: number;
  url: string;
}

export interface Records {
  records: Array<{
    event?: string;
    seq?: number;
    time?: string;
  }>;
}

export interface Report {
  headlines: string[];
  html: string;
  ok: boolean;
  problem: string;
}

export interface Result {
  blocked: Array<{
    action: string;
    count: number;
    hint: string;
    layer: "command" | "environment" | "filesystem" | "network" | "syscall" | "limit";
    target: string;
  }>;
  changes?: Array<{
    kind: "created" | "modified" | "deleted";
    path: string;
  }>;
  duration_ms: number;
  exit_code: number;
  hints?: string[];
  job?: number;
  leftovers: number;
  outcome: "exited" | "signaled" | "timeout" | "out_of_memory" | "syscall_denied" | "refused" | "cancelled";
  signal: number | null;
  stderr: string;
  stderr_base64?: string;
  stderr_file?: string;
  stdout: string;
  stdout_base64?: string;
  stdout_file?: string;
  truncated: boolean;
  usage: {
    cpu_ms: number;
    peak_memory_bytes: number;
  };
}

export interface Session {
  created: string;
  disk?: {
    enforcement: string;
    files: number;
    limit_bytes: number | null;
    used_bytes: number;
  };
  id: string;
  image?: string;
  labels: Record<string, string>;
  last_used: string;
  /** The keys of a policy file, in the same tables. */
  policy?: Record<string, unknown>;
  running: boolean;
  snapshots?: string[];
  state: "stopped" | "running" | "paused";
  workspace?: string;
}

export interface Sessions {
  sessions: Session[];
}

export interface Stats {
  cpu_ms: number;
  disk_bytes: number;
  id: string;
  memory_bytes: number;
  processes: number;
  state: "stopped" | "running" | "paused";
}

export interface Token {
  expires?: string;
  id: string;
  token: string;
}

/** The operations that take and give JSON. */
export interface Operations {
  audit_report: {
    body: Record<string, never>;
    result: Report;
  };
  commit: {
    body: {
      /** Letters, digits and any of . _ - : / @ */
      name: string;
    };
    result: Image;
  };
  delete_snapshot: {
    body: {
      /** Letters, digits, '.', '_' and '-'. */
      name: string;
    };
    result: Done;
  };
  describe: {
    body: Record<string, never>;
    result: Session;
  };
  edit_file: {
    body: {
      /** What to put in its place. */
      new_text: string;
      /** Text that is in the file exactly once. */
      old_text: string;
      /** As the sandbox sees it. A relative one starts at the workspace, whatever directory a shell is in. */
      path: string;
    };
    result: Done;
  };
  fork_session: {
    body: {
      /** The new session's ID; a random one unless given. */
      id?: string;
      /** A snapshot whose files it gets, in place of the current ones. */
      snapshot?: string;
    };
    result: Session;
  };
  issue_token: {
    body: {
      /** In seconds; never unless given. */
      expires_in?: number;
    };
    result: Token;
  };
  kill_job: {
    body: {
      /** The job's number. */
      job: number;
      /** 9 (KILL) unless given. */
      signal?: number;
    };
    result: Done;
  };
  list_files: {
    body: {
      /** List this many levels, with each file's details. */
      depth?: number;
      /** As the sandbox sees it; the workspace unless given. */
      path?: string;
      /** For a path that is not UTF-8. */
      path_base64?: string;
      /** List all that is beneath it. */
      recursive?: boolean;
    };
    result: Files;
  };
  list_jobs: {
    body: Record<string, never>;
    result: Jobs;
  };
  make_directory: {
    body: {
      /** As the sandbox sees it. A relative one starts at the workspace, whatever directory a shell is in. */
      path: string;
    };
    result: Done;
  };
  open_preview: {
    body: {
      /** In seconds; never unless given. */
      expires_in?: number;
      /** The server's port on the sandbox's loopback. */
      port: number;
    };
    result: Preview;
  };
  open_session: {
    body: {
      /** A random one unless given. */
      id?: string;
      /** For a new session. */
      labels?: Record<string, string>;
      /** TOML, whose keys narrow the server's policy. */
      policy?: string;
    };
    result: Session;
  };
  pause: {
    body: Record<string, never>;
    result: Done;
  };
  read_audit: {
    body: {
      /** The `seq` of the last record already seen. */
      after?: number;
      /** Only what was stopped. */
      blocked?: boolean;
    };
    result: Records;
  };
  read_file: {
    body: {
      /** The last line to give. */
      end_line?: number;
      /** The byte to start at. */
      offset?: number;
      /** As the sandbox sees it. A relative one starts at the workspace, whatever directory a shell is in. */
      path: string;
      /** The first line to give, counting from 1. */
      start_line?: number;
    };
    result: Content;
  };
  read_job: {
    body: {
      /** Also give output that is not UTF-8 in base64. */
      exact?: boolean;
      /** The job's number. */
      job: number;
      /** A name for one reader. The job waits rather than lose output that this reader has yet to read, unless it stays away for a minute or asks from past the end of both streams. */
      reader?: string;
      /** The `stderr_end` of the last read. */
      stderr_from?: number;
      /** The `stdout_end` of the last read. */
      stdout_from?: number;
      /** Wait for its end instead. */
      until_end?: boolean;
      /** How many seconds to wait for new output. */
      wait?: number;
    };
    result: Job;
  };
  record_denial: {
    body: {
      /** What was tried, such as "read". */
      action: string;
      /** Why it was refused. */
      hint?: string;
      /** The application's name for its check. */
      layer: string;
      /** What it was tried on. */
      target: string;
    };
    result: Done;
  };
  remove_file: {
    body: {
      /** As the sandbox sees it. A relative one starts at the workspace, whatever directory a shell is in. */
      path: string;
      /** For a path that is not UTF-8. */
      path_base64?: string;
    };
    result: Done;
  };
  remove_upload: {
    body: {
      /** Its file name. */
      name: string;
    };
    result: Done;
  };
  rename_file: {
    body: {
      /** As the sandbox sees it. A relative one starts at the workspace, whatever directory a shell is in. */
      path: string;
      /** Its new path. */
      to: string;
    };
    result: Done;
  };
  resize_job: {
    body: {
      /** Its width. */
      columns: number;
      /** The job's number. */
      job: number;
      /** Its height. */
      rows: number;
    };
    result: Done;
  };
  restart_python: {
    body: {
      /** The name of another interpreter than the usual one. */
      context?: string;
    };
    result: Done;
  };
  restore: {
    body: {
      /** Letters, digits, '.', '_' and '-'. */
      name: string;
    };
    result: Done;
  };
  resume: {
    body: Record<string, never>;
    result: Done;
  };
  run_command: {
    body: {
      /** A program and its arguments, in place of `command`. */
      argv?: string[];
      /** List the files that it changed. */
      changes?: boolean;
      /** A line for the shell. */
      command?: string;
      /** Where to start, for this call alone. */
      cwd?: string;
      /** Variables to add. */
      env?: Record<string, string>;
      /** Also give output that is not UTF-8 in base64. */
      exact?: boolean;
      /** Lines that name the same shell share a directory, variables and functions. */
      shell?: string;
      /** Its standard input. */
      stdin?: string;
      /** For input that is not UTF-8. */
      stdin_base64?: string;
      /** In seconds, up to the policy's. */
      timeout?: number;
      /** On an image, who runs it: USER or USER:GROUP. It takes the operator's token. */
      user?: string;
    };
    result: Result;
  };
  run_python: {
    body: {
      /** List the files that it changed. */
      changes?: boolean;
      /** The Python to run. */
      code: string;
      /** The name of another interpreter than the usual one. */
      context?: string;
      /** A directory for the interpreter to change to. */
      cwd?: string;
      /** Variables to add. */
      env?: Record<string, string>;
      /** In seconds, up to the policy's. */
      timeout?: number;
    };
    result: Cell;
  };
  set_labels: {
    body: {
      /** All of them. */
      labels: Record<string, string>;
    };
    result: Done;
  };
  set_policy: {
    body: {
      /** TOML, whose keys narrow the server's policy. */
      policy?: string;
    };
    result: Done;
  };
  snapshot: {
    body: {
      /** Letters, digits, '.', '_' and '-'. */
      name: string;
    };
    result: Done;
  };
  start_job: {
    body: {
      /** A program and its arguments, in place of `command`. */
      argv?: string[];
      /** Give it no more input than `stdin`. */
      close_stdin?: boolean;
      /** Its first width; 80 unless given. */
      columns?: number;
      /** A line for the shell. */
      command?: string;
      /** Where to start, for this call alone. */
      cwd?: string;
      /** Variables to add. */
      env?: Record<string, string>;
      /** Up to 16 KiB of text to keep with the job. */
      note?: string;
      /** A name for one reader. The job waits rather than lose output that this reader has yet to read, unless it stays away for a minute or asks from past the end of both streams. */
      reader?: string;
      /** The terminal's first height; 24 unless given. */
      rows?: number;
      /** Lines that name the same shell share a directory, variables and functions. */
      shell?: string;
      /** Its standard input. */
      stdin?: string;
      /** For input that is not UTF-8. */
      stdin_base64?: string;
      /** Give it a terminal, as an interactive program needs. */
      terminal?: boolean;
      /** In seconds. */
      timeout?: number;
      /** On an image, who runs it: USER or USER:GROUP. It takes the operator's token. */
      user?: string;
    };
    result: JobNumber;
  };
  stat_file: {
    body: {
      /** Also give its details. */
      details?: boolean;
      /** As the sandbox sees it; the workspace unless given. */
      path?: string;
      /** For a path that is not UTF-8. */
      path_base64?: string;
    };
    result: File;
  };
  stats: {
    body: Record<string, never>;
    result: Stats;
  };
  stop: {
    body: Record<string, never>;
    result: Done;
  };
  tighten: {
    body: {
      /** TOML, whose keys replace the session's. */
      policy: string;
    };
    result: Done;
  };
  view_image: {
    body: {
      /** As the sandbox sees it. A relative one starts at the workspace, whatever directory a shell is in. */
      path: string;
    };
    result: Picture;
  };
  write_file: {
    body: {
      /** All of its text. */
      content: string;
      /** As the sandbox sees it. A relative one starts at the workspace, whatever directory a shell is in. */
      path: string;
    };
    result: Done;
  };
  write_job: {
    body: {
      /** Then close its input. */
      close?: boolean;
      /** The text. */
      input?: string;
      /** For input that is not UTF-8. */
      input_base64?: string;
      /** The job's number. */
      job: number;
    };
    result: Done;
  };
}
