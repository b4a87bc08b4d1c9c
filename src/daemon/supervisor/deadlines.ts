// A pass tells its supervisor how long its work may take, in lines that come before its result.

export const SUPERVISED = 'NODEBOOT_SUPERVISED';
export const DEADLINE_LINE = /^deadline (\d+)\n/;

/** For the context of a pass. Without a supervisor, stdout holds the result alone. */
export function announceDeadline(ms: number): void {
  if (process.env[SUPERVISED]) process.stdout.write(`deadline ${Math.ceil(ms)}\n`);
}
