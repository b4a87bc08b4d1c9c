import { maskSecrets } from '../support/secrets.ts';
import { abridge } from '../support/text.ts';
import { PROGRESS_EVERY_MS, type Terminal, readAnswer } from './terminal.ts';

/** Progress for a program that has asked for JSON: each line is one object. */
export function createJsonTerminal(stream: NodeJS.WriteStream, verbose: boolean, signal?: AbortSignal): Terminal {
  const clean = (_: string, value: unknown): unknown =>
    typeof value === 'string' ? abridge(maskSecrets(value)) : value;
  const print = (level: string, message: string, fields?: object): void =>
    void stream.write(`${JSON.stringify({ time: new Date().toISOString(), level, message, ...fields }, clean)}\n`);
  let progressAt = performance.now();
  return {
    step: (message, fields) => print('info', message, fields),
    warn: (message, code) => print('warning', message, { code }),
    debug: (message) => void (verbose && print('debug', message)),
    error: (message, hint, code) => print('error', message, { code, hint }),
    progress(what, done, total) {
      if (performance.now() - progressAt <= PROGRESS_EVERY_MS) return;
      progressAt = performance.now();
      print('info', `${what}: ${done} of ${total}`, { done, total });
    },
    live: () => false,
    settle() {},
    confirm(question) {
      print('question', `${question} [y/N]`);
      return readAnswer(signal);
    },
  };
}
