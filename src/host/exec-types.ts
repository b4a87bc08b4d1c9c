export interface ExecResult {
  /** Undefined when the program could not start, or was ended by a signal or the time limit. */
  exitCode: number | undefined;
  stdout: string;
  stderr: string;
  timedOut: boolean;
  /** Why the program could not start, such as ENOENT. */
  startError?: string;
}

export interface ExecOptions {
  /** With a stream, the program's stdout is dropped. If the stream fails, the program is killed and `run` rejects. */
  input?: string | AsyncIterable<Buffer>;
  /** 0 is no limit. */
  timeoutMs?: number;
  /** Added to the environment. */
  env?: Record<string, string>;
  cwd?: string;
  /** The program reads this process's stdin, and its stderr is shown as well as kept. */
  interactive?: boolean;
  /** Ends the program. */
  signal?: AbortSignal;
}
