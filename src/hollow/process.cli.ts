import { setFlagsFromString } from 'node:v8';

// On a large machine V8 lets the heap grow to four times what is live, and heartbeats make garbage all the time.
// On Node.js 20, 5,000 nodes peak at 219 MiB with this limit and at 405 MiB without, for a quarter more CPU time.
export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=40');
}

/** Aborts at a further Ctrl-C. One that comes at once is the first again, passed on by a wrapper such as sudo. */
export function secondInterrupt(): AbortSignal {
  const controller = new AbortController();
  const giveUp = (): void => controller.abort(new Error('The clean-up was interrupted'));
  setTimeout(() => process.once('SIGINT', giveUp), 1000).unref();
  return controller.signal;
}
