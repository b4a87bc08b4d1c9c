// Keys of age, and the pipes around a backup.
import { Readable, Writable } from 'node:stream';
import { bech32 } from '@scure/base';
import { identityToRecipient } from 'age-encryption';

/** The same pair for the same number. */
export async function keyPair(number) {
  const secret = bech32.encodeFromBytes('AGE-SECRET-KEY-', Buffer.alloc(32, number)).toUpperCase();
  return { secret, key: await identityToRecipient(secret) };
}

/**
 * Runs `nodeboot LINE -o json` on a fake machine with `input` on its stdin, or with other `streams`. `output` is what
 * it has streamed out, and `stdout` what it has printed there besides.
 */
export async function piped(machine, line, input = Buffer.alloc(0), streams = {}) {
  const parts = [];
  const sink = new Writable({ write: (part, _, done) => (parts.push(part), done()) });
  const stdio = { stdin: Readable.from([input]), stdout: sink, ...streams };
  const { intercept } = machine;
  machine.intercept = (context) => ({ ...intercept(context), stdio });
  const { exitCode, stdout, stderr } = await machine.cli(`nodeboot ${line} -o json`);
  machine.intercept = intercept;
  const result = JSON.parse(stdout || stderr.trim().split('\n').at(-1));
  return { ...result, exitCode, stdout, stderr, output: Buffer.concat(parts) };
}
