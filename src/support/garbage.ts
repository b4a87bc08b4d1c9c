import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const EVERY_BYTES = 8 * 2 ** 20;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let pending = 0;

/**
 * A stream calls this with the bytes that it has passed on. Buffers lie outside V8's heap, so by itself it lets tens of MiB
 * of spent ones gather, and then stops for a full collection. A minor one, made early, takes under a millisecond.
 * On Node.js 20, a download of 1.5 GiB to a file peaks at 75 MiB with this and at 89 MiB without. An install has less
 * than that difference to spare below its limit of 150 MiB.
 */
export function collectAfter(bytes: number): void {
  if ((pending += bytes) < EVERY_BYTES) return;
  pending = 0;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc') as typeof collect;
    // The executable's bytecode is valid only under the flags that it was made with.
    setFlagsFromString('--no-expose-gc');
  }
  collect?.({ type: 'minor' });
}
