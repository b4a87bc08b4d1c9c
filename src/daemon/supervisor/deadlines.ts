// A reconcile tells the supervisor how long its work may take, in lines that it prints before its result.

export const SUPERVISED = 'NODEBOOT_SUPERVISED';
export const DEADLINE_LINE = /^deadline (\d+)$/;

/** A reconcile's `onDeadline`. Without a supervisor, stdout holds only the result. */
export function announceDeadline(ms: number): void {
  if (process.env[SUPERVISED]) process.stdout.write(`deadline ${Math.ceil(ms)}\n`);
}
