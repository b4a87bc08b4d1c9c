import { fstatSync, writeFileSync } from 'node:fs';
import { errnoOf } from '../support/errors.ts';

/** Watches the process's stdout. The result gives the first write that failed, unless its reader had just gone. */
export function watchStdout(): () => Error | undefined {
  const { stdout } = process;
  let failure: Error | undefined;
  // A reader that has gone, as in `nodeboot join | head`, must not stop a run in the middle of a change.
  const note = (error: Error): void => void (failure ??= errnoOf(error) === 'EPIPE' ? undefined : error);
  stdout.on('error', note);
  const kind = fstatSync(stdout.fd);
  if (!stdout.isTTY && !kind.isFIFO() && !kind.isSocket()) {
    // Node.js takes a short write to a file for a whole one, and a disk that fills gives just that.
    stdout._write = (chunk: Buffer, _, done) => {
      try {
        writeFileSync(stdout.fd, chunk);
      } catch (error) {
        note(error as Error);
        return done(error as Error);
      }
      done();
    };
  }
  return () => failure;
}
